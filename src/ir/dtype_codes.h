#pragma once

#include "ir/dtype.h"

// Element types as attributes name them. Each gives kUnknown for a code that it does not know.
namespace carina::ir {

DType dtype_of_onnx(int64_t data_type);        // TensorProto.DataType
DType dtype_of_tflite(std::string_view name);  // TensorType: "INT8"

}  // namespace carina::ir
