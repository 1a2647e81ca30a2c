#include "codegen/cpu/weights.h"

#include "ir/primitives.h"

namespace carina::cpu {

std::optional<Weights> Weights::of(const Site& site) {
  using enum ir::DType;
  const ir::Tensor& tensor = site.operand(1);
  const ir::DType dtype = tensor.dtype();
  if (!tensor.is_constant() || (dtype != kInt8 && dtype != kUInt8 && dtype != kInt16 && dtype != kFloat32)) {
    return std::nullopt;
  }
  Weights weights;
  weights.dtype_ = dtype;
  weights.data_ = tensor.data->data();
  weights.size_ = tensor.element_count();
  weights.zero_point_ = ir::InputStage::of(site.head(), 1).zero_point;
  return weights;
}

bool Weights::fit_in_int8() const {
  if (dtype_ == ir::DType::kInt8 && zero_point_ == 0) return true;
  for (int64_t i = 0; i < size_; ++i) {
    if ((*this)[i] < INT8_MIN || (*this)[i] > INT8_MAX) return false;
  }
  return dtype_ != ir::DType::kFloat32;
}

}  // namespace carina::cpu
