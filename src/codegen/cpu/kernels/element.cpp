// The elementwise primitives.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

using Halide::Internal::make_const;
using ir::DType;
using enum ir::Primitive;

Expr divide(const Expr& a, const Expr& b, bool wants_remainder) {
  const Type type = a.type();
  const Expr zero = make_const(type, 0);
  // The least integer divided by -1 traps too.
  const Expr negates = type.is_int() ? b == -1 : Halide::Internal::const_false();
  const Expr divisor = select(b == 0 || negates, make_const(type, 1), b);
  if (wants_remainder) return mod_round_to_zero(a, divisor);
  return select(b == 0, zero, negates, zero - a, div_round_to_zero(a, divisor));
}

// By squaring. It wraps, and a negative exponent truncates the reciprocal.
Expr integer_power(const Expr& base, const Expr& exponent) {
  const Type type = base.type(), bits = UInt(type.bits());
  const Expr one = make_const(bits, 1);
  Expr square = cast(bits, base), power = one;
  for (int bit = 0; bit < 7; ++bit, square *= square)
    power *= select(((exponent >> bit) & 1) != 0, square, one);
  const Expr vanishes = exponent < 0 && abs(base) != 1;
  return cast(type, select(vanishes, one - 1, power));
}

// NaN wins, as in NumPy.
Expr extremum(const Expr& a, const Expr& b, bool is_maximum) {
  const Expr chosen = is_maximum ? exact::max(a, b) : exact::min(a, b);
  return a.type().is_float() ? select(exact::equal(a, a), chosen, a) : chosen;
}

class Element {
 public:
  Element(Kernel& kernel, const ir::Node& node, const std::vector<Expr>& stored)
      : kernel_(kernel),
        node_(node),
        stored_(stored),
        primitive_(*ir::primitive_of(node)),
        result_(kernel.site().graph[node.outputs[0]].dtype()) {}

  Expr compute() {
    switch (primitive_) {
      case kTable: return look_up();
      case kCast: return convert();
      case kQuantize: return quantize();
      case kDequantize: return dequantize();
      case kPRelu: return prelu();
      case kEqual: return cast<uint8_t>(exact::equal(in(0), in(1)));
      case kGreater: return cast<uint8_t>(exact::less(in(1), in(0)));
      case kGreaterEqual: return cast<uint8_t>(exact::less_equal(in(1), in(0)));
      default: return output_stage(kernel_, node_, arithmetic(), {}, magnitude_bits());
    }
  }

 private:
  DType dtype(int operand) const { return kernel_.site().graph[node_.inputs[operand]].dtype(); }

  // The widest of the operands' types; 64 bits where 32 could overflow before the result is saturated.
  Type working_type() const {
    const bool grows = primitive_ == kAdd || primitive_ == kSub || primitive_ == kMul || primitive_ == kAbs ||
                       primitive_ == kPRelu;
    Type type = Int(32);
    for (int i = primitive_ == kSelect; i < stored_.size(); ++i) {
      const Type own =
          arithmetic_type(dtype(i), primitive_ == kShiftLeft || (grows && ir::size_of(dtype(i)) >= 4));
      const auto rank = [](Type t) { return std::tuple(t.is_float(), t.bits(), t.is_uint()); };
      if (rank(own) > rank(type)) type = own;
    }
    return type;
  }

  Expr in(int operand) { return input_stage(kernel_, node_, operand, stored_[operand], working_type()); }

  // A bound on the result before the OutputStage, where one is easy to see.
  int magnitude_bits() const {
    if (primitive_ != kRescale && primitive_ != kMul && primitive_ != kPRelu && primitive_ != kAbs) return 31;
    int bits = 0;
    for (int i = 0; i < stored_.size(); ++i) {
      const ir::InputStage stage = ir::InputStage::of(node_, i);
      if (stage != ir::InputStage{stage.zero_point} || std::abs(int64_t{stage.zero_point}) > 255) return 31;
      bits += 8 * ir::size_of(dtype(i)) + 1;
    }
    return std::min(bits, 31);
  }

  Expr arithmetic() {
    if (primitive_ == kSelect) return select(stored_[0] != 0, in(1), in(2));
    const Expr a = in(0);
    const bool is_float = a.type().is_float();
    switch (primitive_) {
      case kRescale: return a;
      case kAbs: return cast(a.type(), abs(a));
      case kClz: return count_leading_zeros(cast<int32_t>(a));
      case kMath: return math_function(node_.attributes.text("function"), {a});
      default: break;
    }
    const Expr b = in(1);
    switch (primitive_) {
      case kAdd: return exact::add(a, b);
      case kSub: return exact::sub(a, b);
      case kMul: return exact::mul(a, b);
      case kMinimum: return extremum(a, b, false);
      case kMaximum: return extremum(a, b, true);
      case kDiv: return is_float ? exact::div(a, b) : divide(a, b, false);
      case kMod: return is_float ? math_function("fmod", {a, b}) : divide(a, b, true);
      case kPow: return is_float ? float_power(a, b) : integer_power(a, b);
      case kShiftLeft: return select(b > 63, make_const(a.type(), 0), a << cast<uint64_t>(clamp(b, 0, 63)));
      case kShiftRight: return shift_right(a, b);
      case kBitAnd: return a & b;
      case kBitOr: return a | b;
      case kBitXor: return a ^ b;
      default: internal_error("{} is not elementwise", node_.op);
    }
  }

