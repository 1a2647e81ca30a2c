#pragma once

#include <string>
#include <vector>

#include "ir/dim_algebra.h"
#include "ir/tensor.h"
#include "support/join.h"

// One node and what is inferred for it. The fuzzer starts from these too.
namespace carina::shape::rows {

struct Row {
  std::string node;        // in the text form, with a type in place of each input that is not constant
  std::string expected;    // the outputs' types with "; " between, or part of a message after "error: "
  std::string conditions;  // with "; " between
};

struct Size {
  Size(int value) : dim(value) {}
  Size(const char* expression) : dim(ir::parse_dim(expression)) {}

  ir::Dim dim;
};

inline std::string ts(ir::DType dtype, const std::vector<Size>& sizes) {
  ir::Shape shape;
  for (const Size& size : sizes) shape.push_back(size.dim);
  return ir::TensorType{dtype, shape}.str();
}

inline std::string ints(const ir::Ints& values) {
  return fmt::format("i64[{}] [{}]", values.size(), join(values, ", "));
}

inline std::string op(const char* name, const std::vector<std::string>& inputs, const char* attributes = "") {
  return fmt::format("{}({}) {{{}}}", name, join(inputs, ", "), attributes);
}

inline constexpr ir::DType f32 = ir::DType::kFloat32, i64 = ir::DType::kInt64;
inline constexpr const char* kMissing = "_";

std::vector<Row> all_rows();

// A graph of the row's node alone.
std::string graph_text(const Row& row);

}  // namespace carina::shape::rows
