#include "simulator/timing/kernel.h"

#include "simulator/blocks.h"
#include "simulator/jobs.h"
#include "support/math.h"

namespace carina::sim::timing {
namespace {

isa::Traversal traversal_of(const KernelOp& op) {
  if (op.kind == Kind::kDepthwise) return isa::Traversal::kDepthwise;
  if (!op.reduces_depth()) return isa::Traversal::kPool;
  return op.kernel_first && op.kind == Kind::kConv ? isa::Traversal::kKernelFirst
                                                   : isa::Traversal::kDepthFirst;
}

isa::OutputWork output_work_of(const KernelOp& op) {
  using enum isa::OutputWork;
  if (op.kind == Kind::kResize) return op.resize == isa::ResizeMode::kBilinear ? kBilinear : kNearest;
  if (op.kind != Kind::kElementwise) {
    if (op.accumulator_bits > 32) return kWideScale;
    return op.kind == Kind::kPool && op.pool == isa::PoolMode::kMax ? kMaxPool : kScale;
  }
  switch (op.elementwise) {
    case isa::ElementwiseMode::kMul: return kMul;
    case isa::ElementwiseMode::kDiv: return kDivide;
    case isa::ElementwiseMode::kAdd:
    case isa::ElementwiseMode::kSub:
      return op.operand_scaling == isa::OperandScaling::kBoth16 ? kAdd : kScaledAdd;
    default: return kScale;
  }
}

isa::OutputUse output_use_of(const KernelOp& op) {
  using enum isa::Transpose;
  return {.work = output_work_of(op),
          .elementwise_inputs = op.kind != Kind::kElementwise   ? 0
                                : op.ifm2.place == Place::kNone ? 1
                                                                : 2,
          .input_bytes = op.ifm.element_bytes,
          .output_bytes = op.ofm.element_bytes,
          .table = op.activation.function != Function::kNone,
          .chained = op.ofm.place == Place::kChained,
          .turns_rows = op.transpose == kWhc || op.transpose == kWch || op.transpose == kCwh ||
                        op.reverse == isa::Reverse::kW};
}

Access elementwise_input(const FeatureMap& map, const Box& box) {
  return access_of(map, broadcast_input(box, map.extent));
}

int sub_kernel_taps(int dilation) { return isa::kSubKernel / dilation; }

}  // namespace

Kernel::Kernel(const isa::Accelerator& npu, std::vector<const KernelOp*> links)
    : npu_(&npu), links_(std::move(links)) {
  const KernelOp& op = head();
  use_ = {.traversal = traversal_of(op), .element_bytes = op.ifm.element_bytes, .sparse = op.sparse};
  const isa::MicroBlock named =
      is_u85() ? isa::MicroBlock{op.micro_block.h, op.micro_block.w, op.micro_block.c} : npu.micro_blocks[0];
  micro_ = isa::working_micro_block(
      npu, named, op.kind == Kind::kConv && op.size.h == 1 && op.window.h == 1 && op.size.w % 2 == 0);
  blocks_down_ = ceil_div(op.size.h, op.block.h);
  blocks_across_ = ceil_div(op.size.w, op.block.w);
  blocks_deep_ = ceil_div(op.size.c, op.block.c);
  if (uses_mac_array()) plan_jobs();
  plan_output();
}

void Kernel::plan_jobs() {
  const KernelOp& op = head();
  sub_rows_ = ceil_div(op.window.h, sub_kernel_taps(op.window.dilation_y));
  sub_columns_ = ceil_div(op.window.w, sub_kernel_taps(op.window.dilation_x));
  const int sub_kernels = sub_rows_ * sub_columns_;
  if (is_u85()) sub_rows_ = 1;  // it goes down the sub-kernels while the rows arrive, and loads each row once
  const Extent& ifm = op.ifm.extent;
  const int64_t ifm_block_bytes = int64_t{std::min(op.ifm_block.h, ifm.h)} * std::min(op.ifm_block.w, ifm.w) *
                                  std::min(op.ifm_block.c, round_up(ifm.c, 16)) * op.ifm.element_bytes;
  if (is_u85()) {
    input_shares_ = std::clamp(ifm_block_bytes * (kShares / npu_->input_ram_bytes),
                               kShares / isa::kMostU85InputBlocks, kShares);
  }
  if (op.reduces_depth()) {
    job_depth_ = ifm_depth_step(*npu_, op);
    depth_jobs_ = ceil_div(op.ifm.extent.c, job_depth_);
    kept_ = isa::kept_input_blocks(*npu_, depth_jobs_, sub_kernels, ifm_block_bytes);
  }
  double bytes = 0;
  for (const Access& stream : weights()) bytes += static_cast<double>(stream.run_bytes);
  if (bytes == 0) return;
  const Block first = block(0);
  const Job sample = job(first, 0);
  const Part channels = part(first, 0);
  const double bits = 8 * bytes * weight_fraction(sample, channels) / decoded_weights(sample, channels);
  decode_cycles_per_weight_ =
      isa::decode_cycles_per_weight(*npu_, op.fast_decoder || op.kind == Kind::kMatMul, bits);
}

void Kernel::plan_output() {
  const auto stream = [&](const FeatureMap& map) {
    if (map.place == Place::kMemory && streamed_count_ < streamed_.size())
      streamed_[streamed_count_++] = &map;
  };
  for (const KernelOp* link : links_) {
    output_cycles_per_element_ += isa::output_cycles_per_element(*npu_, output_use_of(*link));
    if (!is_u85()) continue;
    if (link->kind == Kind::kElementwise || link->kind == Kind::kResize) stream(link->ifm);
    if (link->kind != Kind::kMatMul) stream(link->ifm2);
  }
}

int Kernel::blockdep() const {
  return (*std::ranges::min_element(links_, {}, &KernelOp::blockdep))->blockdep;
}

Block Kernel::block(int64_t index) const {
  const KernelOp& op = head();
  Block block{.box = block_box(op, index), .depth_index = static_cast<int>(index % blocks_deep_)};
  if (is_u85() && uses_mac_array()) {
    block.slices = ceil_div(block.box.depth(), std::max(16, micro_.c));
    if (!op.reduces_depth())
      block.strips = std::min(isa::kMostStrips, ceil_div(block.box.height(), micro_.h));
  }
  return block;
}

Part Kernel::part(const Block& block, int index) const {
  if (block.parts() == 1) return {.box = block.box};
  const int slice = index / block.strips, strip = index % block.strips;
  const int depth = std::max(16, micro_.c), rows = ceil_div(block.box.height(), micro_.h);
  Box box = block.box;
  box.c0 += slice * depth;
  box.c1 = std::min(box.c1, box.c0 + depth);
  box.y1 = std::min(box.y1, box.y0 + rows * (strip + 1) / block.strips * micro_.h);
  box.y0 += rows * strip / block.strips * micro_.h;
  return {.box = box, .strip = strip, .first_slice = slice == 0, .last_slice = slice + 1 == block.slices};
}

Job Kernel::job(const Block& block, int index) const {
  const KernelOp& op = head();
  Job job{.taps = {0, op.window.h, 0, op.window.w, block.box.c0, block.box.c1}};
  if (const int sub_kernels = sub_rows_ * sub_columns_; sub_kernels > 1) {
    const int height = is_u85() ? op.window.h : sub_kernel_taps(op.window.dilation_y);
    const int width = sub_kernel_taps(op.window.dilation_x);
    job.taps.y0 = index % sub_rows_ * height;
    job.taps.x0 = index % sub_kernels / sub_rows_ * width;
    job.taps.y1 = std::min(job.taps.y0 + height, op.window.h);
    job.taps.x1 = std::min(job.taps.x0 + width, op.window.w);
    index /= sub_kernels;
  }
  if (!op.reduces_depth()) return job;
  const bool backwards = is_u85() && block.depth_index % 2 == 1;
  job.taps.c0 = (backwards ? depth_jobs_ - 1 - index : index) * job_depth_;
  job.taps.c1 = std::min(job.taps.c0 + job_depth_, op.ifm.extent.c);
  job.loads = block.depth_index == 0 || index >= kept_;
  job.releases = block.depth_index + 1 == blocks_deep_ || index < depth_jobs_ - kept_;
  return job;
}

std::array<Access, 2> Kernel::loads(const Block& block, const Job& job, int strip) const {
  const KernelOp& op = head();
  if (!uses_mac_array()) return {elementwise_input(op.ifm, block.box), elementwise_input(op.ifm2, block.box)};
  Box box = window_input(op, block.box, job.taps);
  if (strip > 0) box.y0 = std::max(box.y0, window_input(op, part(block, strip - 1).box, job.taps).y1);
  if (strip + 1 < block.strips) box.y1 = window_input(op, part(block, strip).box, job.taps).y1;
  return {access_of(op.ifm, box)};
}

int64_t Kernel::accumulator_shares(const Block& block) const {
  if (!is_u85()) return kShares / 2;
  const int64_t bytes = int64_t{round_up(block.box.height(), micro_.h)} *
                        round_up(block.box.width(), micro_.w) * round_up(block.box.depth(), 16) *
                        (head().accumulator_bits > 32 ? 8 : 4);
  return std::min(bytes * (kShares / npu_->accumulator_ram_bytes), kShares) / block.parts();
}

std::array<Access, 4> Kernel::weights() const {
  const KernelOp& op = head();
  std::array<Access, 4> streams;
  if (op.kind == Kind::kMatMul && op.ifm2.place == Place::kMemory) {
    const int64_t bytes = int64_t{op.size.c} * op.ifm.extent.c * op.ifm2.element_bytes;
    streams[0] = access_of(Range{op.ifm2.region, op.ifm2.base[0], bytes});
  }
  for (int i = 0; op.has_weights() && i < streams.size(); ++i) streams[i] = access_of(op.weights[i].range);
  return streams;
}

std::array<Access, 2> Kernel::scales() const {
  return {access_of(head().scales[0]), access_of(head().scales[1])};
}

double Kernel::mac_cycles(const Job& job, const Part& part) const {
  const Box& box = part.box;
  const double micro_blocks = static_cast<double>(ceil_div(box.height(), micro_.h)) *
                              ceil_div(box.width(), micro_.w) * ceil_div(box.depth(), micro_.c);
  return micro_blocks * isa::mac_cycles(*npu_, use_, job.tap_count(), job.taps.depth());
}

double Kernel::weight_fraction(const Job& job, const Part& part) const {
  const KernelOp& op = head();
  const double used =
      static_cast<double>(part.box.depth()) * job.tap_count() * (op.reduces_depth() ? job.taps.depth() : 1);
  return used / (static_cast<double>(op.size.c) * op.window.h * op.window.w *
                 (op.reduces_depth() ? op.ifm.extent.c : 1));
}

double Kernel::decoded_weights(const Job& job, const Part& part) const {
  return static_cast<double>(round_up(part.box.depth(), micro_.c)) *
         isa::padded_weights(*npu_, use_, job.tap_count(), job.taps.depth());
}

double Kernel::output_cycles(const Box& box) const {
  return output_cycles_per_element_ * box.height() * box.width() * isa::output_depth(*npu_, box.depth());
}

std::array<Access, 4> Kernel::streamed_inputs(const Box& box) const {
  const KernelOp& op = head();
  std::array<Access, 4> inputs;
  for (int i = 0; i < streamed_count_; ++i) inputs[i] = elementwise_input(*streamed_[i], box);
  if (op.kind == Kind::kResize) {
    Box input = resize_input(op, box);
    input.y1 =
        std::max(input.y1, input.y0 + 2);  // it reads two rows in every mode, and at an edge one row twice
    inputs[0] = access_of(op.ifm, input);
  }
  return inputs;
}

Access Kernel::output(const Box& box) const {
  const KernelOp& last = *links_.back();
  return access_of(last.ofm, stored_box(last, box));
}

double Kernel::effort() const {
  const KernelOp& op = head();
  const auto bursts = [](const Extent& extent) { return 1.0 * extent.h * extent.w * ceil_div(extent.c, 16); };
  double stream_bytes = 0;
  for (const Access& stream : weights()) stream_bytes += static_cast<double>(stream.run_bytes);
  for (const Access& stream : scales()) stream_bytes += static_cast<double>(stream.run_bytes);
  const double all_jobs = 1.0 * static_cast<double>(blocks()) * depth_jobs_ * sub_rows_ * sub_columns_;
  const double rows_of_sub_kernels = is_u85() ? ceil_div(op.window.extent_h(), isa::kSubKernel) : 1;
  const double per_job =
      4.0 * block(0).parts() + (uses_mac_array() ? rows_of_sub_kernels * bursts(op.ifm_block) / 2 : 0);
  const double resized = op.kind == Kind::kResize
                             ? bursts(op.ifm.extent) + op.size.h * bursts({2, op.ifm.extent.w, op.size.c})
                             : 0;
  const double scattered = links_.back()->transpose == isa::Transpose::kHwc ? 1 : 16;
  return all_jobs * per_job + static_cast<double>(spatial_blocks()) * stream_bytes / 64 + resized +
         bursts(op.size) * (scattered + streamed_count_);
}

}  // namespace carina::sim::timing
