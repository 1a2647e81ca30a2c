#pragma once

#include <deque>

#include "codegen/npu/encoding/footprint.h"
#include "isa/accelerator.h"

// What a command has to wait for.
namespace carina::npu {

struct Accesses {
  Footprint reads, writes;

  // All but the table.
  void add(const KernelCommand& command);
};

// The commands of one engine that may still be running.
class InFlight {
 public:
  explicit InFlight(int capacity) : capacity_(capacity) {}

  // How many may still run when a command with these accesses starts, if fewer than all. The others are
  // then taken to be done.
  std::optional<int> wait_for(const Accesses& next);
  void start(Accesses accesses);

 private:
  size_t capacity_;
  std::deque<Accesses> running_;
};

// The last output blocks, which may be unwritten when the next kernel operation starts.
class PendingBlocks {
 public:
  explicit PendingBlocks(const isa::Accelerator& npu) : npu_(npu) {}

  int largest_blockdep(const KernelCommand& command) const;
  void start(const KernelCommand& command, int blockdep);

 private:
  const isa::Accelerator& npu_;
  std::deque<Footprint> blocks_;  // the last one first
};

}  // namespace carina::npu
