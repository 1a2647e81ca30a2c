#include "simulator/limits.h"

#include "simulator/blocks.h"
#include "simulator/fault.h"
#include "simulator/footprint.h"
#include "support/math.h"

namespace carina::sim {
namespace {

using isa::PoolMode;

bool is_pool(const KernelOp& op, PoolMode mode) { return op.kind == Kind::kPool && op.pool == mode; }

class ExecutableChecker {
 public:
  explicit ExecutableChecker(int64_t max_work) : max_work_(max_work) {}

  void operator()(size_t, const KernelOp& op) {
    if ((op.has_weights() || op.kind == Kind::kMatMul) && op.ifm.element_bytes > 2)
      refuse("a convolution takes 8 or 16 bits");
    if (op.kind == Kind::kMatMul && op.ifm2.element_bytes > 2) refuse("weights from IFM2 have 8 or 16 bits");
    check_scale_streams(op);
    check_chained(op);
    check_accumulators(op);

    const Window& window = op.window;
    const double padded = ((op.size.h - 1.0) * window.stride_y + window.extent_h()) *
                          ((op.size.w - 1.0) * window.stride_x + window.extent_w()) * op.ifm.extent.c;
    spend_elements(op.ifm.extent.elements());
    for (const double elements : {padded, 1.0 * op.size.elements(), 1.0 * op.ifm2.extent.elements()})
      spend_elements(elements);
    const double steps =
        1.0 * op.size.elements() * window.h * window.w * (op.reduces_depth() ? op.ifm.extent.c : 1);
    spend(op.kind == Kind::kConv ? steps * round_up(op.size.c, 16) / op.size.c : steps * kWorkOfTap);
    if (op.has_weights()) spend(steps / op.size.h / op.size.w * kWorkOfElement);
  }

  void operator()(size_t, const DmaOp& dma) {
    for (const Rows& rows : {rows_of(dma, dma.from), rows_of(dma, dma.to)}) {
      spend_elements(1.0 * rows.rows * (rows.side.indexed && rows.side.plane_stride == 0 ? 1 : rows.planes));
    }
    spend(2.0 * dma.bytes());
  }

  void operator()(size_t, const Wait&) {}

 private:
  static constexpr double kMaxElements = 1 << 26;
  // In multiply-adds of a convolution, which is roughly how long they take here.
  static constexpr int kWorkOfElement = 32, kWorkOfTap = 8;

  void spend_elements(double elements) {
    if (elements > kMaxElements)
      refuse("the simulator takes up to {:.0f} elements in one operand, not {:.0f}", kMaxElements, elements);
    spend(elements * kWorkOfElement);
  }

  void spend(double work) {
    work_ += work;
    if (work_ > max_work_)
      refuse("the stream is more work than the {} multiply-adds that the simulator takes", max_work_);
  }

  static void check_scale_streams(const KernelOp& op) {
    if (!op.has_scale_streams()) return;
    for (int core = 0; core < op.cores; ++core) {
      const int needed = ceil_div(op.size.c - core, op.cores) * kScaleRecordBytes;
      if (op.scales[core].bytes < needed)
        refuse("the scale stream has {} bytes, but the operation needs {}", op.scales[core].bytes, needed);
    }
  }

  void check_chained(const KernelOp& op) {
    if (in_chain_ && op.kind != Kind::kElementwise)
      refuse("only elementwise operations can continue a chain");
    for (const FeatureMap* input : {&op.ifm, &op.ifm2}) {
      if (input->place != Place::kChained) continue;
      const FeatureMap* held = chained_[input->region];
      if (held == nullptr) refuse("chain buffer {} was never written", input->region);
      if (held->extent != input->extent || held->element_bytes != input->element_bytes) {
        refuse("chain buffer {} was written with another size or type", input->region);
      }
    }
    in_chain_ = op.chain_continues;
    if (in_chain_) {
      chained_[op.ofm.region] = &op.ofm;
    } else {
      chained_ = {};
    }
  }

