// Functions of floats. Those that networks spend time in are vector code; the rest are the C library's.
#include "codegen/cpu/kernels/arithmetic.h"

namespace carina::cpu {
namespace {

using Halide::reinterpret;

// Highest power first.
Expr polynomial(const Expr& x, std::initializer_list<float> coefficients) {
  Expr sum;
  for (const float coefficient : coefficients)
    sum = sum.defined() ? sum * x + coefficient : Expr(coefficient);
  return sum;
}

Expr power_of_two(const Expr& exponent) { return reinterpret<float>((exponent + 127) << 23); }

// e^x = 2^k * (1 + r * series), with r at most log(2) / 2. The series is Taylor's, of (e^r - 1) / r.
struct Exponential {
  explicit Exponential(const Expr& x) {
    const Expr whole = Halide::round(exact::mul(x, 1.44269504F));
    // The first part of log(2) is so short that its product is exact.
    const Expr r =
        exact::add(exact::sub(x, exact::mul(whole, 0.693359375F)), exact::mul(whole, 2.12194440e-4F));
    k = cast<int32_t>(whole);
    minus_one = r * polynomial(r, {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1.F});
  }

  Expr k, minus_one;
};

// NaN gives `low`.
Expr within(const Expr& x, float low, float high) { return exact::min(exact::max(x, low), high); }

Expr exp(const Expr& x) {
  // Two factors reach the subnormals and infinity, which one exponent field cannot.
  const Exponential e(within(x, -104.F, 89.F));
  return exact::mul(exact::mul(exact::add(e.minus_one, 1.F), power_of_two(e.k >> 1)),
                    power_of_two(e.k - (e.k >> 1)));
}

Expr sigmoid(const Expr& x) {
  // At the upper limit the power of two is infinite, and the result 0.
  const Exponential e(within(exact::sub(0.F, x), -87.F, 88.8F));
  const Expr power = exact::mul(exact::add(e.minus_one, 1.F), power_of_two(e.k));
  return exact::div(1.F, exact::add(power, 1.F));
}

Expr tanh(const Expr& x) {
  // m / (m + 2) with m = e^2x - 1, which loses nothing near 0.
  const Expr bounded = within(x, -10.F, 10.F);
  const Exponential e(exact::add(bounded, bounded));
  const Expr scale = power_of_two(e.k),
             m = exact::add(exact::mul(e.minus_one, scale), exact::sub(scale, 1.F));
  return exact::div(m, exact::add(m, 2.F));
}

Expr erf(const Expr& x) { return Halide::erf(within(x, -5.F, 5.F)); }

Expr call_library(const std::string& name, const std::vector<Expr>& arguments) {
  const Type type = arguments[0].type();
  return Halide::Internal::Call::make(type, type.bits() == 32 ? name + "f" : name, arguments,
                                      Halide::Internal::Call::PureExtern);
}

}  // namespace

Expr math_function(const std::string& name, const std::vector<Expr>& arguments) {
  static const std::map<std::string, Expr (*)(const Expr&)> kVectorised = {
      {"exp", exp}, {"sigmoid", sigmoid}, {"tanh", tanh}, {"erf", erf}};
  static const std::set<std::string> kLibrary = {"exp", "log",  "tanh",  "erf",   "sin",   "cos",
                                                 "tan", "asin", "acos",  "atan",  "sinh",  "cosh",
                                                 "pow", "fmod", "asinh", "acosh", "atanh", "atan2"};
  const Expr& x = arguments[0];
  if (name == "sqrt") return Halide::sqrt(x);
  if (name == "floor") return Halide::floor(x);
  if (name == "ceil") return Halide::ceil(x);
  if (name == "round") return Halide::round(x);
  if (const auto found = kVectorised.find(name); found != kVectorised.end() && x.type() == Float(32)) {
    return select(exact::equal(x, x), found->second(x), x);
  }
  if (name == "sigmoid") {
    const Expr one = Halide::Internal::make_one(x.type());
    return exact::div(one, exact::add(one, call_library("exp", {exact::mul(x, -1)})));
  }
  if (!kLibrary.contains(name)) refuse("\"{}\" is not a function that Carina computes", name);
  return call_library(name, arguments);
}

}  // namespace carina::cpu
