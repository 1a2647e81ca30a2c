#include "isa/commands.h"

#include <array>
#include <initializer_list>

#include "support/error.h"

namespace carina::isa {
namespace {

enum class Families : uint8_t { kAll, kU55AndU65, kU85 };

// clang-format off
enum class Layout : uint8_t {
  kNothing, kNumber, kSigned, kAddress, kStride, kConv, kPool, kElementwise, kResize, kIfmPrecision,
  kOfmPrecision, kBroadcast, kKernelStride, kAccFormat, kActivation, kScale, kWeightFormat, kResizeOffset,
  kResizeStep, kDmaRegion,
};
// clang-format on

struct Row {
  std::string_view name;
  Code code;
  Families families;
  Layout layout;
};

constexpr Row kRows[] = {
#define X(enumerator, name, code, families, layout) \
  {name, Code::enumerator, Families::families, Layout::layout},
#include "isa/commands.def"
#undef X
};

constexpr std::array<const Row*, kCodeSlots> rows_without(Families others) {
  std::array<const Row*, kCodeSlots> rows{};
  for (const Row& row : kRows) {
    if (row.families != others) rows[slot_of(row.code)] = &row;
  }
  return rows;
}

const Row* find_row(Family family, Code code) {
  static constexpr auto kU55Rows = rows_without(Families::kU85);
  static constexpr auto kU85Rows = rows_without(Families::kU55AndU65);
  const Row* row = (family == Family::kU85 ? kU85Rows : kU55Rows)[slot_of(code)];
  return row != nullptr && row->code == code ? row : nullptr;
}

Code code_of(uint32_t word) { return static_cast<Code>(word & 0xFFFF); }

std::string fields_text(uint64_t value, std::initializer_list<Field> fields) {
  std::string text;
  for (const Field& field : fields) {
    if (field.get(value) != 0)
      text += fmt::format("{}{}={}", text.empty() ? "" : " ", field.name, field.get(value));
  }
  return text.empty() ? "0" : text;
}

std::string value_text(Family family, Layout layout, uint64_t value) {
  using namespace field;
  const bool u85 = family == Family::kU85;
  const auto show = [&](auto... fields) { return fields_text(value, {fields...}); };
  const auto mode = [&](std::string_view name) {
    return name.empty() ? std::to_string(value) : std::string(name);
  };
  switch (layout) {
    case Layout::kNothing: return "";
    case Layout::kNumber: return std::to_string(value);
    case Layout::kSigned: return std::to_string(kParameter.get_signed(value));
    case Layout::kAddress: return fmt::format("{:#x}", value);
    case Layout::kStride: return std::to_string((value >> 32 == 0 ? kWord : kAddress).get_signed(value));
    case Layout::kConv: return value == 0 ? "" : show(kWeightsFromIfm2);
    case Layout::kPool: return mode(name_of(family, static_cast<PoolMode>(kPoolMode.get(value))));
    case Layout::kElementwise:
      return mode(name_of(family, static_cast<ElementwiseMode>(kElementwiseMode.get(value))));
    case Layout::kResize: return mode(name_of(static_cast<ResizeMode>(kResizeMode.get(value))));
    case Layout::kIfmPrecision:
      return u85 ? show(kSigned, kIfmSize, kBricks, kStorage)
                 : show(kSigned, kIfmSize, kBricks, kOperandScaling, kRounding);
    case Layout::kOfmPrecision:
      return u85 ? show(kSigned, kOfmSize, kBricks, kGlobalScale, kReverse, kTranspose, kStorage)
                 : show(kSigned, kOfmSize, kBricks, kGlobalScale, kRounding);
    case Layout::kBroadcast:
      return u85 ? show(kBroadcastH, kBroadcastW, kBroadcastC, kU85Scalar)
                 : show(kBroadcastH, kBroadcastW, kBroadcastC, kIfm2IsOperandA, kScalar);
    case Layout::kKernelStride:
      return show(kStrideXLow, kStrideXHigh, kStrideYLow, kStrideYHigh, kKernelFirst, kDilateX, kDilateY,
                  kSplit4x4);
    case Layout::kAccFormat: return show(kAccumulator, kAccumulatorInput, kNoOutput, kMicroBlock);
    case Layout::kActivation: return u85 ? show(kFunction, kTable, kNoClamp) : show(kFunction, kClipType);
    case Layout::kScale: return show(kMultiplier, kShift, kDoubleRound, kScaleRounding);
    case Layout::kWeightFormat: return show(kFastDecoder, kSparse);
    case Layout::kResizeOffset: return std::to_string(kResizeOffset.get_signed(value));
    case Layout::kResizeStep: return show(kStepWhole, kStepRest, kBlockStepWhole, kBlockStepRest);
    case Layout::kDmaRegion: return show(kRegion, kInternal, kExtraDimensions, kIndexed);
  }
  return "";
}

}  // namespace

std::string_view name_of(Family family, Code code) {
  const Row* row = find_row(family, code);
  return row == nullptr ? "" : row->name;
}

std::string_view name_of(Family family, PoolMode mode) {
  static constexpr std::string_view kNames[] = {"MAX",  "AVERAGE", "REDUCE_SUM", "SUM",
                                                "NONE", "MIN",     "ARGMAX_X",   "ARGMAX_Y"};
  return mode <= (family == Family::kU85 ? PoolMode::kArgMaxY : PoolMode::kReduceSum)
             ? kNames[static_cast<int>(mode)]
             : "";
}

std::string_view name_of(Family family, ElementwiseMode mode) {
  using enum ElementwiseMode;
  static constexpr std::pair<ElementwiseMode, std::string_view> kNames[] = {{kMul, "MUL"},
                                                                            {kAdd, "ADD"},
                                                                            {kSub, "SUB"},
                                                                            {kMin, "MIN"},
                                                                            {kMax, "MAX"},
                                                                            {kLeakyRelu, "LRELU"},
                                                                            {kAbs, "ABS"},
                                                                            {kClz, "CLZ"},
                                                                            {kShiftRight, "SHR"},
                                                                            {kShiftLeft, "SHL"},
                                                                            {kLogicalShiftRight, "LSR"},
                                                                            {kDiv, "DIV"},
                                                                            {kEqual, "EQ"},
                                                                            {kNotEqual, "NE"},
                                                                            {kGreaterEqual, "GE"},
                                                                            {kGreater, "GT"},
                                                                            {kAnd, "AND"},
                                                                            {kOr, "OR"},
                                                                            {kXor, "XOR"},
                                                                            {kNot, "NOT"},
                                                                            {kAndNot, "AND_NOT"}};
  if (family != Family::kU85 && mode > kShiftLeft) return "";
  for (const auto& [known, name] : kNames) {
    if (known == mode) return name;
  }
  return "";
}

std::string_view name_of(ResizeMode mode) {
  static constexpr std::string_view kNames[] = {"BILINEAR", "REPLICATE", "NEAREST"};
  return mode <= ResizeMode::kNearest ? kNames[static_cast<int>(mode)] : "";
}

void append(std::vector<uint32_t>& words, Code code, uint64_t value) {
  const uint64_t parameter = has_second_word(code) ? value >> 32 : value;
  words.push_back(static_cast<uint32_t>(code) | static_cast<uint32_t>(parameter << 16));
  if (has_second_word(code)) words.push_back(static_cast<uint32_t>(value));
}

Instruction read_instruction(Family family, std::span<const uint32_t> words, size_t at) {
  const Code code = code_of(words[at]);
  if (find_row(family, code) == nullptr) refuse("{:#010x} is not a command of this NPU", words[at]);
  const uint64_t parameter = words[at] >> 16;
  if (!has_second_word(code)) return {code, parameter};
  if (at + 1 == words.size()) refuse("the stream ends within {}", name_of(family, code));
  return {code, parameter << 32 | words[at + 1]};
}

std::string to_string(Family family, Instruction instruction) {
  const Row* row = find_row(family, instruction.code);
  CARINA_ASSERT(row != nullptr);
  const std::string value = value_text(family, row->layout, instruction.value);
  return fmt::format("{}{}{}", row->name, value.empty() ? "" : " ", value);
}

std::string disassemble(Family family, std::span<const uint32_t> words) {
  std::string text;
  for (size_t at = 0; at < words.size();) {
    const Code code = code_of(words[at]);
    if (find_row(family, code) == nullptr || (has_second_word(code) && at + 1 == words.size())) {
      text += fmt::format("{:#08x}  (no command) {:#010x}\n", at * 4, words[at]);
      ++at;
      continue;
    }
    const Instruction instruction = read_instruction(family, words, at);
    text += fmt::format("{:#08x}  {}\n", at * 4, to_string(family, instruction));
    at += instruction.words();
  }
  return text;
}

}  // namespace carina::isa
