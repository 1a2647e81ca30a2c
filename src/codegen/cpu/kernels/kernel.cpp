#include "codegen/cpu/kernels/kernel.h"

#include <bit>

#include "package/package.h"

namespace carina::cpu {
namespace {

// Below this many operations, handing a task to another thread costs more than it saves.
constexpr int64_t kWorkPerTask = 50'000;

}  // namespace

void rethrow(const Halide::Error& error, bool is_custom) {
  throw Error(is_custom ? ErrorKind::kRefused : ErrorKind::kInternal, std::string("Halide: ") + error.what());
}

Type type_of(ir::DType dtype) {
  const int bits = 8 * static_cast<int>(package::stored_type(dtype) & 0xFF);
  if (ir::is_float(dtype)) return bits == 16 ? UInt(16) : Float(bits);
  return ir::is_signed(dtype) ? Int(bits) : UInt(bits);
}

ir::DType dtype_of(Type signed_or_float) {
  return *ir::parse_dtype(
      fmt::format("{}{}", signed_or_float.is_float() ? 'f' : 'i', signed_or_float.bits()));
}

Expr Operand::operator()(const Expr& index) const {
  return Halide::Internal::Load::make(buffer.type(), buffer.name(), cast<int32_t>(index), {}, buffer,
                                      Halide::Internal::const_true(), {});
}

View View::dense(const ir::Ints& dims) {
  View view{dims, ir::Ints(dims.size(), 1)};
  for (size_t axis = dims.size(); axis-- > 1;) view.strides[axis - 1] = view.strides[axis] * dims[axis];
  return view;
}

View View::merged() const {
  View view{.first = first};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    if (!view.dims.empty() && view.strides.back() == strides[axis] * dims[axis]) {
      view.dims.back() *= dims[axis];
      view.strides.back() = strides[axis];
    } else {
      view.dims.push_back(dims[axis]);
      view.strides.push_back(strides[axis]);
    }
  }
  return view;
}

Kernel::Kernel(const Site& site, int64_t work)
    : site_(site), work_(work), is_tuned_(work > site.tune_above) {}

Halide::Parameter Kernel::pass(Type type, Pipeline::Source source, uint64_t bits) {
  const bool is_buffer = source != Pipeline::Source::kValue;
  const int word = static_cast<int>(words_.size());
  Halide::Parameter parameter(type, is_buffer, is_buffer ? 1 : 0, "argument" + std::to_string(word));
  pipeline_->arguments.push_back({parameter, source, word});
  words_.push_back(static_cast<uint32_t>(bits));
  if (!is_buffer && type.bits() == 64) words_.push_back(static_cast<uint32_t>(bits >> 32));
  return parameter;
}

Expr Kernel::integer(int64_t value, Type type) {
  const Halide::Parameter parameter = pass(type, Pipeline::Source::kValue, value);
  return Halide::Internal::Variable::make(type, parameter.name(), parameter);
}

Expr Kernel::real(double value, Type type) {
  return integer(
      type.bits() == 64 ? std::bit_cast<int64_t>(value) : std::bit_cast<int32_t>(static_cast<float>(value)),
      type);
}

Expr Kernel::size(int64_t value) {
  if (value != static_cast<int32_t>(value)) refuse("the size {} does not fit in 32 bits", value);
  return is_tuned_ ? Expr(static_cast<int32_t>(value)) : integer(value);
}

Operand Kernel::tensor(ir::TensorId id) {
  if (const auto found = tensors_.find(id); found != tensors_.end()) return found->second;
  const ir::Tensor& tensor = site_.graph[id];
  const Type type = type_of(tensor.dtype());
  if (tensor.is_constant()) return tensors_[id] = constant(type, *tensor.data);
  const int64_t offset = tensor.element_count() == 0 ? 0 : site_.offsets[id];
  return tensors_[id] = {pass(type, Pipeline::Source::kArenaOffset, package::to_word(offset))};
}

Operand Kernel::scratch(Type type) {
  return {pass(type, Pipeline::Source::kArenaOffset, package::to_word(site_.scratch_offset))};
}

Operand Kernel::constant(Type type, ByteSpan elements) {
  Operand operand{pass(type, Pipeline::Source::kWeightsOffset, site_.package.add_weights(elements))};
  operand.buffer.set_host_alignment(CARINA_ALIGNMENT);
  return operand;
}

Operand Kernel::table(Type type, const ir::Floats& values) {
  return constant(type, *ir::Tensor::of_floats(dtype_of(type), {std::ssize(values)}, values).data);
}

// flat / inner % size, without the digits and the operations that cannot change it.
Expr Kernel::coordinate(const Index& index, int64_t inner, int64_t size) {
  auto digit = index.rbegin();
  for (; digit != index.rend() && inner % digit->size == 0; ++digit) inner /= digit->size;
  Expr flat = 0;
  int64_t span = 1;
  for (; digit != index.rend() && span % (inner * size) != 0; ++digit) {
    if (digit->size > 1) flat += span == 1 ? digit->at : digit->at * this->size(span);
    span *= digit->size;
  }
  if (inner > 1) flat /= this->size(inner);
  return span > inner * size ? flat % this->size(size) : flat;
}

