#include "simulator/blocks.h"

#include <algorithm>
#include <bit>

#include "isa/performance.h"
#include "support/math.h"

namespace carina::sim {
namespace {

using isa::kSubKernel;
constexpr int kFirstInputBank = 2, kTableBanks = isa::kTableBytes / isa::kBankBytes;

bool is_u85(const isa::Accelerator& npu) { return npu.family == isa::Family::kU85; }

// The U85 hands out its input RAM in units of a fixed size, whose shape depends on the depth of the block.
Extent u85_input_unit(const isa::Accelerator& npu, const KernelOp& op, int depth) {
  const int depth_bytes = depth * op.ifm.element_bytes;
  const int words = depth_bytes > 32 ? 4 : depth_bytes > 16 ? 2 : 1;  // of 16 bytes
  const int unit_words = npu.macs <= 128 ? 2 : npu.macs <= 512 ? 4 : npu.macs / 128;
  const int pixels = std::max(1, unit_words / words);
  const int width = std::min(pixels, op.micro_block.h == 1 && op.micro_block.w == 4 ? 4
                                     : pixels >= 8                                  ? 4
                                                                                    : 2);
  return {pixels / width, width, std::min(words, unit_words) * 16 / op.ifm.element_bytes};
}

[[noreturn]] void too_large(const KernelOp& op, std::string_view buffer, int64_t need, int64_t have,
                            std::string_view unit) {
  refuse("the block of {}x{}x{} is too large: it needs {} {} for {}, and has {}", op.block.h, op.block.w,
         op.block.c, need, unit, buffer, have);
}

int64_t double_buffered_banks(int64_t bytes, int granule) {
  return round_up(2 * ceil_div(bytes, isa::kBankBytes), granule);
}

void check_shram(const isa::Accelerator& npu, const KernelOp& op) {
  const auto expect = [&](std::string_view buffer, int64_t banks, int first, int end) {
    if (first + banks > end) too_large(op, buffer, banks, end - first, "banks");
  };
  const bool tables_reserved = npu.shram_banks > 16 || op.activation.table.bytes > 0;
  const int end = npu.shram_banks - (tables_reserved ? kTableBanks : 0);
  if (op.ifm_end_bank > op.accumulator_start_bank || op.accumulator_start_bank > end) {
    refuse(
        "the input buffer (to bank {}), the accumulators (from bank {}) and the tables (from bank {}) "
        "overlap",
        op.ifm_end_bank, op.accumulator_start_bank, end);
  }
  const int element = op.ifm.element_bytes;
  const int64_t ifm_banks =
      double_buffered_banks(int64_t{op.ifm_block.h} * op.ifm_block.w * round_up(op.ifm_block.c * element, 8),
                            npu.ifm_granules[std::countr_zero(static_cast<unsigned>(element))]);
  // Vela gives one narrow element no banks, even if it comes from memory.
  const bool two_inputs = op.ifm2.place == Place::kMemory && (op.ifm2.extent != Extent{} || element > 2);
  expect("the IFM", ifm_banks, kFirstInputBank, two_inputs ? op.ifm2_start_bank : op.ifm_end_bank);
  if (two_inputs) expect("IFM2", ifm_banks, op.ifm2_start_bank, op.ifm_end_bank);
  if (!op.uses_accumulators()) return;

  const bool one_row = op.size.h == 1 && op.window.h == 1 && op.micro_block.h == 2;
  const int64_t bytes =
      int64_t{one_row ? 1 : op.block.h} * op.block.w * round_up(op.block.c, 8) * op.accumulator_bits / 8;
  expect("the accumulators",
         double_buffered_banks(bytes, npu.accumulator_granules[op.accumulator_bits > 32 ? 1 : 0]),
         op.accumulator_start_bank, end);
}

// Whether the U85's MAC array can do this operation in this micro-block.
bool suits_micro_block(const isa::Accelerator& npu, const KernelOp& op) {
  if (op.kind == Kind::kElementwise || npu.macs == 512 || op.ifm.place == Place::kNone) return true;
  const bool multiplies = op.kind == Kind::kConv || op.kind == Kind::kMatMul;
  const bool depth_16 = op.micro_block.c == 16;
  if (npu.macs > 512) return depth_16 ? op.kind != Kind::kMatMul : multiplies;
  if (op.kind == Kind::kResize) return true;
  const bool bytes = op.ifm.element_bytes == 1;
  if (!depth_16) return op.reduces_depth() || !bytes;
  if (op.kind == Kind::kConv) return !bytes && !op.kernel_first && op.window.h * op.window.w == 1;
  return !op.reduces_depth() && bytes;
}

void check_u85_rams(const isa::Accelerator& npu, const KernelOp& op) {
  if (!suits_micro_block(npu, op)) {
    refuse("this operation cannot use micro-blocks of {}x{}x{}", op.micro_block.h, op.micro_block.w,
           op.micro_block.c);
  }
  if (op.kind == Kind::kResize && (op.block.h != 1 || op.block.c > 16)) {
    refuse("a resize works in blocks of one row and at most 16 channels");
  }
  if (!op.uses_accumulators()) return;
  const int64_t accumulators =
      int64_t{op.block.h} * op.block.w * round_up(op.block.c, 16) * (op.accumulator_bits > 32 ? 8 : 4);
  if (accumulators > npu.accumulator_ram_bytes)
    too_large(op, "the accumulators", accumulators, npu.accumulator_ram_bytes, "bytes");
  if (op.ifm.place == Place::kNone) return;
  // What lies beyond a small IFM takes no room.
  const Extent unit = u85_input_unit(npu, op, op.ifm_block.c);
  const Extent whole{round_up(op.ifm.extent.h, unit.h), round_up(op.ifm.extent.w, unit.w),
                     round_up(op.ifm.extent.c, unit.c)};
  const int64_t pixels = int64_t{op.ifm_block.h} * op.ifm_block.w;
  const int64_t input =
      std::min(pixels * std::min(round_up(op.ifm_block.c, unit.c), whole.c), whole.elements()) *
      op.ifm.element_bytes;
  if (input > npu.input_ram_bytes) too_large(op, "the IFM", input, npu.input_ram_bytes, "bytes");
}

}  // namespace

int ifm_depth_step(const isa::Accelerator& npu, const KernelOp& op) {
  const int element = op.ifm.element_bytes;
  if (op.kernel_first) return 16;
  if (!is_u85(npu)) return element == 1 ? 32 : element == 2 ? 16 : 8;
  if (element == 4 || (npu.macs <= 256 && op.micro_block.c == 16 && !op.sparse)) return 32;
  return op.sparse && element == 1 ? 128 : 64;
}

Extent ifm_block_of(const isa::Accelerator& npu, const KernelOp& op) {
  if (!op.uses_accumulators()) return op.block;
  const int element = op.ifm.element_bytes;
  int depth = op.block.c;
  if (op.reduces_depth() && is_u85(npu)) {
    depth = ifm_depth_step(npu, op);
  } else if (op.reduces_depth()) {
    depth = round_up(std::min(op.ifm.extent.c, element == 4 ? 32 : ifm_depth_step(npu, op)),
                     element == 2 ? 4 : 8);
  }
  const Window& window = op.window;
  const Extent unit = is_u85(npu) ? u85_input_unit(npu, op, depth) : op.micro_block;
  const auto side = [&](int outputs, int stride, int kernel, int multiple) {
    const int straddle = window.upscale == isa::Upscale::kNearest ? 1 : 0;
    return round_up(
        ceil_div((outputs - 1) * stride + std::min(kernel, kSubKernel) + straddle, window.upscaling()),
        multiple);
  };
  return {side(op.block.h, window.stride_y, window.extent_h(), unit.h),
          side(op.block.w, window.stride_x, window.extent_w(), unit.w), depth};
}

void check_block(const isa::Accelerator& npu, const KernelOp& op) {
  const Extent micro = op.micro_block;
  const int depth_multiple = is_u85(npu) ? std::min(micro.c, 16) : micro.c;
  if (op.kind != Kind::kResize &&
      (op.block.h % micro.h != 0 || op.block.w % micro.w != 0 || op.block.c % depth_multiple != 0)) {
    refuse("the block of {}x{}x{} is not made of micro-blocks of {}x{}x{}", op.block.h, op.block.w,
           op.block.c, micro.h, micro.w, micro.c);
  }
  if (op.block.c % 16 != 0 && op.block.c < op.size.c) {
    refuse("a block of {} channels neither covers the OFM's {} nor is a multiple of 16", op.block.c,
           op.size.c);
  }
  is_u85(npu) ? check_u85_rams(npu, op) : check_shram(npu, op);
}

}  // namespace carina::sim
