// A pipeline as text. The kernel cache's keys come from it, so they cannot miss a difference between kernels.
#include <sstream>

#include "codegen/cpu/kernels/kernel.h"

namespace carina::cpu {
namespace {

using namespace Halide::Internal;

class Describer : public IRPrinter {
 public:
  using IRPrinter::IRPrinter;

  template <typename... Parts>
  void line(const Parts&... parts) {
    ((write(parts), stream << ' '), ...);
    stream << '\n';
  }

  void function(const Function& function) {
    const FuncSchedule& schedule = function.schedule();
    line(function.name(), function.output_types(), function.args(), schedule.memory_type(),
         schedule.compute_level(), schedule.store_level(), schedule.hoist_storage_level());
    for (const Bound& bound : schedule.bounds()) {
      line(bound.var, bound.min, bound.extent, bound.modulus, bound.remainder);
    }
    for (const StorageDim& dim : schedule.storage_dims()) {
      line(dim.var, dim.alignment, dim.bound, dim.fold_factor);
    }
    for (const auto& [consumer, wrapper] : schedule.wrappers()) line(consumer, Function(wrapper).name());
    if (function.has_extern_definition()) return line(function.extern_function_name());
    definition(function.definition());
    for (const Definition& update : function.updates()) definition(update);
  }

  void parameter(const Halide::Parameter& parameter) {
    line(parameter.name(), parameter.type());
    for (int i = 0; i < parameter.dimensions(); ++i) {
      line(parameter.min_constraint(i), parameter.extent_constraint(i), parameter.stride_constraint(i),
           parameter.host_alignment());
    }
  }

 private:
  using IRPrinter::visit;
  void visit(const FloatImm* constant) override {
    stream << constant->type << std::hexfloat << constant->value;
  }

  void visit(const Call* call) override {
    IRPrinter::visit(call);
    if (!call->image.defined()) return;
    const halide_buffer_t& image = *call->image.raw_buffer();
    for (const halide_dimension_t& dim : std::span(image.dim, image.dimensions))
      line(dim.min, dim.extent, dim.stride);
    for (const uint8_t byte : std::span(image.begin(), image.end())) stream << int{byte} << ',';
  }

  void definition(const Definition& definition) {
    const StageSchedule& schedule = definition.schedule();
    line(definition.args(), definition.values(), definition.predicate(), schedule.atomic(),
         schedule.fuse_level().level);
    for (const ReductionVariable& variable : schedule.rvars())
      line(variable.var, variable.min, variable.extent);
    for (const Split& split : schedule.splits()) {
      line(static_cast<int>(split.split_type), split.old_var, split.outer, split.inner, split.factor,
           split.tail);
    }
    for (const Dim& dim : schedule.dims()) line(dim.var, dim.for_type, dim.partition_policy);
    for (const Specialization& special : definition.specializations()) {
      line(special.condition);
      this->definition(special.definition);
    }
  }

  void write(const Expr& value) { value.defined() ? print(value) : void(stream << '_'); }
  void write(const Halide::LoopLevel& level) {
    Halide::LoopLevel copy;  // a level can only be read once it is locked
    copy.set(level);
    stream << copy.lock().to_string();
  }
  template <typename T>
  void write(const std::vector<T>& values) {
    for (const T& value : values) line(value);
  }
  template <typename T>
  void write(const T& value) {
    stream << value;
  }
};

// Halide names temporaries "t12" or "name$3" from counters of the whole process. This numbers them afresh.
std::string renumber(std::string_view text) {
  const auto is_name = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$';
  };
  std::unordered_map<std::string_view, size_t> numbers;
  std::string result;
  while (!text.empty()) {
    const size_t length = std::max<size_t>(1, std::ranges::find_if_not(text, is_name) - text.begin());
    const std::string_view word = text.substr(0, length);
    const bool is_counted = length > 1 && std::islower(static_cast<unsigned char>(word[0])) &&
                            word.find_first_not_of("0123456789", 1) == std::string_view::npos;
    if (is_counted || word.find('$') != std::string_view::npos) {
      result += '$' + std::to_string(numbers.emplace(word, numbers.size()).first->second);
    } else {
      result += word;
    }
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace

std::string describe(const Pipeline& pipeline) {
  std::ostringstream text;
  Describer describer(text);
  for (const auto& [parameter, source, word] : pipeline.arguments) {
    describer.line(static_cast<int>(source), word);
    describer.parameter(parameter);
  }
  for (const auto& [name, function] : build_environment({pipeline.output.function()})) {
    describer.function(function);
  }
  return renumber(text.str());
}

}  // namespace carina::cpu