  void check_accumulators(const KernelOp& op) {
    if (!op.uses_accumulators()) return;
    if (op.accumulator_input == isa::AccumulatorInput::kKept &&
        (kept_ == nullptr || kept_->size != op.size)) {
      refuse("no accumulators of this size were kept");
    }
    const bool resumable = !is_pool(op, PoolMode::kAverage) && !is_pool(op, PoolMode::kArgMaxX) &&
                           !is_pool(op, PoolMode::kArgMaxY);
    if (op.accumulator_input != isa::AccumulatorInput::kZero && !resumable)
      refuse("this pooling can only start from zero");
    kept_ = op.ofm.place == Place::kNone ? &op : nullptr;
  }

  int64_t max_work_;
  double work_ = 0;
  bool in_chain_ = false;
  std::array<const FeatureMap*, kChainBuffers> chained_{};
  const KernelOp* kept_ = nullptr;
};

void expect_multiple(std::string_view what, std::string_view part, int64_t value, int multiple) {
  if (value % multiple != 0)
    refuse("{} of {} is {}, which is not a multiple of {}", part, what, value, multiple);
}

void check_alignment(std::string_view what, const FeatureMap& map) {
  const int multiple = map.bricks ? 16 : map.element_bytes;
  for (const Tile& tile : Tiles(map)) {
    expect_multiple(what, "a base address", tile.base, multiple);
    for (const int64_t stride : {map.stride_y, map.stride_x, map.stride_c})
      expect_multiple(what, "a stride", stride, multiple);
  }
}

void check_alignment(std::string_view what, int64_t offset, int64_t bytes) {
  expect_multiple(what, "the address", offset, 16);
  expect_multiple(what, "the length", bytes, 16);
}

class LimitChecker {
 public:
  explicit LimitChecker(const isa::Accelerator& npu) : npu_(npu), u85_(npu.family == isa::Family::kU85) {}

  void operator()(size_t, const KernelOp& op) {
    for (const auto& [what, map] : {std::pair{"the IFM", &op.ifm}, {"IFM2", &op.ifm2}, {"the OFM", &op.ofm}})
      check_alignment(what, *map);
    for (const WeightStream& stream : op.weights)
      check_alignment("the weight stream", stream.range.offset, stream.range.bytes);
    for (const Range& range : op.scales) check_alignment("the scale stream", range.offset, range.bytes);
    check_zero_point("the IFM", op.ifm);
    check_zero_point("IFM2", op.ifm2);
    check_types(op);
    check_window(op);
    check_block(npu_, op);
    if (u85_) check_output_order(op);
    check_chain(op);
    const bool keeps = op.ofm.place == Place::kNone || op.accumulator_input == isa::AccumulatorInput::kKept;
    if (keeps && (op.size.h > op.block.h || op.size.w > op.block.w || op.size.c > op.block.c)) {
      refuse("only the accumulators of a single block can be kept");
    }
  }

  void operator()(size_t, const DmaOp& dma) const {
    if (chain_length_ > 0) refuse("a transfer cannot start within a chain");
    for (const auto& [what, side] : {std::pair{"the source", &dma.from}, {"the destination", &dma.to}}) {
      if (npu_.family == isa::Family::kU55 || side->region == kInternalRegion)
        check_alignment(what, side->offset, dma.row_bytes);
    }
    if (dma.is_indexed()) expect_multiple("the index list", "the address", dma.indices.offset, 4);
  }

  void operator()(size_t, const Wait& wait) const {
    if (chain_length_ > 0 && !wait.for_dma) refuse("a chain cannot wait for kernel operations");
  }

 private:
  void check_zero_point(std::string_view what, const FeatureMap& map) const {
    const int zero = map.zero_point;
    const int least = map.is_signed ? -128 : 0;
    bool legal = zero == 0 || (!u85_ && map.element_bytes <= 2);
    if (map.element_bytes == 1) legal |= zero >= least && zero <= least + 255;
    if (map.element_bytes == 2) legal |= zero == 32768;
    if (!legal)
      refuse("{} has {} bits, and cannot have the zero point {}", what, 8 * map.element_bytes, zero);
  }

