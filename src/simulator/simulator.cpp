#include "simulator/simulator.h"

#include <algorithm>
#include <mutex>

#include "isa/payload.h"
#include "simulator/execute/execute.h"
#include "simulator/fault.h"
#include "simulator/hazards.h"
#include "simulator/limits.h"
#include "simulator/origins.h"

namespace carina::sim {
namespace {

// By command; null where the weights are not known before the stream runs.
using FilterList = std::vector<const Filters*>;

// Stripes of one layer share their weights, which are decoded once.
class FilterCache {
 public:
  FilterCache(ByteSpan constants, bool check) : constants_(constants), check_(check) {}

  FilterList filters_of(const Program& program, const Layout& layout) {
    FilterList list(program.commands.size());
    Origins origins(layout);
    for_each_command(program, [&]<typename Work>(size_t index, const Work& work) {
      if constexpr (std::is_same_v<Work, KernelOp>) {
        if (work.has_weights()) list[index] = find(*program.npu, work, origins);
      }
      origins.apply(work);
    });
    return list;
  }

 private:
  using Key = std::pair<std::array<std::pair<int64_t, int64_t>, 4>, std::array<int, 16>>;

  const Filters* find(const isa::Accelerator& npu, const KernelOp& op, const Origins& origins) {
    Key key{{}, filter_geometry(op)};
    std::array<ByteSpan, 4> streams;
    for (size_t i = 0; i < streams.size(); ++i) {
      const Range& range = op.weights[i].range;
      if (range.bytes == 0) continue;
      const std::optional<int64_t> origin = origins.find(range);
      if (!origin) return nullptr;
      streams[i] = constants_.subspan(*origin, range.bytes);
      key.first[i] = {*origin, range.bytes};
    }
    auto found = filters_.find(key);
    if (found == filters_.end()) {
      // Past this, more are decoded each time they are used, so that memory stays in proportion to the model.
      if (held_ > kMostWeights + 64 * constants_.size()) return nullptr;
      found = filters_.emplace(key, decode_filters(npu, op, streams)).first;
      held_ += found->second.weights.size();
    }
    if (check_) check_weight_sum(op, found->second.largest_sum);
    return &found->second;
  }

  static constexpr size_t kMostWeights = size_t{1} << 26;

  ByteSpan constants_;
  bool check_;
  std::map<Key, Filters> filters_;
  size_t held_ = 0;
};

Program checked_program(ByteSpan payload, const Options& options) {
  const isa::Payload parsed = isa::parse_payload(payload);
  Program program = decode(*parsed.npu, parsed.words);
  check_executable(program, options.max_work);
  if (options.check) check_limits(program);
  return program;
}

void note_weight_statistics(Program& program, const FilterList& filters) {
  for (size_t i = 0; i < filters.size(); ++i) {
    if (filters[i] == nullptr) continue;
    auto& streams = std::get<KernelOp>(program.commands[i].work).weights;
    for (size_t s = 0; s < streams.size(); ++s) {
      const Range range = streams[s].range;
      streams[s] = filters[i]->streams[s];
      streams[s].range = range;
    }
  }
}

}  // namespace

struct Simulator::State {
  State(ByteSpan payload, ByteSpan constants, Options options)
      : options(options),
        constants(constants),
        program(checked_program(payload, options)),
        cache(constants, options.check) {
    const Layout layout = separate_layout(*program.npu, constants);
    check_bounds(program, layout);
    note_weight_statistics(program, cache.filters_of(program, layout));
  }

  std::shared_ptr<const FilterList> prepare(const Layout& layout) {
    const std::scoped_lock lock(mutex);
    for (const auto& [known, filters] : prepared) {
      if (known == layout) return filters;
    }
    check_bounds(program, layout);
    if (options.check) check_hazards(program, layout);
    if (prepared.size() == kMostLayouts) prepared.erase(prepared.begin());
    return prepared.emplace_back(layout, std::make_shared<FilterList>(cache.filters_of(program, layout)))
        .second;
  }

  static constexpr size_t kMostLayouts = 64;

  Options options;
  ByteSpan constants;
  Program program;
  std::mutex mutex;  // for the two below
  FilterCache cache;
  std::vector<std::pair<Layout, std::shared_ptr<const FilterList>>> prepared;
};

Simulator::Simulator(ByteSpan payload, ByteSpan constants, Options options)
    : state_(std::make_unique<State>(payload, constants, options)) {}
Simulator::Simulator(Simulator&&) noexcept = default;
Simulator& Simulator::operator=(Simulator&&) noexcept = default;
Simulator::~Simulator() = default;

const Program& Simulator::program() const { return state_->program; }

void Simulator::run(std::span<const Region> regions) const {
  const auto filters = state_->prepare(layout_of(*program().npu, state_->constants, regions));
  execute(program(), *filters, state_->constants, regions);
}

}  // namespace carina::sim
