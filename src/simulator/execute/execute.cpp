#include "simulator/execute/execute.h"

#include <cstring>

#include "simulator/execute/operations.h"
#include "simulator/fault.h"
#include "simulator/footprint.h"

namespace carina::sim {
namespace {

class Executor {
 public:
  Executor(Machine& machine, std::span<const Filters* const> filters)
      : machine_(machine), filters_(filters) {}

  void operator()(size_t index, const KernelOp& op) const {
    switch (op.kind) {
      case Kind::kConv:
      case Kind::kDepthwise:
        return filters_[index] != nullptr ? run_convolution(machine_, op, *filters_[index])
                                          : run_convolution(machine_, op, filters_in_memory(op));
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
  Filters filters_in_memory(const KernelOp& op) const {
    std::array<ByteSpan, 4> streams;
    for (size_t i = 0; i < streams.size(); ++i) streams[i] = machine_.bytes(op.weights[i].range);
    return decode_filters(*machine_.npu, op, streams);
  }

  int32_t read_index(const DmaOp& dma, int plane, int row) const {
    int32_t index = 0;
    std::memcpy(&index, machine_.regions[dma.indices.region] + index_rows_of(dma).offset(plane, row),
                sizeof index);
    if (index < 0 || index > dma.max_index) refuse("the index {} is outside 0 to {}", index, dma.max_index);
    return index;
  }

  Machine& machine_;
  std::span<const Filters* const> filters_;
};

}  // namespace

void execute(const Program& program, std::span<const Filters* const> filters, ByteSpan constants,
             std::span<const Region> regions) {
  thread_local Machine machine;
  machine.npu = program.npu;
  machine.regions[0] = const_cast<uint8_t*>(constants.data());  // check_bounds allows no write to it
  for (size_t i = 1; i < isa::kRegions; ++i)
    machine.regions[i] = i < regions.size() ? regions[i].data : nullptr;
  const int tables = isa::table_address(*program.npu);
  machine.regions[kInternalRegion] = machine.internal.reserve(tables + isa::kTableBytes);
  std::memset(machine.regions[kInternalRegion] + tables, 0, isa::kTableBytes);
  for_each_command(program, Executor(machine, filters));
}

}  // namespace carina::sim
