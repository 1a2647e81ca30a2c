// A call's elementwise nodes and views, as one expression. All have as many elements as the result, so they
// share one flat index.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

using enum ir::Primitive;

// Where each element of a node's result finds its element of an operand.
View operand_view(const ir::Graph& graph, const ir::Node& node, size_t operand) {
  const View source = View::dense(graph[node.inputs[operand]].dims());
  View view{graph[node.outputs[0]].dims(), source.strides};
  const size_t rank = view.dims.size();
  switch (*ir::primitive_of(node)) {
    case kReshape: return source;
    case kTranspose: {
      const ir::Ints permutation = node.attributes.ints("permutation");
      for (size_t axis = 0; axis < rank; ++axis) view.strides[axis] = source.strides[permutation[axis]];
      return view;
    }
    case kSlice: {
      const ir::Ints begin = node.attributes.ints("begin"), step = node.attributes.ints("step");
      for (size_t axis = 0; axis < rank; ++axis) {
        view.first += begin[axis] * source.strides[axis];
        view.strides[axis] *= view.dims[axis] == 1 ? 1 : step[axis];
      }
      return view;
    }
    default: {  // a broadcast is a tile of one element
      View repeated;
      for (size_t axis = 0; axis < rank; ++axis) {
        repeated.dims.insert(repeated.dims.end(), {view.dims[axis] / source.dims[axis], source.dims[axis]});
        repeated.strides.insert(repeated.strides.end(), {0, source.strides[axis]});
      }
      return repeated;
    }
  }
}

// A table is looked up, not read in step with the result.
size_t streamed_operands(const ir::Node& node) {
  return ir::primitive_of(node) == kTable ? 1 : node.inputs.size();
}

Expr fused_value(Kernel& kernel, const Index& index, const Expr& head) {
  const Site& site = kernel.site();
  std::map<ir::TensorId, Expr> values;
  if (head.defined()) values[site.head().outputs[0]] = head;
  for (const int at : std::span(site.call.nodes).subspan(values.size())) {
    const ir::Node& node = site.graph.nodes[at];
    std::vector<Expr> operands;
    for (size_t i = 0; i < streamed_operands(node); ++i) {
      if (const auto found = values.find(node.inputs[i]); found != values.end()) {
        operands.push_back(found->second);
      } else {
        const Operand elements = kernel.tensor(node.inputs[i]);
        operands.push_back(elements(kernel.offset(index, operand_view(site.graph, node, i))));
      }
    }
    const bool computes = ir::is_elementwise(*ir::primitive_of(node));
    values[node.outputs[0]] = computes ? compute_element(kernel, node, operands) : operands[0];
  }
  return values.at(site.call.outputs[0]);
}

// Loops that end wherever an axis of an operand does, so that indexing needs no division.
ir::Ints loop_sizes(const Site& site) {
  std::set<int64_t> ends = {site.result().element_count()};
  for (const int at : site.call.nodes) {
    const ir::Node& node = site.graph.nodes[at];
    for (size_t i = 0; i < streamed_operands(node); ++i) {
      const ir::Ints dims = operand_view(site.graph, node, i).merged().dims;
      int64_t inner = 1;
      for (size_t axis = dims.size(); axis-- > 0;) ends.insert(inner *= dims[axis]);
    }
  }
  ir::Ints sizes;
  int64_t inner = 1;
  for (const int64_t end : ends) {
    if (end % inner == 0) sizes.insert(sizes.begin(), end / std::exchange(inner, end));
  }
  return sizes;
}

}  // namespace

Func store_fused(Kernel& kernel, const Index& index, const Expr& head) {
  return kernel.store(index, fused_value(kernel, index, head));
}

Launch elementwise_kernel(const Site& site) {
  Kernel kernel(site, site.result().element_count() * std::ssize(site.call.nodes));
  const Index index = Kernel::loops(loop_sizes(site));
  const Func result = store_fused(kernel, index, {});
  kernel.schedule_elementwise(index, kernel.lanes_for(result.type()));
  return kernel.finish();
}

std::vector<Launch> make_launches(const Site& site) try {
  if (!ir::primitive_of(site.head())) return custom_kernels(site);
  switch (*ir::primitive_of(site.head())) {
    case kConv2d:
    case kMatMul: return {convolution_kernel(site)};
    case kDepthwiseConv2d:
      // With a depth multiplier it is a convolution in groups of one input channel.
      return {site.operand(0).dim(3) == site.result().dim(3) ? depthwise_kernel(site)
                                                             : convolution_kernel(site)};
    case kMaxPool:
    case kAveragePool: return {pool_kernel(site)};
    case kResize: return {resize_kernel(site)};
    case kReduce: return {reduce_kernel(site)};
    case kArgMax: return {argmax_kernel(site)};
    case kGather: return {gather_kernel(site)};
    case kCumSum: return cumsum_kernels(site);
    case kConcat: return concat_kernels(site);
    case kPad: return pad_kernels(site);
    case kScatter: return scatter_kernels(site);
    default: return {elementwise_kernel(site)};
  }
} catch (const Halide::Error& error) {
  rethrow(error, !ir::primitive_of(site.head()));
}

}  // namespace carina::cpu
