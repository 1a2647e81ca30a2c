#include <algorithm>

#include "codegen/npu/lowering/site.h"
#include "codegen/npu/lowering/window.h"

// The NPU has no PReLU. It computes the two sides apart, and a maximum picks the right one.
namespace carina::npu {
namespace {

using ir::DType;

class PRelu {
 public:
  explicit PRelu(const Site& site)
      : builder_(site.builder),
        x_(site.term(0)),
        alpha_(site.term(1)),
        sink_(site.sink()),
        type_(site.result().dtype()),
        negative_stage_(sink_.stage) {
    x_.input.scalar.reset();
    negative_stage_.scales = {ir::negative_scale_of(site.node)};
    if (alpha_.constant == nullptr) return;
    slopes_ = alpha_.constant->ints();
    for (int64_t& slope : slopes_) slope -= alpha_.input.stage.zero_point;
  }

  void lower() {
    if (slopes_ == ir::Ints{1} &&
        !builder_.why_fails([&] { use_leaky_relu(negative_stage_.scale(), sink_); }))
      return;
    const bool provable = !slopes_.empty() && ir::size_of(x_.dtype()) == 1 && ir::size_of(type_) == 1;
    if (!provable) return add_both_sides();
    const int zero = sink_.stage.zero_point, lowest = finished(sink_.stage, INT32_MIN);
    const auto positive_or_lowest = [&](int value) {
      return value < 0 ? lowest : finished(sink_.stage, value);
    };
    const bool below_one =
        maximum_is_exact([&](int value) { return finished(sink_.stage, value); }, INT32_MAX);
    if (below_one && sink_.stage.rounding == ir::Rounding::kDouble &&
        !builder_.why_fails([&] { take_maximum_with_input(); }))
      return;

    Sink positive = temporary(builder_, x_.data.dims, type_, sink_.stage);
    if (below_one) {
      rescale(builder_, x_, positive);
    } else if (builder_.why_fails([&] { use_leaky_relu({1024, 0}, positive); })) {
      positive.stage = {};
      positive.table =
          tabulate(x_.dtype(), [&](int32_t x) { return positive_or_lowest(x - x_.input.stage.zero_point); });
      apply_directly(builder_, Kind::kSumPool, {x_.unstaged()}, positive);
    }
    // Slopes above 1 would win on the positive side. A clamp stops them unless other slopes are negative.
    Term factor = x_;
    if (!below_one && !maximum_is_exact(positive_or_lowest, INT32_MAX)) {
      if (maximum_is_exact(positive_or_lowest, zero)) {
        negative_stage_.max = std::clamp<double>(zero, negative_stage_.min, negative_stage_.max);
      } else {
        factor = negative_part();
      }
    }
    apply(builder_, Kind::kMax, {product(factor), positive.term()},
          {sink_.data, sink_.dtype, {}, sink_.table});
  }

 private:
  int finished(const ir::OutputStage& stage, int64_t value) const {
    const int64_t scaled =
        value == INT32_MIN ? value : ir::apply(stage.scale(), stage.rounding, value) + stage.zero_point;
    const double clamped = std::clamp(static_cast<double>(scaled), stage.min, stage.max);
    return static_cast<int>(std::clamp<double>(clamped, ir::min_value(type_), ir::max_value(type_)));
  }

  // Whether max(other(x), min(x * slope, cap)) is the result for every input and slope.
  bool maximum_is_exact(const std::function<int(int)>& other, int cap) const {
    const auto lowest = static_cast<int>(ir::min_value(x_.dtype())) - x_.input.stage.zero_point;
    const auto [least, greatest] = std::ranges::minmax(slopes_);
    for (int value = lowest; value < lowest + 256; ++value) {
      const int rival = other(value), positive = finished(sink_.stage, value);
      // The product is monotonic in the slope, so the extremes decide.
      for (const int64_t slope : {least, greatest}) {
        const int negative = finished(negative_stage_, value * slope);
        if (std::max(rival, std::min(negative, cap)) != (value < 0 ? negative : positive)) return false;
      }
    }
    return true;
  }

  Term negative_part() {
    const int zero_point = x_.input.stage.zero_point;
    const Term part = compute(builder_, Kind::kSumPool, {x_.unstaged()}, x_.dtype(),
                              {.max = static_cast<double>(zero_point)});
    return x_.seen_as(part.data);
  }

  // On the U55 and U65 a depthwise convolution multiplies faster than the elementwise unit.
  Term product(const Term& factor) {
    const Sink sink = temporary(builder_, sink_.data.dims, type_, negative_stage_);
    const ir::Ints& dims = sink.data.dims;
    const bool by_channel = dims.size() == 4 && factor.data.dims == dims && std::ssize(slopes_) == dims[3] &&
                            alpha_.data.dims[3] == dims[3] && ir::size_of(alpha_.dtype()) == 1;
    const auto convolve = [&] {
      Filters filters{.count = static_cast<int>(dims[3]), .weights = {slopes_.begin(), slopes_.end()}};
      emit_windowed(builder_, with_filters(Kind::kDepthwise, factor, std::move(filters), sink), factor.data,
                    sink.data);
    };
    if (builder_.is_u85() || !by_channel || builder_.why_fails(convolve))
      apply(builder_, Kind::kMul, {factor, alpha_}, sink);
    return sink.term();
  }

  void take_maximum_with_input() {
    Term scaled = x_, negative = product(x_);
    scaled.input.stage.scale = sink_.stage.scale();
    negative.input.stage.zero_point = sink_.stage.zero_point;
    Sink sink = sink_;
    sink.stage.scales = {ir::Scale{}};
    apply_directly(builder_, Kind::kMax, {negative, scaled}, sink);
  }

  void use_leaky_relu(ir::Scale negative_scale, const Sink& sink) {
    Operation operation = sink.operation(Kind::kLeakyRelu, {x_});
    operation.negative_scale = negative_scale;
    builder_.map(operation, {x_.data}, sink.data);
  }

  // One of the two is always the zero point.
  void add_both_sides() {
    ir::OutputStage& stage = sink_.stage;
    const bool wide = ir::size_of(type_) == 4;
    const int zero_point = wide ? 0 : stage.zero_point;
    negative_stage_ = {negative_stage_.scales, stage.rounding, zero_point};
    Term positive = compute(builder_, Kind::kSumPool, {x_}, type_,
                            {stage.scales, stage.rounding, zero_point, static_cast<double>(zero_point)});
    Term negative = product(negative_part());
    positive.input.stage.zero_point = negative.input.stage.zero_point = zero_point;
    stage.scales = {ir::Scale{}};
    apply(builder_, Kind::kAdd, {negative, positive}, sink_);
  }

  LayerBuilder& builder_;
  Term x_, alpha_;
  Sink sink_;
  DType type_;
  ir::OutputStage negative_stage_;
  ir::Ints slopes_;  // if they are constant
};

}  // namespace

void lower_prelu(const Site& site) { PRelu(site).lower(); }

}  // namespace carina::npu
