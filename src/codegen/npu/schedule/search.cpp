#include <algorithm>
#include <cmath>

#include "codegen/npu/schedule.h"
#include "codegen/npu/schedule/buffer_shapes.h"
#include "codegen/npu/schedule/describe.h"
#include "codegen/npu/schedule/emit.h"
#include "codegen/npu/schedule/placement.h"
#include "support/math.h"

namespace carina::npu {
namespace {

constexpr int64_t kUnlimited = INT64_MAX / 8;

struct Candidate {
  Layout layout;
  int64_t cycles = 0;  // estimated
};

// The cascade to blame when one is overfull. A neighbour that shares a buffer with it by takeover, and
// spreads its buffers wider, has fixed that buffer's place.
int culprit_for(const Partition& partition, int overfull) {
  const auto spread = [&](int index) {
    return partition.cascade_bytes[index] - partition.cascades[index].staging_bytes;
  };
  const auto linked = [&](int first) {
    return first >= 0 && first + 1 < partition.cascades.size() &&
           partition.cascades[first].heir != kNoBuffer &&
           partition.cascades[first].heir == partition.cascades[first + 1].donor;
  };
  int culprit = overfull;
  if (linked(overfull - 1) && spread(overfull - 1) > spread(culprit)) culprit = overfull - 1;
  if (linked(overfull) && spread(overfull + 1) > spread(culprit)) culprit = overfull + 1;
  return culprit;
}

// Wishes for less memory wherever the layout is above the limit, and up to `reach` cascades around.
void ask_for_less(const Partition& partition, const Layout& layout, int64_t limit, int reach,
                  Budget& budget) {
  const auto count = static_cast<int>(partition.cascades.size());
  for (int index = 0; index < count; ++index) {
    const Interval layers = partition.cascades[index].layers;
    const int64_t excess = *std::max_element(&layout.tops[layers.begin], &layout.tops[layers.end]) - limit;
    if (excess <= 0) continue;
    const int centre = reach == 0 ? culprit_for(partition, index) : index;
    for (int near = std::max(centre - reach, 0); near <= std::min(centre + reach, count - 1); ++near) {
      const int64_t bytes = partition.cascade_bytes[near],
                    wish = bytes - std::clamp(excess, bytes / 64, bytes / 8);
      for (int layer = partition.cascades[near].layers.begin; layer < partition.cascades[near].layers.end;
           ++layer) {
        int64_t& known = budget.wishes.try_emplace(layer, wish).first->second;
        known = std::min(known, wish);
      }
    }
  }
}

// The partition decides well between cascades within one budget, but does not see what SRAM that it leaves
// free would gain by fetching weights early. So candidates come from a ladder of budgets, and whole timelines
// decide.
class Search {
 public:
  Search(const LayerGraph& graph, const ScheduleOptions& options, const ConstantPool& constants)
      : options_(options),
        graph_(with_useful_rows(graph)),
        network_(graph_, options.target, constants),
        costs_(network_),
        layouts_(network_, options.alignment),
        emitter_(network_),
        compact_(compact_placement(network_)),
        effort_(std::max(options.effort, 1)) {}

  Schedule run(ConstantPool& constants) {
    network_.sram() == Region::kFast ? explore_dedicated() : explore_shared();
    return choose(constants);
  }

  // Whether a smaller least SRAM would change the result.
  bool lacks_sram() {
    if (options_.target == nullptr || network_.sram() == Region::kFast) return false;
    return options_.least_sram || (options_.sram_limit && is_tight(*options_.sram_limit) &&
                                   least().sram_bytes > *options_.sram_limit);
  }

  const Layout& least() {
    if (least_) return *least_;
    const auto consider = [&](std::optional<Layout> layout) {
      if (layout && (!least_ || layout->sram_bytes <= least_->sram_bytes)) least_ = std::move(layout);
    };
    // The closed form is not exact, nor is every partition as easy to pack, so a larger one can end up
    // smaller.
    for (const int permille : {1000, 1015, 1030, 1060, 1100, 1150, 1220, 1300}) {
      const int64_t budget = least_estimate() * permille / 1000;
      if (least_ && budget >= least_->sram_bytes) break;
      consider(layouts_.make(compact_, smallest_partition(network_, compact_, budget).cascades, budget,
                             4 * effort_));
      if (budget < least_->sram_bytes) consider(fit(compact_, {.bytes = budget, .may_stage = false}, budget));
    }
    return *least_;
  }

 private:
  int64_t least_estimate() {
    if (least_estimate_ < 0) least_estimate_ = smallest_partition(network_, compact_).sram_bytes;
    return least_estimate_;
  }

