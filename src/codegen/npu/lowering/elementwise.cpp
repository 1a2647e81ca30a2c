#include "codegen/npu/lowering/site.h"
#include "support/error.h"

namespace carina::npu {
namespace {

Kind kind_of(ir::Primitive primitive) {
  using ir::Primitive;
  switch (primitive) {
    case Primitive::kAdd: return Kind::kAdd;
    case Primitive::kSub: return Kind::kSub;
    case Primitive::kMul: return Kind::kMul;
    case Primitive::kMinimum: return Kind::kMin;
    case Primitive::kMaximum: return Kind::kMax;
    case Primitive::kShiftLeft: return Kind::kShiftLeft;
    case Primitive::kShiftRight: return Kind::kShiftRight;
    case Primitive::kAbs: return Kind::kAbs;
    case Primitive::kClz: return Kind::kClz;
    case Primitive::kRescale: return Kind::kSumPool;
    default: internal_error("{} is no elementwise NPU operation", ir::name_of(primitive));
  }
}

}  // namespace

void lower_elementwise(const Site& site) {
  const int operands = static_cast<int>(site.node.inputs.size());
  Operation operation = site.operation(kind_of(*ir::primitive_of(site.node)), operands);
  std::vector<Strided> inputs;
  for (int operand = 0; operand < operands; ++operand) inputs.push_back(site.input(operand));

  // A constant in a register needs no read, where it fits there.
  for (int operand = operands - 1; operands == 2 && operand >= 0; --operand) {
    const ir::Tensor& tensor = site.tensor(operand);
    if (!tensor.is_constant() || tensor.element_count() != 1) continue;
    Operation with_scalar = operation;
    with_scalar.inputs[operand].scalar = static_cast<int32_t>(tensor.ints()[0]);
    std::vector<Strided> others = inputs;
    others[operand] = {};
    if (!site.builder.why_fails([&] { site.builder.map(with_scalar, others, site.output); })) return;
  }
  site.builder.map(operation, inputs, site.output);
}

}  // namespace carina::npu
