#pragma once

#include "codegen/cpu/launch.h"

namespace carina::cpu {

// A convolution's constant weights after their InputStage, read where they lie: they can be very many.
class Weights {
 public:
  // None if they are not constant, or of a type that is too rare to pack at compile time.
  static std::optional<Weights> of(const Site& site);

  int64_t size() const { return size_; }
  double operator[](int64_t i) const {
    switch (dtype_) {
      case ir::DType::kInt8: return static_cast<const int8_t*>(data_)[i] - zero_point_;
      case ir::DType::kUInt8: return static_cast<const uint8_t*>(data_)[i] - zero_point_;
      case ir::DType::kInt16: return static_cast<const int16_t*>(data_)[i] - zero_point_;
      default: return static_cast<const float*>(data_)[i];
    }
  }
  bool fit_in_int8() const;

 private:
  ir::DType dtype_ = ir::DType::kUnknown;
  const void* data_ = nullptr;
  int64_t size_ = 0;
  double zero_point_ = 0;
};

// Zeros of a signed integer type, float32 or float64, to be filled in.
class Table {
 public:
  Table(ir::DType dtype, int64_t size) : dtype_(dtype), bytes_(size * ir::size_of(dtype)) {}

  void set(int64_t i, double value) {
    switch (dtype_) {
      case ir::DType::kInt8: return store<int8_t>(i, value);
      case ir::DType::kInt16: return store<int16_t>(i, value);
      case ir::DType::kInt32: return store<int32_t>(i, value);
      case ir::DType::kInt64: return store<int64_t>(i, value);
      case ir::DType::kFloat32: return store<float>(i, value);
      default: return store<double>(i, value);
    }
  }
  const Bytes& bytes() const { return bytes_; }

 private:
  template <typename T>
  void store(int64_t i, double value) {
    reinterpret_cast<T*>(bytes_.data())[i] = static_cast<T>(value);
  }

  ir::DType dtype_;
  Bytes bytes_;
};

}  // namespace carina::cpu
