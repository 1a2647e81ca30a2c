#pragma once

#include "codegen/cpu/kernels/arithmetic.h"
#include "codegen/cpu/weights.h"

// One function for each kind of kernel. All compute the call of their site.
namespace carina::cpu {

// One element of an elementwise primitive's result, from the stored elements of its operands.
Expr compute_element(Kernel& kernel, const ir::Node& node, const std::vector<Expr>& operands);

// Stores the call's result at `index`, given that of its first node there: the nodes after it are fused in.
Func store_fused(Kernel& kernel, const Index& index, const Expr& head);

// An element of the first operand, [N,H,W,C], at a position that may lie in the padding.
struct Image {
  explicit Image(Kernel& kernel);
  // The operand seen with other sizes, by a window that gives results of `result_dims`.
  Image(Kernel& kernel, const ir::Ints& dims, const ir::Window& window, const ir::Ints& result_dims);

  Expr contains(const Expr& x, const Expr& y) const;
  Expr nearest(const Expr& c, const Expr& x, const Expr& y, const Expr& n) const;

  Operand elements;
  Expr height, width, channels;
  bool is_padded_x, is_padded_y;
};

// Whether a window reaches into the padding.
bool overhangs(const ir::WindowAxis& axis, int64_t inputs, int64_t outputs);

// Where tap `k` of output `i` reads.
Expr tap_position(Kernel& kernel, const ir::WindowAxis& axis, const Expr& i, const Expr& k);

// How a convolution's integer products are summed.
struct Accumulation {
  explicit Accumulation(const Site& site);

  bool has_byte_weights() const { return weights && weights->fit_in_int8(); }

  std::optional<Weights> weights;
  double largest_sum = 0;  // in magnitude, without the bias
  Type type;               // of the sums: as narrow as is exact
};

// A convolution's result for `channel`, from its sum. `corrections` are added to the bias, if there are any.
Expr finish_sum(Kernel& kernel, const Expr& sum, const Expr& channel, ir::Floats corrections = {});

Launch elementwise_kernel(const Site& site);  // with slices, transpositions and tiles
Launch convolution_kernel(const Site& site);  // and matrix products
Launch depthwise_kernel(const Site& site);
Launch pool_kernel(const Site& site);
Launch resize_kernel(const Site& site);
Launch reduce_kernel(const Site& site);
Launch argmax_kernel(const Site& site);
Launch gather_kernel(const Site& site);
std::vector<Launch> cumsum_kernels(const Site& site);
std::vector<Launch> concat_kernels(const Site& site);
std::vector<Launch> pad_kernels(const Site& site);
std::vector<Launch> scatter_kernels(const Site& site);
std::vector<Launch> custom_kernels(const Site& site);

}  // namespace carina::cpu
