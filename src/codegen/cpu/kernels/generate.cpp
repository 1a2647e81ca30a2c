// From a pipeline to code with the signature of a carina_kernel, which needs nothing of Halide's runtime.
#include <iostream>

#include "codegen/cpu/kernels/kernel.h"
#include "codegen/cpu/temporary_folder.h"
#include "codegen/llvm/toolchain.h"
#include "support/file.h"

namespace carina::cpu {
namespace {

using namespace Halide::Internal;
using Halide::Argument;
using Halide::Handle;
using Halide::reinterpret;

Expr word(int index) {
  static const std::string kName = "arguments";
  return Load::make(UInt(32), kName, index, {}, Halide::Parameter(UInt(32), true, 1, kName), const_true(),
                    {});
}

Expr value_of(const Pipeline::Argument& argument) {
  const Expr low = word(argument.word);
  if (argument.source != Pipeline::Source::kValue) {
    const char* base = argument.source == Pipeline::Source::kArenaOffset ? "arena" : "weights";
    return reinterpret(Handle(), reinterpret<uint64_t>(Variable::make(Handle(), base)) + cast<uint64_t>(low));
  }
  const Type type = argument.parameter.type();
  if (type.bits() < 64) return reinterpret(type, cast(UInt(type.bits()), low));
  return reinterpret(type, cast<uint64_t>(word(argument.word + 1)) << 32 | cast<uint64_t>(low));
}

// (a * b + 2^30) >> 31. x86 multiplies the even 32-bit lanes into 64 bits, so no value has to change lanes.
Expr doubling_high_product(const Expr& a, const Expr& b) {
  const int lanes = a.type().lanes();
  const Type wide = Int(64, lanes / 2);
  const auto even_products = [&](const Expr& x, const Expr& y) {
    // Shifted up unsigned, as Halide takes it that signed integers never overflow.
    const auto even = [&](const Expr& v) {
      return cast(wide, reinterpret(UInt(64, lanes / 2), v) << 32) >> 32;
    };
    return reinterpret(UInt(64, lanes / 2), even(x) * even(y) + make_const(wide, 1 << 30));
  };
  std::vector<int> odd_down, blend;
  for (int lane = 0; lane < lanes; ++lane) {
    odd_down.push_back(lane | 1);
    blend.push_back(lane % 2 == 0 ? lane : lanes + lane);
  }
  const Expr even = even_products(a, b) >> 31;
  const Expr odd = even_products(Shuffle::make({a}, odd_down), Shuffle::make({b}, odd_down)) << 1;
  return Shuffle::make({reinterpret(a.type(), even), reinterpret(a.type(), odd)}, blend);
}

Expr call_helium(const char* name, const Expr& a, const Expr& b) {
  const Type bits = UInt(128);
  const std::vector arguments{Reinterpret::make(bits, a), Reinterpret::make(bits, b)};
  return Reinterpret::make(a.type(), Call::make(bits, name, arguments, Call::PureExtern));
}

// total + the sum of all the products of two vectors that fill a register; undefined for anything else.
Expr call_helium_dot_product(const Expr& products, const Expr& total) {
  const auto* sum = products.as<VectorReduce>();
  if (sum == nullptr || sum->op != VectorReduce::Add || sum->type != Int(32)) return {};
  const auto* widened = sum->value.as<Cast>();
  const Call* product =
      Call::as_intrinsic(widened != nullptr ? widened->value : sum->value, {Call::widening_mul});
  const int lanes = sum->value.type().lanes();
  if (product == nullptr || (lanes != 8 && lanes != 16)) return {};
  std::vector<Expr> arguments = {total};
  for (const Expr& factor : product->args) {
    const Type type = Int(128 / lanes, lanes);
    if (!type.can_represent(factor.type())) return {};
    arguments.push_back(Reinterpret::make(UInt(128), cast(type, factor)));
  }
  return Call::make(Int(32), lanes == 16 ? toolchain::kHeliumDotProduct8 : toolchain::kHeliumDotProduct16,
                    arguments, Call::PureExtern);
}

// Makes a lowered pipeline the body of a carina_kernel, and selects the instructions that Halide does not.
class Adapter : public IRMutator {
 public:
  Adapter(const Machine& machine, const Pipeline& pipeline) : machine_(machine), pipeline_(pipeline) {}

 private:
  using IRMutator::visit;

  // Buffers are bound by the caller of the body, and all else about them is constrained.
  Stmt visit(const LetStmt* let) override {
    const bool is_argument = std::ranges::any_of(
        pipeline_.arguments,
        [&](const Pipeline::Argument& argument) { return argument.parameter.name() == let->name; });
    return is_argument ? mutate(let->body) : IRMutator::visit(let);
  }

