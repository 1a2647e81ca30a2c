#include <functional>

#include "shape/rules/rules.h"
#include "shape/rules/subgraph.h"

namespace carina::shape {
namespace {

using Facts = std::vector<Fact>;
using Body = std::function<Facts(const Facts& state)>;  // gives the next state

template <typename... More>
Facts concat(Facts first, const More&... more) {
  (first.insert(first.end(), more.begin(), more.end()), ...);
  return first;
}

Fact scalar_fact(DType dtype, const Dim& value) {
  return {.type = ir::TensorType::of(dtype, {}),
          .proven = true,
          .from_data = is_unknown(value),
          .elements = std::make_shared<const Elements>(1, Element{value})};
}

bool same_description(const Fact& a, const Fact& b) {
  const auto first = a.read_elements(), second = b.read_elements();
  return a.type == b.type && !a.items == !b.items && (first && second ? *first == *second : first == second);
}

// What holds for the values that a loop carries, at the start of every iteration. Each size that changes
// becomes a symbol; each value that changes, unknown.
class Invariant {
 public:
  Invariant(Op& op, Facts initial, const Body& body) : initial_(initial), state_(std::move(initial)) {
    do {
      next_ = body(state_);
    } while (widen(op));
  }

  // A size that grows by the same amount in each iteration has a closed form.
  Fact after(size_t index, const Dim& iterations) const {
    Fact fact = state_[index];
    if (!fact.type.shape) return fact;
    for (size_t axis = 0; axis < fact.type.shape->size(); ++axis) {
      Dim& dim = (*fact.type.shape)[axis];
      if (is_unknown(iterations) || !symbols_.contains(dim.str())) continue;
      const Dim &first = (*initial_[index].type.shape)[axis], &next = (*next_[index].type.shape)[axis];
      if (is_fixed(next - dim)) dim = first + iterations * (next - dim);
      if (is_fixed(next) && bounds(iterations).low > 0) dim = next;
    }
    return fact;
  }

  const Facts& next() const { return next_; }

 private:
  // Whether it is the same in every iteration.
  static bool is_fixed(const Dim& dim) {
    std::set<std::string> symbols;
    collect_symbols(dim, symbols);
    return !is_unknown(dim) && std::ranges::none_of(symbols, ir::is_data_symbol);
  }

  // Returns whether anything changed. Facts only ever lose detail here, so the loop above ends.
  bool widen(Op& op) {
    bool changed = false;
    for (size_t i = 0; i < state_.size(); ++i) {
      Fact wider = either(state_[i], next_[i]);
      for (size_t axis = 0; wider.type.shape && axis < wider.type.shape->size(); ++axis) {
        const Dim& before = (*state_[i].type.shape)[axis];
        Dim& dim = (*wider.type.shape)[axis];
        if (!is_unknown(dim) || !wider.proven) continue;
        dim = symbols_.contains(before.str()) ? before : op.data_dependent();
        symbols_.insert(dim.str());
      }
      if (same_description(wider, state_[i]) && wider.proven == state_[i].proven) continue;
      wider.from_data = true;
      state_[i] = std::move(wider);
      changed = true;
    }
    return changed;
  }

  Facts initial_, state_, next_;
  std::set<std::string> symbols_;
};

Fact stacked(Fact item, int64_t axis, const Dim& count) {
  Fact fact{.type = {item.type.dtype}, .from_data = true};
  if (item.type.shape)
    fact.type.shape =
        inserted(*item.type.shape, normalize_axis(axis, std::ssize(*item.type.shape) + 1), count);
  return fact;
}

// The position of the first input that the node only passes on to its subgraph.
int first_capture(Op& op, int64_t own_inputs) {
  const int64_t captures = op.attributes().integer("captures", 0);
  if (captures < 0 || captures > op.input_count() - own_inputs) op.malformed("it has too few inputs");
  return op.input_count() - static_cast<int>(captures);
}

std::optional<bool> truth_of(const Fact& fact) {
  const auto elements = fact.read_elements();
  if (!elements || elements->size() != 1 || !elements->front().is_number()) return {};
  return elements->front().number() != 0;
}

// ONNX's Loop. Its state is the condition and the carried values.
class Loop {
 public:
  explicit Loop(Op& op) : op_(op), captures_(input_facts(op, first_capture(op, 2), op.input_count())) {
    initial_ = concat({op.has("cond") ? op.fact("cond") : scalar_fact(DType::kBool, 1)},
                      input_facts(op, 2, first_capture(op, 2)));
    if (op.output_count() + 1 < std::ssize(initial_))
      op.malformed("it has fewer outputs than carried values");
    limit_ = op.has("M") ? op.max(op.scalar("M"), 0) : ir::unknown_dim();
  }

  void infer() {
    const Invariant invariant(op_, initial_,
                              [&](const Facts& state) { return step(ir::unknown_dim(), state); });
    body_->adopt();
    const bool runs_to_limit =
        truth_of(initial_[0]) == true && (!op_.has("cond") || truth_of(invariant.next()[0]) == true);
    Dim count = truth_of(initial_[0]) == false ? 0 : runs_to_limit ? limit_ : ir::unknown_dim();
    Facts state;
    for (size_t i = 0; i < initial_.size(); ++i) state.push_back(invariant.after(i, count));
    Facts scanned = scanned_;
    if (unroll(state, count) && count != 0) scanned = scanned_;
    if (is_unknown(count) && !scanned.empty()) count = op_.data_dependent();
    for (Fact& item : scanned) state.push_back(stacked(item, 0, count));
    for (int output = 0; output < op_.output_count(); ++output) give_fact(op_, output, state[output + 1]);
  }

