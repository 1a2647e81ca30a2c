#pragma once

#include "codegen/npu/lowering/builder.h"

// Elementwise arithmetic with any stages. What the NPU cannot do in one operation goes through int32.
namespace carina::npu {

// An operand with its input stage. A scalar needs no data.
struct Term {
  Input input;
  Strided data;
  const ir::Tensor* constant = nullptr;  // what `data` holds, if it is all of a constant

  static Term of(const Strided& data, ir::DType dtype, int32_t zero_point = 0) {
    return {{dtype, {zero_point}}, data};
  }
  static Term scalar(ir::DType dtype, int32_t value) { return {{.dtype = dtype, .scalar = value}}; }
  ir::DType dtype() const { return input.dtype; }
  Term seen_as(const Strided& view) const { return {input, view}; }
  Term in_memory() const { return {{input.dtype, input.stage}, data, constant}; }
  Term unstaged() const { return {{input.dtype, {}, input.scalar}, data, constant}; }
};

inline Term wide_scalar(int64_t value) {
  return Term::scalar(ir::DType::kInt32, static_cast<int32_t>(value));
}

// Where a result goes, and what happens to it on the way.
struct Sink {
  Strided data;
  ir::DType dtype = ir::DType::kInt8;
  ir::OutputStage stage;
  std::shared_ptr<const Table> table;

  Sink seen_as(const Strided& view) const { return {view, dtype, stage, table}; }
  Term term() const { return Term::of(data, dtype); }
  Operation operation(Kind kind, const std::vector<Term>& terms) const;
};

Sink temporary(LayerBuilder& builder, const ir::Ints& dims, ir::DType dtype, ir::OutputStage stage = {});

// The table of `function` over all values of an 8-bit type.
std::shared_ptr<const Table> tabulate(ir::DType index_type, const std::function<int32_t(int32_t)>& function);

// One kind of operation, and no other: throws Unsupported if the NPU lacks it for these stages.
void apply_directly(LayerBuilder& builder, Kind kind, std::vector<Term> terms, const Sink& sink);

// kSumPool stands for the two stages alone.
void apply(LayerBuilder& builder, Kind kind, const std::vector<Term>& terms, const Sink& sink);

// The same into a new tensor, of the dimensions to which the terms broadcast.
Term compute(LayerBuilder& builder, Kind kind, const std::vector<Term>& terms, ir::DType dtype,
             ir::OutputStage stage = {});

// As int32, after its stage.
Term widened(LayerBuilder& builder, const Term& term);

inline void rescale(LayerBuilder& builder, const Term& term, const Sink& sink) {
  apply(builder, Kind::kSumPool, {term}, sink);
}

// Writes 1 or 0, for kEqual, kGreater or kGreaterEqual.
void compare(LayerBuilder& builder, Kind kind, const Term& a, const Term& b, Sink sink);

// Calls write(sink), or if the NPU cannot apply the sink's stage there, writes int32s and rescales them.
void write_or_widen(LayerBuilder& builder, const Sink& sink, const std::function<void(const Sink&)>& write);

}  // namespace carina::npu