  // The parallel loop runs only the iterations of the tasks that were asked for. A custom kernel is one task.
  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::Parallel) return IRMutator::visit(loop);
    const Expr grain = cast<int32_t>(word(0)), first = Variable::make(Int(32), "first") * grain;
    const Expr begin = pipeline_.is_custom ? loop->min : max(loop->min, first);
    Expr end = loop->min + loop->extent;
    if (!pipeline_.is_custom) end = min(end, first + Variable::make(Int(32), "count") * grain);
    return For::make(loop->name, begin, end - begin, ForType::Serial, loop->partition_policy,
                     loop->device_api, mutate(loop->body));
  }

  Stmt visit(const Allocate* allocation) override {
    if (allocation->constant_allocation_size() == 0) refuse("a kernel's buffers need constant sizes");
    // Halide puts only these on the stack whatever their size; others would call its allocator.
    return Allocate::make(allocation->name, allocation->type, Halide::MemoryType::Register,
                          allocation->extents, allocation->condition, mutate(allocation->body), {}, {},
                          allocation->padding);
  }

  Expr visit(const Add* add) override {
    const Expr dot = machine_.is_helium() ? call_helium_dot_product(add->a, add->b) : Expr();
    return dot.defined() ? dot : IRMutator::visit(add);
  }

  Expr visit(const Call* call) override {
    const bool is_high_product =
        call->is_intrinsic(Call::rounding_mul_shift_right) && is_const(call->args[2], 31);
    if (machine_.is_helium() && call->type == Int(32, 4)) {
      if (is_high_product)
        return call_helium(toolchain::kHeliumDoublingHighProduct, mutate(call->args[0]),
                           mutate(call->args[1]));
      if (call->is_intrinsic(Call::rounding_shift_right)) {
        return call_helium(toolchain::kHeliumRoundingShiftLeft, mutate(call->args[0]),
                           -cast(call->type, mutate(call->args[1])));
      }
    }
    if (!is_high_product || !machine_.is_x86() || call->type.element_of() != Int(32) ||
        call->type.lanes() % 4 != 0) {
      return IRMutator::visit(call);
    }
    const std::string a = unique_name('t'), b = unique_name('t');
    const Expr product = doubling_high_product(Variable::make(call->type, a), Variable::make(call->type, b));
    return Let::make(a, mutate(call->args[0]), Let::make(b, mutate(call->args[1]), product));
  }

  const Machine& machine_;
  const Pipeline& pipeline_;
};

Halide::Module make_module(const Pipeline& pipeline, const std::string& symbol, const Machine& machine) {
  const Halide::Target target(std::string(machine.halide_target) + "-no_runtime-no_asserts-no_bounds_query");
  const auto input = [](const std::string& name, Type type) {
    return Argument(name, Argument::InputScalar, type, 0, {});
  };
  std::vector<Argument> inputs;
  for (const auto& [parameter, source, word] : pipeline.arguments) {
    if (parameter.name() == pipeline.output.name()) continue;
    inputs.push_back(input(parameter.name(), parameter.type()));
    if (parameter.is_buffer()) inputs.back().kind = Argument::InputBuffer;
  }
  const Halide::Module lowered =
      lower({pipeline.output.function()}, symbol, target, inputs, Halide::LinkageType::External);
  Stmt body = Adapter(machine, pipeline).mutate(lowered.get_conceptual_stmt());
  for (const Pipeline::Argument& argument : pipeline.arguments) {
    body = LetStmt::make(argument.parameter.name(), value_of(argument), body);
  }
  if (std::getenv("CARINA_PRINT_KERNELS") != nullptr) std::cerr << symbol << ":\n" << body;
  Halide::Module module(symbol, target);
  for (const Halide::Buffer<>& buffer : lowered.buffers()) module.append(buffer);
  module.set_any_strict_float(lowered.any_strict_float());
  const std::vector signature{input("arena", Handle()), input("weights", Handle()),
                              input("arguments", Handle()), input("first", Int(32)), input("count", Int(32))};
  module.append(LoweredFunc(symbol, signature, body, Halide::LinkageType::External));
  return module;
}

}  // namespace

Bytes generate_code(const Pipeline& pipeline, const std::string& symbol, const Machine& machine) try {
  const Halide::Module module = make_module(pipeline, symbol, machine);
  if (machine.retarget_to != nullptr) {
    const TemporaryFolder folder;
    module.compile({{Halide::OutputFileType::bitcode, folder.path("kernel.bc")}});
    return read_file(folder.path("kernel.bc"));
  }
  const Halide::Buffer<uint8_t> object = module.compile_to_buffer();
  return {object.begin(), object.end()};
} catch (const Halide::Error& error) {
  rethrow(error, pipeline.is_custom);
}

}  // namespace carina::cpu