 private:
  Facts step(const Dim& iteration, const Facts& state) {
    body_.emplace(op_, "body", concat({scalar_fact(DType::kInt64, iteration)}, state, captures_));
    Facts next = body_->outputs(op_.output_count() + 1);
    scanned_.assign(next.begin() + std::ssize(state), next.end());
    next.resize(state.size());
    if (!op_.has("cond")) next[0] = state[0];
    return next;
  }

  // Follows a short loop one iteration at a time, which also gives values and sizes that grow unevenly.
  bool unroll(Facts& final_state, Dim& count) {
    constexpr int64_t kMostIterations = 32;
    if (op_.has("M") && !limit_.is_constant()) return false;
    if (count.is_constant() && count.value() > kMostIterations) return false;
    Facts state = initial_;
    for (int64_t iteration = 0; iteration <= kMostIterations && op_.inference().can_afford_extra_work();
         ++iteration) {
      if (limit_ == iteration || truth_of(state[0]) == false) {
        final_state = std::move(state);
        count = iteration;
        return true;
      }
      if (!truth_of(state[0])) break;
      state = step(iteration, state);
      if (body_->failed()) body_->adopt();
    }
    return false;
  }

  Op& op_;
  Facts captures_, initial_, scanned_;
  Dim limit_;
  std::optional<Subgraph> body_;
};

void loop(Op& op) { Loop(op).infer(); }

// Takes one axis off a value's type, and matches its size with `size`.
void remove_axis(Op& op, Fact& fact, int64_t axis, Dim& size, std::string_view what) {
  fact = {.type = {fact.type.dtype, fact.type.shape}, .proven = fact.proven, .from_data = true};
  if (!fact.type.shape) return;
  const int index = normalize_axis(axis, std::ssize(*fact.type.shape));
  size = op.same(size, (*fact.type.shape)[index], what);
  fact.type.shape = erased(*fact.type.shape, index);
}

// In opset 8 every operand has a batch axis in front, and the first input gives the sequences' lengths.
void scan(Op& op) {
  const bool batched = op.version() < 9;
  const int64_t scanned_count = positive_attribute(op, "num_scan_inputs");
  const int end = first_capture(op, std::min<int64_t>(scanned_count, INT32_MAX) + batched);
  Facts state = input_facts(op, batched, end);
  Dim batch = ir::unknown_dim(), length = ir::unknown_dim();
  for (Fact& fact : state) {
    if (batched) remove_axis(op, fact, 0, batch, "the batch sizes");
  }
  Facts items(state.end() - scanned_count, state.end());
  state.resize(state.size() - scanned_count);
  if (op.output_count() < std::ssize(state)) op.malformed("it has fewer outputs than states");
  const Ints input_axes = per_axis(op, "scan_input_axes", items.size(), 0, INT32_MIN);
  const Ints output_axes = per_axis(op, "scan_output_axes", op.output_count() - state.size(), 0, INT32_MIN);
  for (size_t i = 0; i < items.size(); ++i)
    remove_axis(op, items[i], input_axes[i], length, "the sequences' lengths");

  std::optional<Subgraph> body;
  const Invariant invariant(op, state, [&](const Facts& current) {
    body.emplace(op, "body", concat(current, items, input_facts(op, end, op.input_count())));
    return body->outputs(op.output_count());
  });
  body->adopt();
  for (size_t i = 0; i < invariant.next().size(); ++i) {
    const Fact result = i < state.size()
                            ? invariant.after(i, length)
                            : stacked(invariant.next()[i], output_axes[i - state.size()], length);
    give_fact(op, static_cast<int>(i), batched ? stacked(result, 0, batch) : result);
  }
}

void tflite_while(Op& op) {
  if (op.input_count() != op.output_count()) op.malformed("it must have as many outputs as inputs");
  std::optional<Subgraph> body;
  const Invariant invariant(op, input_facts(op, 0, op.input_count()), [&](const Facts& state) {
    body.emplace(op, "body_subgraph_index", state);
    return body->outputs(state.size());
  });
  body->adopt();
  Facts state;
  for (int i = 0; i < op.output_count(); ++i)
    give_fact(op, i, state.emplace_back(invariant.after(i, ir::unknown_dim())));
  const Subgraph condition(op, "cond_subgraph_index", state);
  condition.adopt();
  condition.outputs(1);
}

constexpr Rule kRules[] = {
    onnx("Loop", 1, "M?:i64 cond?:bool v_initial?* -> outputs*", "body!:g captures:i", loop),
    onnx("Scan", 8, "sequence_lens?:i64 inputs* -> outputs*",
         "body!:g captures:i directions:I num_scan_inputs!:i", scan),
    onnx("Scan", 9, "inputs* -> outputs*",
         "body!:g captures:i num_scan_inputs!:i scan_input_axes:I scan_input_directions:I scan_output_axes:I "
         "scan_output_directions:I",
         scan),

    tflite("WHILE STABLEHLO_WHILE", "inputs?* -> outputs?*", tflite_while),
};

}  // namespace

Rules loop_rules() { return kRules; }

}  // namespace carina::shape