  Expr float_power(const Expr& base, const Expr& exponent) const {
    const ir::Tensor& tensor = kernel_.site().graph[node_.inputs[1]];
    const double known = tensor.is_constant() && tensor.element_count() == 1 ? tensor.floats()[0] : 0;
    if (known == 2) return exact::mul(base, base);
    if (known == 3) return exact::mul(exact::mul(base, base), base);
    return math_function("pow", {base, exponent});
  }

  Expr shift_right(const Expr& a, const Expr& b) const {
    const Expr amount = cast<int32_t>(clamp(b, 0, 63));
    if (a.type().is_uint()) return select(b > 63, make_const(a.type(), 0), a >> cast<uint64_t>(amount));
    return cast(a.type(), scale_exactly(a, 1, amount, ir::OutputStage::of(node_).rounding));
  }

  Expr prelu() {
    const Expr x = in(0), product = exact::mul(x, in(1));
    const ir::OutputStage stage = ir::OutputStage::of(node_);
    if (x.type().is_float()) return saturate(kernel_, select(exact::less(x, 0), product, x), stage, result_);
    const int bits = magnitude_bits();
    const Expr positive = apply_scales(kernel_, x, stage.scales, stage.rounding, {}, {bits, true});
    const Expr negative =
        apply_scales(kernel_, product, {ir::negative_scale_of(node_)}, stage.rounding, {}, {bits});
    const Type type = Int(std::max(positive.type().bits(), negative.type().bits()));
    return saturate(kernel_, select(x < 0, cast(type, negative), cast(type, positive)), stage, result_);
  }

  Expr look_up() {
    const Operand table = kernel_.tensor(node_.inputs[1]);
    const Expr index = cast<int32_t>(stored_[0]) - static_cast<int>(ir::min_value(dtype(0)));
    if (ir::size_of(dtype(0)) == 1) return table(index);
    const Expr base = cast<int32_t>(table(index >> 7)), next = cast<int32_t>(table((index >> 7) + 1));
    return cast(type_of(result_), base + (((next - base) * (index & 127) + 64) >> 7));
  }

  Expr convert() const {
    const Expr value = decode(stored_[0], dtype(0));
    if (result_ == DType::kBool) return cast<uint8_t>(!exact::equal(value, make_const(value.type(), 0)));
    // Through a wider integer, so that a float out of range wraps as it does in compiled C.
    const bool truncates = value.type().is_float() && !ir::is_float(result_);
    return encode(truncates ? cast(arithmetic_type(result_), value) : value, result_);
  }

  Expr quantize() {
    const Type real = arithmetic_type(dtype(0)),
               integer = arithmetic_type(result_, ir::size_of(result_) >= 4);
    const Expr ratio =
        exact::div(decode(stored_[0], dtype(0)), kernel_.real(node_.attributes.real("scale"), real));
    const Expr limit = make_const(real, integer.bits() == 64 ? 0x1p62 : 0x1p22);
    const Expr bounded = exact::min(exact::max(ratio, -limit), limit);
    // Just less than a half, or the sum could round up to the next integer.
    const Expr half =
        make_const(real, real.bits() == 64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.F));
    const Expr rounded = node_.attributes.integer("round_to_even", 0) != 0
                             ? Halide::round(bounded)
                             : exact::add(bounded, select(exact::less(bounded, 0), -half, half));
    ir::OutputStage stage = ir::OutputStage::of(node_);
    stage.zero_point = static_cast<int32_t>(node_.attributes.integer("zero_point", 0));
    return saturate(kernel_, cast(integer, rounded), stage, result_);
  }

  Expr dequantize() {
    const double scale = node_.attributes.real("scale");
    // If both factors are exact as floats, their product is rounded once there too.
    const bool is_single =
        ir::size_of(dtype(0)) <= 2 && result_ == DType::kFloat32 && scale == static_cast<float>(scale);
    const Type real = Float(is_single ? 32 : 64), integer = Int(is_single ? 32 : 64);
    const Expr zero_point = kernel_.integer(node_.attributes.integer("zero_point", 0), integer);
    return encode(exact::mul(cast(real, cast(integer, stored_[0]) - zero_point), kernel_.real(scale, real)),
                  result_);
  }

  Kernel& kernel_;
  const ir::Node& node_;
  const std::vector<Expr>& stored_;
  ir::Primitive primitive_;
  DType result_;
};

}  // namespace

Expr compute_element(Kernel& kernel, const ir::Node& node, const std::vector<Expr>& operands) {
  return Element(kernel, node, operands).compute();
}

}  // namespace carina::cpu
