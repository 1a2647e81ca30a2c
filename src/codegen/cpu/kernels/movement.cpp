// Concatenation, padding, gather and scatter.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

// Writes a part of the result: all of a tensor in order, or its one element everywhere.
Launch copy_into(const Site& site, ir::TensorId source, const View& part) {
  View view = part.merged();
  if (view.dims.empty()) view = {{1}, {1}, part.first};
  Kernel kernel(site, ir::element_count(view.dims));
  const Index index = Kernel::loops(view.dims);
  const Operand elements = kernel.tensor(source);
  const Expr value = elements(kernel.offset(index, View::dense(site.graph[source].dims())));
  kernel.store(index, value, kernel.output_offset(), view);
  kernel.schedule_elementwise(index, kernel.machine().vector_bytes / value.type().bytes());
  return kernel.finish();
}

Expr clamped_index(Kernel& kernel, const Expr& stored, int64_t size) {
  const Expr last = kernel.size(size - 1);
  if (stored.type().bits() < 32 || stored.type() == Int(32)) return clamp(cast<int32_t>(stored), 0, last);
  return cast<int32_t>(clamp(stored, cast(stored.type(), 0), cast(stored.type(), last)));
}

Expr combine(const std::string& function, const Expr& old, const Expr& update) {
  if (function == "sum") return exact::add(old, update);
  if (function == "product") return exact::mul(old, update);
  if (function == "max") return exact::max(old, update);
  if (function == "min") return exact::min(old, update);
  refuse("\"{}\" is not a function that scatter knows", function);
}

}  // namespace

std::vector<Launch> concat_kernels(const Site& site) {
  const int64_t axis = site.head().attributes.integer("axis");
  View part = View::dense(site.result().dims());
  std::vector<Launch> launches;
  for (const ir::TensorId source : site.head().inputs) {
    part.dims = site.graph[source].dims();
    if (ir::element_count(part.dims) > 0) launches.push_back(copy_into(site, source, part));
    part.first += part.dims[axis] * part.strides[axis];
  }
  return launches;
}

std::vector<Launch> pad_kernels(const Site& site) {
  const ir::Node& node = site.head();
  const ir::Ints before = node.attributes.ints("before"), dims = site.operand(0).dims();
  View inside = View::dense(site.result().dims());
  if (site.operand(0).element_count() == 0) return {copy_into(site, node.inputs[1], inside)};
  std::vector<Launch> launches;
  // Each axis in turn loses its two borders.
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t end = before[axis] + dims[axis];
    for (const auto& [first, count] : {std::pair{int64_t{0}, before[axis]}, {end, inside.dims[axis] - end}}) {
      View border = inside;
      border.dims[axis] = count;
      border.first += first * inside.strides[axis];
      if (count > 0) launches.push_back(copy_into(site, node.inputs[1], border));
    }
    inside.dims[axis] = dims[axis];
    inside.first += before[axis] * inside.strides[axis];
  }
  launches.push_back(copy_into(site, node.inputs[0], inside));
  return launches;
}

Launch gather_kernel(const Site& site) {
  const ir::Ints x = site.operand(0).dims(), dims = site.result().dims();
  if (x[2] == 0) refuse("there is nothing to gather from");
  Kernel kernel(site, site.result().element_count());
  const Index index = Kernel::loops(dims);
  const Operand elements = kernel.operand(0), indices = kernel.operand(1);
  const Expr batch = index[0].at, outer = index[1].at, i = index[2].at, inner = index[3].at;
  const Expr stored = indices(batch * kernel.size(site.operand(1).dim(0) == 1 ? 0 : dims[2]) + i);
  const Expr chosen = clamped_index(kernel, stored, x[2]);
  const Expr block = batch * kernel.size(x[1]) + outer, row = block * kernel.size(x[2]) + chosen;
  const Func result = store_fused(kernel, index, elements(row * kernel.size(x[3]) + inner));
  kernel.schedule_elementwise(index, kernel.lanes_for(result.type()));
  return kernel.finish();
}

std::vector<Launch> scatter_kernels(const Site& site) {
  const ir::Ints dims = site.result().dims();
  const ir::DType dtype = site.result().dtype();
  const std::string function = site.head().attributes.text("function", "replace");
  const Launch copy = copy_into(site, site.head().inputs[0], View::dense(dims));

  Kernel kernel(site, site.operand(2).element_count());
  const Index index = Kernel::loops(dims);
  const Var c = vars_of(index)[0];
  const Operand indices = kernel.operand(1), updates = kernel.operand(2);
  Func result = kernel.store(index, Halide::undef(type_of(dtype)));
  const RDom i(0, kernel.size(site.operand(1).dim(0)), "update");
  const Expr row =
      Halide::unsafe_promise_clamped(clamped_index(kernel, indices(i), dims[0]), 0, kernel.size(dims[0] - 1));
  const Expr update = updates(i * kernel.size(dims[1]) + c);
  result(c, row) =
      function == "replace"
          ? update
          : encode(combine(function, decode(result(c, row), dtype), decode(update, dtype)), dtype);
  result.update().reorder(c, i);
  if (kernel.is_tuned() && dims[1] % kernel.machine().lanes() == 0) {
    result.update().vectorize(c, kernel.machine().lanes());
  }
  return {copy, kernel.finish()};
}

}  // namespace carina::cpu
