#pragma once

#include "simulator/execute/machine.h"

namespace carina::sim {

// The end of every operation: scale, zero point, clamp, table, and the write to the OFM.
class Output {
 public:
  Output(Machine& machine, const KernelOp& op);

  // The results from element `first` on, which is of channel 0 if there are scale streams. Uses `values` up.
  void put(int64_t first, int64_t* values, int count);
  // The same in one pass, for most convolutions of 8 bits.
  bool takes_sums(int64_t largest) const;
  void put(int64_t first, const int32_t* sums, int count);
  void finish();

 private:
  void look_up(int64_t* values, int count) const;

  Machine& machine_;
  const KernelOp& op_;

  uint8_t* result_;
  Clamp clamp_;
};

// What the operation's accumulators hold at its start, if not zero.
class InitialAccumulators {
 public:
  InitialAccumulators(Machine& machine, const KernelOp& op);

  // Null if they start from zero.
  const int64_t* load(int64_t first, int count);

 private:
  Machine& machine_;
  const KernelOp& op_;
  Input ifm2_;
};

// values += initial values, wrapping at the accumulators' width.
void accumulate(const KernelOp& op, const int64_t* initial, int64_t* values, int count);

}  // namespace carina::sim
