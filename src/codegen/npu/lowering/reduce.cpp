#include <algorithm>
#include <numeric>

#include "codegen/npu/lowering/window.h"
#include "support/error.h"

namespace carina::npu {
namespace {

// The input with its reduced axes moved together, as [outer..., reduced..., inner].
struct Reduction {
  Strided input;
  int64_t outer = 1, count = 1, inner = 1;
  int64_t width = 1;  // of the last reduced axis
};

Reduction arrange(const Strided& input, const ir::Ints& axes) {
  const auto reduced = [&](int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); };
  ir::Ints order(input.rank());
  std::iota(order.begin(), order.end(), 0);
  // The axis that is adjacent in memory stays innermost, if it is not reduced and the result's order allows.
  int64_t inner_axis = -1;
  for (const int64_t axis : order) {
    if (!reduced(axis) && input.dims[axis] > 1) inner_axis = axis;
  }
  if (inner_axis >= 0 && input.strides[inner_axis] != input.element_bytes) inner_axis = -1;
  std::ranges::stable_sort(order, {}, [&](int64_t axis) {
    return axis == inner_axis ? 2 : reduced(axis) ? 1 : 0;
  });

  Reduction reduction{input.transposed(order)};
  for (const int64_t axis : order) {
    (axis == inner_axis ? reduction.inner
     : reduced(axis)    ? reduction.count
                        : reduction.outer) *= input.dims[axis];
    if (reduced(axis) && input.dims[axis] > 1) reduction.width = input.dims[axis];
  }
  return reduction;
}

}  // namespace

void lower_reduce(const Site& site) {
  const std::string function = site.node.attributes.text("function");
  if (function != "sum" && function != "max")
    throw Unsupported{fmt::format("the NPU cannot reduce by {}", function)};
  LayerBuilder& builder = site.builder;
  const auto [input, outer, count, inner, width] = arrange(site.input(0), site.node.attributes.ints("axes"));

  if (function == "sum" && inner == 1) {
    return builder.write_as(site.output, {1, outer, 1}, [&](const Strided& output) {
      builder.emit(site.operation(Kind::kReduceSum), {builder.reshape(input, {1, outer, count})}, output);
    });
  }
  Operation operation = site.operation(function == "sum" ? Kind::kSumPool : Kind::kMaxPool);
  const int64_t height = count / width;
  operation.window.y.size = static_cast<int>(height);
  operation.window.x.size = static_cast<int>(width);
  builder.write_as(site.output, {outer, 1, 1, inner}, [&](const Strided& output) {
    emit_windowed(builder, operation, builder.reshape(input, {outer, height, width, inner}), output);
  });
}

}  // namespace carina::npu