  bool is_tight(int64_t limit) { return limit < least_estimate() * 3 / 2; }

  void explore_shared() {
    const Placement padded = padded_placement(network_, costs_);
    limit_ = options_.sram_limit ? *options_.sram_limit : layer_by_layer_bytes(padded);
    if (options_.least_sram || is_tight(limit_)) start_from_least();
    explore_budgets(padded, least_estimate());
    if (padded != compact_) explore_budgets(compact_, least_estimate());
    if (candidates_.empty()) start_from_least();

    // The search within the least layout's size may have found a smaller one, which a lower limit then gets
    // too.
    if (!options_.sram_limit || limit_ <= *options_.sram_limit) return;
    limit_ = *options_.sram_limit;
    std::erase_if(candidates_,
                  [&](const Candidate& candidate) { return candidate.layout.sram_bytes > limit_; });
    if (candidates_.empty()) refuse_limit(least());
  }

  void explore_dedicated() {
    const Placement padded = padded_placement(network_, costs_);
    limit_ = options_.least_sram   ? 0
             : options_.sram_limit ? *options_.sram_limit
                                   : layer_by_layer_bytes(padded);
    std::vector<Placement> tried;
    for (const Placement* formats : {&padded, &compact_}) {
      for (const int64_t largest : {limit_, limit_ * 2 / 3, limit_ / 3}) {
        Placement placement = spilled(network_, *formats, largest, limit_ - limit_ / 16);
        if (std::ranges::find(tried, placement) != tried.end()) continue;
        explore_budgets(placement, smallest_partition(network_, placement).sram_bytes);
        tried.push_back(std::move(placement));
      }
    }
    if (candidates_.empty()) explore_budget(spilled(network_, compact_, 0, 0), 0);
  }

  // Every layer whole, with room for its weights.
  int64_t layer_by_layer_bytes(const Placement& placement) {
    Partition partition = *fastest_partition(network_, placement, costs_, {kUnlimited});
    return layouts_.make(placement, partition.cascades, partition.sram_bytes, effort_).sram_bytes;
  }

  // The least layout is the candidate of last resort, and sets the limit if that is the aim.
  void start_from_least() {
    const int64_t bytes = least().sram_bytes;
    if (options_.sram_limit && bytes / 2 > *options_.sram_limit) refuse_limit(least());
    limit_ = options_.least_sram ? bytes : std::max(limit_, bytes);
    add_candidate(least());
  }

  [[noreturn]] void refuse_limit(const Layout& least) const {
    const auto top = std::ranges::max_element(
        least.storage, {}, [](const Storage& storage) { return storage.offset + storage.bytes; });
    std::vector<std::pair<int64_t, std::string>> alive;
    for (BufferId id = 0; id < least.storage.size(); ++id) {
      const Storage& storage = least.storage[id];
      if (storage.cascades.begin <= top->cascades.begin && top->cascades.begin < storage.cascades.end) {
        alive.emplace_back(storage.bytes, network_.graph.buffers[id].name);
      }
    }
    std::ranges::sort(alive, std::greater{});
    alive.resize(std::min<size_t>(alive.size(), 3));
    std::string tensors;
    for (const auto& [bytes, name] : alive)
      tensors += fmt::format("\n  {:>9} bytes  \"{:.80}\"", bytes, name);
    refuse(
        "the model does not fit in {} bytes of SRAM; the least that fits is {} bytes. The largest tensors at "
        "the peak:{}",
        *options_.sram_limit, least.sram_bytes, tensors);
  }

  // The rungs do not depend on the limit, so a higher limit keeps the candidates of a lower one.
  void explore_budgets(const Placement& placement, int64_t least) {
    explore_budget(placement, limit_);
    if (!network_.stages_constants()) return;
    explore_budget(placement, limit_, false);
    const double ratio = std::pow(network_.layer_count() < 100 ? 1.15 : 1.3, 1.0 / effort_);
    const int64_t peak =
        std::min(limit_, fastest_partition(network_, placement, costs_, {kUnlimited})->sram_bytes);
    for (int64_t budget = std::max<int64_t>(least, 1024); budget < peak;) {
      budget = static_cast<int64_t>(static_cast<double>(budget) * ratio) + 1;
      if (budget < peak && budget * 6 >= peak) explore_budget(placement, budget);
    }
  }

