#include "simulator/execute/execute.h"

#include <cstring>

#include "simulator/execute/operations.h"
#include "simulator/fault.h"
#include "simulator/footprint.h"

namespace carina::sim {
namespace {

class Executor {
 public:
  Executor(Machine& machine, std::span<const Parameters> parameters)
      : machine_(machine), parameters_(parameters) {}

  void operator()(size_t index, const KernelOp& op) const {
    const auto [filters, scales] = parameters_[index];
    std::optional<ChannelScales> scales_in_memory;
    if (scales == nullptr && op.has_scale_streams())
      scales_in_memory.emplace(*machine_.npu, op, streams(op.scales));
    machine_.channel_scales = scales_in_memory ? &*scales_in_memory : scales;
    switch (op.kind) {
      case Kind::kConv:
      case Kind::kDepthwise:
        if (filters != nullptr) return run_convolution(machine_, op, *filters);
        return run_convolution(machine_, op, decode_filters(*machine_.npu, op, streams(op.weight_ranges())));
      case Kind::kMatMul: return run_matmul(machine_, op);
      case Kind::kPool: return run_pool(machine_, op);
      case Kind::kResize: return run_resize(machine_, op);
      case Kind::kElementwise: return run_elementwise(machine_, op);
    }
  }

  void operator()(size_t, const DmaOp& dma) const {
    const Rows from = rows_of(dma, dma.from), to = rows_of(dma, dma.to);
    for (int plane = 0; plane < dma.planes; ++plane) {
      for (int row = 0; row < dma.rows; ++row) {
        const int index = dma.is_indexed() ? read_index(dma, plane, row) : 0;
        std::memmove(machine_.regions[dma.to.region] + to.offset(plane, dma.to.indexed ? index : row),
                     machine_.regions[dma.from.region] + from.offset(plane, dma.from.indexed ? index : row),
                     dma.row_bytes);
      }
    }
  }

  void operator()(size_t, const Wait&) const {}

 private:
  template <size_t kCount>
  std::array<ByteSpan, kCount> streams(const std::array<Range, kCount>& ranges) const {
    std::array<ByteSpan, kCount> bytes;
    for (size_t i = 0; i < kCount; ++i) bytes[i] = machine_.bytes(ranges[i]);
    return bytes;
  }

  int32_t read_index(const DmaOp& dma, int plane, int row) const {
    int32_t index = 0;
    std::memcpy(&index, machine_.regions[dma.indices.region] + index_rows_of(dma).offset(plane, row),
                sizeof index);
    if (index < 0 || index > dma.max_index) refuse("the index {} is outside 0 to {}", index, dma.max_index);
    return index;
  }

  Machine& machine_;
  std::span<const Parameters> parameters_;
};

}  // namespace

void execute(const Program& program, std::span<const Parameters> parameters, ByteSpan constants,
             std::span<const Region> regions) {
  thread_local Machine machine;
  machine.npu = program.npu;
  machine.regions[0] = const_cast<uint8_t*>(constants.data());  // check_bounds allows no write to it
  for (size_t i = 1; i < isa::kRegions; ++i)
    machine.regions[i] = i < regions.size() ? regions[i].data : nullptr;
  const int tables = isa::table_address(*program.npu);
  machine.regions[kInternalRegion] = machine.internal.reserve(tables + isa::kTableBytes);
  std::memset(machine.regions[kInternalRegion] + tables, 0, isa::kTableBytes);
  for_each_command(program, Executor(machine, parameters));
}

}  // namespace carina::sim
