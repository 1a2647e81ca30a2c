#include "codegen/npu/encoding/dependencies.h"

#include <algorithm>

#include "codegen/npu/encoding/blocks.h"
#include "support/math.h"

namespace carina::npu {
namespace {

// The output's blocks, in the NPU's order: depth first, then across, then down.
class BlockGrid {
 public:
  explicit BlockGrid(const KernelCommand& command)
      : output_(command.output.extent),
        block_(command.config.block),
        counts_{ceil_div(output_.h, block_.h), ceil_div(output_.w, block_.w), ceil_div(output_.c, block_.c)} {
  }

  int64_t size() const { return counts_.elements(); }

  Box operator[](int64_t index) const {
    const Extent begin{static_cast<int>(index / counts_.c / counts_.w) * block_.h,
                       static_cast<int>(index / counts_.c % counts_.w) * block_.w,
                       static_cast<int>(index % counts_.c) * block_.c};
    return {begin,
            {std::min(begin.h + block_.h, output_.h), std::min(begin.w + block_.w, output_.w),
             std::min(begin.c + block_.c, output_.c)}};
  }

 private:
  Extent output_, block_, counts_;
};

// Turns a range of outputs along one axis into the inputs that it reads.
void widen(int& begin, int& end, const ir::WindowAxis& axis, int pad, int upscale, int inputs) {
  begin = std::max(begin * axis.stride - pad, 0) / upscale;
  end = std::min(ceil_div(std::max((end - 1) * axis.stride - pad + axis.extent(), 0), upscale), inputs);
}

Box input_box(const KernelCommand& command, size_t operand, Box box) {
  const Operation& operation = *command.operation;
  const Extent& input = command.inputs[operand].extent;
  if (is_elementwise(operation.kind)) {
    for (int Extent::* axis : {&Extent::h, &Extent::w, &Extent::c}) {
      if (input.*axis > 1) continue;
      box.begin.*axis = 0;
      box.end.*axis = 1;
    }
    return box;
  }
  if (operand == 1 || is_resize(operation.kind)) {
    return {.end = input};
  }
  const int upscale = operation.upscale == Upscale::kNone ? 1 : 2;
  widen(box.begin.h, box.end.h, operation.window.y, command.pad_top, upscale, input.h);
  widen(box.begin.w, box.end.w, operation.window.x, command.pad_left, upscale, input.w);
  if (mixes_channels(operation.kind)) {
    box.begin.c = 0;
    box.end.c = input.c;
  }
  return box;
}

// What the job that makes `block` from input channels below `depth_end` has read by its end.
Footprint job_reads(const KernelCommand& command, const Box& block, int depth_end) {
  Footprint reads;
  const auto& inputs = command.operation->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].scalar) continue;
    Box box = input_box(command, i, block);
    if (i == 0) box.end.c = std::min(box.end.c, depth_end);
    reads.add(command.inputs[i], ir::size_of(inputs[i].dtype), box);
  }
  return reads;
}

}  // namespace

void Accesses::add(const KernelCommand& command) {
  const Operation& operation = *command.operation;
  for (size_t i = 0; i < operation.inputs.size(); ++i) {
    if (operation.inputs[i].scalar) continue;
    reads.add(command.inputs[i], ir::size_of(operation.inputs[i].dtype), {.end = command.inputs[i].extent});
  }
  if (command.filters != nullptr) {
    const EncodedFilters::Stream& last = command.filters->weights.back();
    reads.add({command.filters_at.region, command.filters_at.offset, last.offset + last.bytes});
  }
  writes.add(command.output, ir::size_of(operation.output_type), {.end = command.output.extent});
}

std::optional<int> InFlight::wait_for(const Accesses& next) {
  for (size_t later = 0; later < running_.size(); ++later) {
    const Accesses& earlier = running_[later];
    if (earlier.writes.overlaps(next.reads) || earlier.writes.overlaps(next.writes) ||
        earlier.reads.overlaps(next.writes)) {
      running_.resize(later);
      return later;
    }
  }
  return {};
}

void InFlight::start(Accesses accesses) {
  running_.push_front(std::move(accesses));
  if (running_.size() > capacity_) running_.pop_back();
}

// Job j may run while the last `blockdep - j` blocks are unwritten.
int PendingBlocks::largest_blockdep(const KernelCommand& command) const {
  const Operation& operation = *command.operation;
  const BlockGrid grid(command);
  const int depth =
      mixes_channels(operation.kind) ? input_block_depth(npu_, operation, command.config.order) : 1 << 16;
  const int jobs_per_block = ceil_div(command.inputs[0].extent.c, depth);
  int blockdep = npu_.max_blockdep;
  for (int job = 0; job < blockdep && job < grid.size() * jobs_per_block; ++job) {
    // The U85 takes the input channels backwards for every second block.
    const bool in_order = job < jobs_per_block || npu_.family != isa::Family::kU85;
    const int depth_end = (in_order ? job % jobs_per_block + 1 : jobs_per_block) * depth;
    const Footprint reads = job_reads(command, grid[job / jobs_per_block], depth_end);
    for (int back = 0; back < std::ssize(blocks_) && job + back < blockdep; ++back) {
      if (reads.overlaps(blocks_[back])) blockdep = job + back;
    }
  }
  return blockdep;
}

void PendingBlocks::start(const KernelCommand& command, int blockdep) {
  blocks_.resize(std::min<size_t>(blocks_.size(), blockdep));
  const BlockGrid grid(command);
  const int bytes = ir::size_of(command.operation->output_type);
  if (command.output.format == Format::kTransposed) {  // the order of its blocks is not public
    blocks_.emplace_front().add(command.output, bytes, {.end = command.output.extent});
    return;
  }
  for (int64_t block = std::max<int64_t>(grid.size() - npu_.max_blockdep, 0); block < grid.size(); ++block) {
    blocks_.emplace_front().add(command.output, bytes, grid[block]);
  }
}

}  // namespace carina::npu
