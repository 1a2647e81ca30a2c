#include <gmock/gmock.h>

#include "isa/payload.h"
#include "tests/simulator/stream.h"

namespace carina::sim::test {
namespace {

using testing::HasSubstr;

TEST(Payload, RoundTripsForEveryNpu) {
  const std::vector<uint32_t> words(70000, 7);
  for (const isa::Accelerator& npu : isa::accelerators()) {
    const isa::Payload parsed = isa::parse_payload(isa::wrap_payload(npu, words));
    EXPECT_EQ(parsed.npu, &npu);
    EXPECT_TRUE(parsed.words == words);
  }
}

TEST(Payload, NamesItsFaults) {
  const Bytes good = Stream("ethos-u55-128").payload();
  const auto fault = [&](size_t size, size_t at, uint8_t value) {
    Bytes bytes(good.begin(), good.begin() + size);
    bytes[at] = value;
    return message_of([&] { isa::parse_payload(bytes); });
  };
  EXPECT_THAT(fault(36, 0, 'X'), HasSubstr("COP1"));
  EXPECT_THAT(fault(36, 8, 3), HasSubstr("unknown NPU"));
  EXPECT_THAT(fault(36, 15, 0x20), HasSubstr("architecture version"));
  EXPECT_THAT(fault(36, 16, 9), HasSubstr("unknown action 9"));
  EXPECT_THAT(fault(32, 0, 'C'), HasSubstr("cut short by 4 bytes"));
  EXPECT_THAT(fault(28, 0, 'C'), HasSubstr("no command stream"));
}

TEST(Disassembler, ShowsOffsetsFieldsAndFamilies) {
  const std::vector<uint32_t> words = {0x00410105, 0x00FF4005, 0xFFFFFFF0, 0x001F4025,
                                       5,          0x00010006, 0x3FF,      0x4000};
  EXPECT_EQ(isa::disassemble(isa::Family::kU65, words),
            "0x000000  IFM_PRECISION signed=1 nhcwb16=1\n"
            "0x000004  IFM_STRIDE_Y -16\n"
            "0x00000c  OPA_SCALE multiplier=5 shift=31\n"
            "0x000014  ELEMENTWISE ADD\n"
            "0x000018  (no command) 0x000003ff\n"
            "0x00001c  (no command) 0x00004000\n");
  EXPECT_THAT(isa::disassemble(isa::Family::kU85, words), HasSubstr("IFM_SCALE multiplier=5"));
}

TEST(Decoder, NeedsKnownCommandsAndStop) {
  const auto fault = [](const std::vector<uint32_t>& words) {
    return message_of([&] { decode(*isa::find_accelerator("ethos-u55-32"), words); });
  };
  EXPECT_THAT(fault({0x10F}), HasSubstr("without STOP"));
  EXPECT_THAT(fault({0x10F, 7, 0}), HasSubstr("command at 0x000004"));
  EXPECT_THAT(fault({0x4000}), HasSubstr("ends within IFM_BASE0"));
}

}  // namespace
}  // namespace carina::sim::test
