#pragma once

#include <algorithm>
#include <span>

#include "shape/registry.h"

// Carina's own rules. A file holds one family of operators, for all frontends, and ends with its table.
namespace carina::shape {

using Rules = std::span<const Rule>;

Rules branch_rules();
Rules convolution_rules();
Rules elementwise_rules();
Rules generator_rules();
Rules index_rules();
Rules loop_rules();
Rules matrix_rules();
Rules normalization_rules();
Rules recurrent_rules();
Rules reduction_rules();
Rules reshape_rules();
Rules resize_rules();
Rules sequence_rules();
Rules slice_rules();
Rules special_rules();
Rules stablehlo_rules();

inline constexpr Rules (*kRuleFamilies[])() = {
    branch_rules,   convolution_rules,   elementwise_rules, generator_rules, index_rules,   loop_rules,
    matrix_rules,   normalization_rules, recurrent_rules,   reduction_rules, reshape_rules, resize_rules,
    sequence_rules, slice_rules,         special_rules,     stablehlo_rules};

constexpr Rule onnx(std::string_view operators, int since, std::string_view signature,
                    std::string_view attributes, RuleFunction infer) {
  return {ir::kOnnxDomain, operators, since, signature, attributes, infer};
}

// ONNX Runtime's own operators.
constexpr Rule contrib(std::string_view operators, std::string_view signature, RuleFunction infer) {
  return {"com.microsoft", operators, 1, signature, "*", infer};
}

// Their attributes are fixed by the file's schema.
constexpr Rule tflite(std::string_view operators, std::string_view signature, RuleFunction infer) {
  return {ir::kTfliteDomain, operators, 1, signature, "*", infer};
}

// Whole rules that several families use.
void same_shape(Op& op);   // as the first input
void same_values(Op& op);  // and the same elements
void scalar_result(Op& op);
void broadcast_inputs(Op& op);

// Lists of dimensions.
Shape part(const Shape& shape, int from, int to = INT32_MAX);  // as Python's shape[from:to]
Shape join(Shape first, const Shape& second);
Shape inserted(Shape shape, int axis, const Dim& dim);
Shape erased(Shape shape, int axis);
Shape to_shape(const Ints& dims);
Ints to_ints(const Shape& shape);  // of a static one

// Normalised, and refused if one is repeated.
Ints normalize_axes(const Ints& axes, int64_t rank);
Ints all_axes(int64_t rank);

// Operands.
bool is_tflite(const Op& op);
std::optional<Ints> input_or_attribute(Op& op, const char* name);  // ONNX moved many from one to the other
Shape sizes(Op& op, Op::Input input);                              // a list of sizes, none negative
Shape list_of(Op& op, Op::Input input, size_t length);
Ints per_axis(Op& op, const char* attribute, size_t count, int64_t fallback, int64_t least);
int64_t positive_attribute(Op& op, const char* name, std::optional<int64_t> fallback = {});
void require_length(size_t length, size_t expected, std::string_view what);
void require_broadcasts_to(Op& op, Op::Input input, const Shape& target);  // if it is there
void require_elements(Op& op, Op::Input input, const Dim& count);          // if it is there

// Sets an output's element type from an attribute with the frontend's code for it, if the node has one.
void set_dtype_from(Op& op, int output, const char* attribute, DType fallback = DType::kUnknown);

// Values.
Dim is_positive(const Op& op, const Dim& value);  // 1 or 0
Elements to_elements(const Shape& values);
void pass_elements(Op& op, Op::Input input = 0);
Ints row_major_strides(const Ints& dims);

// Gives an output the elements of an input that has them, from offset + sum(index[axis] * strides[axis]).
void set_view(Op& op, int output, Op::Input input, const Ints& dims, int64_t offset, const Ints& strides);
Elements broadcast_elements(const Elements& elements, const Shape& from, const Shape& to);

}  // namespace carina::shape