  void check_types(const KernelOp& op) const {
    using enum isa::ElementwiseMode;
    const int bytes = op.ifm.element_bytes;
    if (op.kind == Kind::kElementwise) {
      if (op.ifm2.place != Place::kNone && op.ifm2.element_bytes != bytes)
        refuse("the two operands differ in width");
      const bool needs_32_bits = op.elementwise == kClz || (!u85_ && op.elementwise > kClz);
      if (needs_32_bits && bytes != 4) refuse("this operation takes only 32 bits");
    }
    if (op.is_reduce_sum() && bytes == 4 && op.accumulator_bits > 32)
      refuse("a sum of 32-bit channels needs 32-bit accumulators");
    if (!u85_ && op.kind == Kind::kPool && !op.is_reduce_sum() && bytes > 2)
      refuse("pooling takes 8 or 16 bits");
  }

  void check_window(const KernelOp& op) const {
    const Window& window = op.window;
    const int64_t h = window.extent_h(), w = window.extent_w();
    if (window.stride_y > 3 || window.stride_x > 3) refuse("a stride is at most 3");
    const bool divides = is_pool(op, PoolMode::kAverage) && (u85_ || window.padded());
    const bool fits = op.has_weights() ? h <= 64 && h * w <= 4096
                      : divides        ? h <= 8 && w <= 8
                                       : (u85_ || h <= 256) && h * w <= 65536;
    if (!fits) refuse("a kernel of {}x{} is too large for this operation", h, w);
    if (op.kind == Kind::kPool && window.dilation_y * window.dilation_x > 1)
      refuse("pooling cannot be dilated");
    if (window.upscale == isa::Upscale::kNone) return;
    if (window.stride_y * window.stride_x > 1) refuse("upscaling needs a stride of 1");
    if (op.is_reduce_sum() || (is_pool(op, PoolMode::kMax) && window.upscale == isa::Upscale::kZeros)) {
      refuse("this pooling cannot upscale in this way");
    }
  }

  static void check_output_order(const KernelOp& op) {
    const bool transposes = op.transpose != isa::Transpose::kHwc,
               reverses = op.reverse != isa::Reverse::kNone;
    if (!transposes && !reverses) return;
    if (transposes && reverses) refuse("an OFM cannot be both transposed and reversed");
    if (op.chain_continues) refuse("a chained OFM cannot be transposed or reversed");
    if (op.reverse == isa::Reverse::kC && (op.ofm.bricks || op.block.c > 16)) {
      refuse("reversing channels needs NHWC and blocks of at most 16 channels");
    }
    const int depth_axis = stored_axes(op.transpose)[2];
    if (op.ofm.bricks && depth_axis != 2 && (depth_axis == 0 ? op.block.h : op.block.w) % 16 != 0) {
      refuse("the block's side that becomes the depth of NHCWB16 must be a multiple of 16");
    }
  }

  void check_chain(const KernelOp& op) {
    if (chain_length_ == 0) chain_block_ = op.block, chain_inputs_ = 0;
    chain_inputs_ += (op.ifm.place == Place::kMemory ? 1 : 0) + (op.ifm2.place == Place::kMemory ? 1 : 0);
    if (++chain_length_ > 4 || chain_inputs_ > 3)
      refuse("a chain has at most 4 operations and 3 inputs from memory");
    if (op.block != chain_block_) refuse("the operations of a chain must share one block shape");
    if (!op.chain_continues) chain_length_ = 0;
  }

  const isa::Accelerator& npu_;
  bool u85_;
  int chain_length_ = 0, chain_inputs_ = 0;
  Extent chain_block_;
};

}  // namespace

void check_executable(const Program& program, int64_t max_work) {
  for_each_command(program, ExecutableChecker(max_work));
}

void check_limits(const Program& program) { for_each_command(program, LimitChecker(*program.npu)); }

void check_weight_sum(const KernelOp& op, int64_t largest_sum) {
  constexpr int64_t kLimit = 127 * 65536;
  if (largest_sum > kLimit)
    refuse("one channel's absolute weights sum to {}, and the limit is {}", largest_sum, kLimit);
  if (op.ifm.element_bytes == 2 && op.accumulator_bits == 32 && largest_sum > 65535) {
    refuse("with these weights, 16-bit input can overflow 32-bit accumulators");
  }
}

}  // namespace carina::sim