  // The fastest partition that packs within `limit`. Where one does not, asks for less there and tries again.
  std::optional<Layout> fit(const Placement& placement, Budget budget, int64_t limit) {
    std::vector<Cascade> previous;
    for (int attempt = 0; attempt < 6 + 2 * effort_; ++attempt) {
      const auto partition = fastest_partition(network_, placement, costs_, budget);
      if (!partition) break;
      const int64_t goal = std::min(limit, partition->sram_bytes * 33 / 32);
      Layout layout = layouts_.make(placement, partition->cascades, goal, effort_);
      if (layout.sram_bytes <= limit) return layout;

      // If asking the overfull cascades changed nothing, their neighbours have to give way.
      const int reach = partition->cascades == previous ? 1 + attempt / 2 : 0;
      previous = partition->cascades;
      ask_for_less(*partition, layout, limit, reach, budget);
    }
    return std::nullopt;
  }

  void explore_budget(const Placement& placement, int64_t bytes, bool may_stage = true) {
    std::optional<Layout> layout = fit(placement, {.bytes = bytes, .may_stage = may_stage}, limit_);
    const auto is_known = [&](const Candidate& known) {
      return known.layout.cascades == layout->cascades && known.layout.placement == placement;
    };
    if (layout && std::ranges::none_of(candidates_, is_known)) add_candidate(std::move(*layout));
  }

  void add_candidate(Layout layout) {
    Timeline timeline = make_timeline(network_, layout, costs_);
    plan_fetches(network_, layout, costs_, limit_, timeline);
    candidates_.push_back({std::move(layout), timeline.cycles});
  }

  Schedule finish(const Layout& layout, ConstantPool& constants) {
    Timeline timeline = make_timeline(network_, layout, costs_);
    emitter_.encode(timeline);
    plan_fetches(network_, layout, costs_, limit_, timeline);
    Schedule schedule = emitter_.emit(layout, timeline, constants);
    schedule.text = text_of(network_, layout, schedule);
    return schedule;
  }

  // Encoding and measuring take time in proportion to the weights and cycles, so large models get fewer
  // finalists.
  size_t finalist_count() const {
    if (!options_.measure || options_.effort == 0) return 1;
    int64_t work = candidates_[0].cycles / 6;
    for (const LayerTraits& layer : network_.layers) work += layer.filter_bytes + 2000;
    const auto affordable = std::clamp<int64_t>(5'000'000 / (work + 1), 1, 6) * effort_;
    const int64_t hopeless = candidates_[0].cycles + candidates_[0].cycles / 8;
    return std::min<int64_t>(affordable, std::ranges::count_if(candidates_, [&](const Candidate& c) {
                               return c.cycles <= hopeless;
                             }));
  }

  Schedule choose(ConstantPool& constants) {
    std::ranges::stable_sort(candidates_, {},
                             [](const Candidate& c) { return std::pair{c.cycles, c.layout.sram_bytes}; });
    const auto [first, last] = std::ranges::unique(candidates_, {}, &Candidate::cycles);
    candidates_.erase(first, last);
    const size_t finalists = finalist_count();
    if (finalists == 1) return finish(candidates_[0].layout, constants);
    Schedule best;
    ConstantPool best_constants;
    int64_t best_cycles = INT64_MAX;
    std::string weighed;
    for (size_t index = 0; index < finalists; ++index) {
      ConstantPool pool = constants;
      Schedule finalist = finish(candidates_[index].layout, pool);
      int64_t cycles = 0;
      for (const Segment& segment : finalist.segments)
        cycles += options_.measure(segment.stream, pool.bytes());
      weighed += fmt::format("finalist {} of {}: {} bytes, {} cycles estimated, {} simulated\n", index + 1,
                             candidates_.size(), candidates_[index].layout.sram_bytes,
                             candidates_[index].cycles, cycles);
      if (cycles < best_cycles)
        std::tie(best, best_constants, best_cycles) =
            std::tuple{std::move(finalist), std::move(pool), cycles};
    }
    constants = std::move(best_constants);
    best.text += weighed;
    return best;
  }

  const ScheduleOptions& options_;
  const LayerGraph graph_;
  Network network_;
  LayerCosts costs_;
  LayoutMaker layouts_;
  Emitter emitter_;
  const Placement compact_;
  int effort_;
  int64_t limit_ = 0;
  std::optional<Layout> least_;
  int64_t least_estimate_ = -1;
  std::vector<Candidate> candidates_;
};

}  // namespace

Schedule schedule(const LayerGraph& graph, const ScheduleOptions& options, ConstantPool& constants) {
  Search search(graph, options, constants);
  if (options.plain_graph && search.lacks_sram()) {
    Search plain(with_vectors_as_rows(options.plain_graph()), options, constants);
    if (plain.least().sram_bytes < search.least().sram_bytes) {
      Schedule result = plain.run(constants);
      result.of_plain_graph = true;
      return result;
    }
  }
  return search.run(constants);
}

}  // namespace carina::npu