Expr Kernel::offset(const Index& index, const View& view) {
  const View merged = view.merged();
  Expr offset = merged.first == 0 ? Expr(0) : integer(merged.first);
  if (ir::element_count(merged.dims) == 0) return offset;
  int64_t inner = 1;
  for (size_t axis = merged.dims.size(); axis-- > 0; inner *= merged.dims[axis]) {
    if (merged.strides[axis] == 0) continue;
    offset += coordinate(index, inner, merged.dims[axis]) * size(merged.strides[axis]);
  }
  return offset;
}

Func Kernel::func(const std::string& name) {
  return Func(Halide::Internal::Function(name + std::to_string(funcs_++)));
}

Index Kernel::loops(const ir::Ints& dims) {
  Index index;
  for (const int64_t size : dims) index.push_back({Var("axis" + std::to_string(index.size())), size});
  if (index.empty()) index.push_back({Var("axis0"), 1});
  return index;
}

Func Kernel::store(const Index& index, const Expr& value) {
  ir::Ints dims;
  for (const Digit& digit : index) dims.push_back(digit.size);
  return store(index, value, output_offset(), View::dense(dims));
}

Func Kernel::store(const Index& index, const Expr& value, int64_t arena_offset, const View& view) {
  Func result = func("result");
  result(vars_of(index)) = value;
  set_result(result, arena_offset, view);
  return result;
}

void Kernel::set_result(Func result, int64_t arena_offset, const View& view) {
  Halide::OutputImageParam buffer = result.output_buffer();
  for (int i = 0; i < result.dimensions(); ++i) {
    const Expr extent = size(view.dims.rbegin()[i]);
    buffer.dim(i).set_bounds(0, extent).set_stride(size(view.strides.rbegin()[i]));
  }
  pipeline_->output = result;
  pipeline_->is_custom = !ir::primitive_of(site_.head());
  pipeline_->arguments.push_back(
      {buffer.parameter(), Pipeline::Source::kArenaOffset, static_cast<int>(words_.size())});
  words_.push_back(package::to_word(arena_offset + view.first * result.type().bytes()));
}

void Kernel::share(const Var& loop, int64_t iterations) {
  pipeline_->output.parallel(loop);

  iterations_ = iterations;
}

int Kernel::lanes_for(Type type) const {
  // Narrow results come from several vectors of 32-bit arithmetic. Helium stores each narrowed instead.
  return machine().is_helium() || type.bits() >= 32 ? machine().lanes() : 2 * machine().lanes();
}

Kernel::VectorLoop Kernel::schedule_elementwise(const Index& index, int lanes) {
  const std::vector<Var> vars = vars_of(index);
  Func output = pipeline_->output;
  ir::Ints counts;
  for (const Digit& digit : index) counts.insert(counts.begin(), digit.size);
  VectorLoop vector{vars[0], vars[0]};
  size_t along = 0;
  if (is_tuned_) {
    // A short innermost axis is unrolled, and the next one fills the vectors.
    while (along + 1 < counts.size() && counts[along] == 1) ++along;
    const Var lane("lane");
    const bool is_short = counts[along] <= 3 && along + 1 < counts.size() && counts[along + 1] >= lanes;
    along += is_short;
    vector = {vars[along], vars[along], fitting_lanes(counts[along], lanes)};
    output.split(vars[along], vars[along], lane, vector.lanes, TailStrategy::ShiftInwards).vectorize(lane);
    if (is_short) output.reorder(lane, vars[along - 1]).unroll(vars[along - 1]);
    output.never_partition_all();
    counts[along] = ceil_div(counts[along], vector.lanes);
  }
  size_t outer = counts.size() - 1;
  while (is_tuned_ && outer > along && counts[outer] < 4) --outer;
  share(vars[outer], counts[outer]);
  return vector;
}

Launch Kernel::finish() {
  const int64_t wanted = std::clamp<int64_t>(work_ / kWorkPerTask, 1, iterations_);
  words_[0] = ceil_div(iterations_, wanted);
  return {pipeline_, describe(*pipeline_), words_, ceil_div(iterations_, int64_t{words_[0]})};
}

std::vector<Var> vars_of(const Index& index) {
  std::vector<Var> vars;
  for (const Digit& digit : index)
    vars.emplace(vars.begin(), digit.at.as<Halide::Internal::Variable>()->name);
  return vars;
}

int fitting_lanes(int64_t size, int lanes) {
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(size, lanes))));
}

int even_block(int64_t size, int64_t limit) {
  return static_cast<int>(ceil_div(size, ceil_div(size, std::max<int64_t>(limit, 1))));
}

}  // namespace carina::cpu
