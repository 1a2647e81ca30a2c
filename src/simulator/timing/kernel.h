#pragma once

#include <span>
#include <vector>

#include "simulator/timing/axi.h"

namespace carina::sim::timing {

// The input RAM and the accumulators are counted in this many shares, whatever their size.
inline constexpr int64_t kShares = 12 << 16;

// Some rows and some channels of an OFM block, which leave the MAC array together.
struct Part {
  Box box;
  int strip = 0;
  bool first_slice = true, last_slice = true;
};

struct Block {
  Box box;
  int depth_index = 0;
  int slices = 1, strips = 1;  // its parts: slices of channels, each in strips of rows

  int parts() const { return slices * strips; }
};

// One pass of the MAC array over a block: one sub-kernel on one block of input channels.
struct Job {
  Box taps;              // rows and columns of the kernel, and input channels
  bool loads = true;     // its input is not on chip yet
  bool releases = true;  // nor does the next block use it

  int tap_count() const { return taps.height() * taps.width(); }
};

// A kernel operation, or a chain of them, cut up as the hardware does.
class Kernel {
 public:
  // `links` has the operations of the chain.
  Kernel(const isa::Accelerator& npu, std::vector<const KernelOp*> links);

  const KernelOp& head() const { return *links_.front(); }
  const FeatureMap& ofm() const { return links_.back()->ofm; }
  bool uses_mac_array() const { return head().kind != Kind::kElementwise && head().kind != Kind::kResize; }
  // The U85's elementwise operations and resizing read straight into the output unit.
  bool uses_input_ram() const { return uses_mac_array() || !is_u85(); }
  int blockdep() const;

  int64_t blocks() const { return spatial_blocks() * blocks_deep_; }
  int64_t spatial_blocks() const { return int64_t{blocks_down_} * blocks_across_; }
  Block block(int64_t index) const;
  Part part(const Block& block, int index) const;
  int jobs() const { return depth_jobs_ * sub_rows_ * sub_columns_; }  // of each block
  Job job(const Block& block, int index) const;

  // What is loaded into the input RAM for one strip of a job.
  std::array<Access, 2> loads(const Block& block, const Job& job, int strip) const;
  int64_t input_shares(const Block& block) const { return input_shares_ / block.strips; }
  int64_t accumulator_shares(const Block& block) const;  // of each part

  // Each is read once for every place of a block in the plane.
  std::array<Access, 4> weights() const;
  std::array<Access, 2> scales() const;

  double mac_cycles(const Job& job, const Part& part) const;
  // How much of the weights a part's channels use in a job, out of 1.
  double weight_fraction(const Job& job, const Part& part) const;
  double decoded_weights(const Job& job, const Part& part) const;
  double decode_cycles_per_weight() const { return decode_cycles_per_weight_; }

  // The output unit works through a part in groups of channels.
  int group_depth() const { return 16 * npu_->cores; }
  Box first_group(Box box) const {
    box.c1 = std::min(box.c1, box.c0 + group_depth());
    return box;
  }
  double output_cycles(const Box& box) const;
  bool has_streamed_inputs() const { return streamed_count_ > 0; }
  std::array<Access, 4> streamed_inputs(const Box& box) const;
  Access output(const Box& box) const;

  // An upper estimate of the steps that timing it takes.
  double effort() const;

 private:
  bool is_u85() const { return npu_->family == isa::Family::kU85; }
  void plan_jobs();
  void plan_output();

  const isa::Accelerator* npu_;
  std::vector<const KernelOp*> links_;
  isa::MacUse use_;
  isa::MicroBlock micro_;
  int blocks_down_ = 1, blocks_across_ = 1, blocks_deep_ = 1;
  int job_depth_ = 1, depth_jobs_ = 1, sub_rows_ = 1, sub_columns_ = 1, kept_ = 0;
  int64_t input_shares_ = kShares / 2;
  double decode_cycles_per_weight_ = 0, output_cycles_per_element_ = 0;
  std::array<const FeatureMap*, 4> streamed_{};
  int streamed_count_ = 0;
};

}  // namespace carina::sim::timing
