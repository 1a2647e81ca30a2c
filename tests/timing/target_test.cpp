#include "isa/target.h"

#include <gmock/gmock.h>

#include "support/error.h"
#include "support/file.h"

namespace carina::isa {
namespace {

using testing::HasSubstr;

const Accelerator& u55() { return *find_accelerator("ethos-u55-128"); }

Target board(const std::vector<std::string>& texts, const std::string& mode = "Shared_Sram") {
  std::vector<std::string> paths;
  for (const std::string& text : texts) {
    paths.push_back(testing::TempDir() + "carina_board" + std::to_string(paths.size()) + ".ini");
    write_file(paths.back(), bytes_of(text));
  }
  return make_target(u55(), paths, "Board", mode);
}

std::string complaint(const std::string& text, const std::string& mode = "Shared_Sram") {
  try {
    board({text}, mode);
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kRefused ? error.what() : "";
  }
  return "";
}

TEST(Target, HasVelasDefaults) {
  const Target small = make_target(u55());
  EXPECT_EQ(small.core_clock, 500e6);
  EXPECT_EQ(small.axi[1].name, "OffChipFlash");
  EXPECT_EQ(small.axi[1].clock_scale, 0.125);
  EXPECT_FALSE(small.has_dedicated_sram());
  EXPECT_EQ(small.arena_cache_size, std::nullopt);

  const Target large = make_target(*find_accelerator("ethos-u85-256"), {"Arm/vela.ini"});
  EXPECT_EQ(large.system_config, "Ethos_U85_SYS_DRAM_Mid");
  EXPECT_EQ(large.axi[0].ports, 2);
  EXPECT_TRUE(large.has_dedicated_sram());
  EXPECT_EQ(large.arena_cache_size, 393216);
}

TEST(Target, GivesAbsentKeysTheReferenceSystemsValues) {
  const Target target = board({"[System_Config.Board]\naxi1_port=OffChipFlash\nSram_max_writes=0\n"});
  EXPECT_EQ(target.axi[0].max_reads, 8);
  EXPECT_EQ(target.axi[0].max_writes, 0);
  EXPECT_EQ(target.axi[1].max_reads, 2);
  EXPECT_EQ(target.axi[1].pulse_on, 320);
  EXPECT_EQ(target.axi[1].pulse_off, 80);
  EXPECT_EQ(target.axi[1].clock_scale, 1);
  EXPECT_EQ(target.axi[1].read_latency, 0);
}

TEST(Target, MergesFilesAndInherits) {
  const Target target =
      board({"[System_Config.Board]\ninherit=System_Config.Ethos_U55_Deep_Embedded\ncore_clock=1e6\nSram_"
             "read_latency=7\n",
             "[System_Config.Board]\ncore_clock=400e6\n"
             "[Memory_Mode.Parent]\ninherit=Memory_Mode.Shared_Sram\narena_cache_size=4294967296\n"
             "[Memory_Mode.Child]\ninherit=Memory_Mode.Parent\n"},
            "Child");
  EXPECT_EQ(target.core_clock, 400e6);
  EXPECT_EQ(target.axi[0].read_latency, 7);
  EXPECT_EQ(target.axi[1].clock_scale, 0.0625);
  EXPECT_EQ(target.constants_port, 1);
  EXPECT_EQ(target.arena_cache_size, int64_t{1} << 32);
}

TEST(Target, ReadsFilesAsPeopleSaveThem) {
  for (const std::string& text : std::vector<std::string>{
           "\xEF\xBB\xBF[System_Config.Board]\r\ncore_clock=400e6\r\n",
           "[System_Config.Board]\rcore_clock=400e6",
           "  [system_config.board] ; ours\n  axi0_port = sram  \n\tCORE_CLOCK : 4e8 # Hz\n",
           ";" + std::string(5000, '-') +
               "\n[System_Config.Board]\nDram_read_latency=unused\ncore_clock=400000000\n",
       }) {
    EXPECT_EQ(board({text}).core_clock, 400e6) << text;
  }
}

TEST(Target, NamesWhatIsWrong) {
  const std::string title = "[System_Config.Board]\n";
  EXPECT_THAT(complaint(title + "core_clock=fast"), HasSubstr(".ini:2: core_clock: expected a number"));
  EXPECT_THAT(complaint(title + "Sram_clock_scale=0,5"), HasSubstr("found \"0,5\""));
  EXPECT_THAT(complaint(title + "Sram_clock_scale=0"), HasSubstr("Sram_clock_scale"));
  EXPECT_THAT(complaint(title + "Sram_read_latency=1.5"), HasSubstr("whole number"));
  EXPECT_THAT(complaint(title + "axi1_port=Tape"), HasSubstr("one of Sram, Dram"));
  EXPECT_THAT(complaint(title + "inherit=System_Config.Board"), HasSubstr("circle"));
  EXPECT_THAT(complaint(title + "inherit=Other"), HasSubstr("no section [Other]"));
  EXPECT_THAT(complaint(title + "core_clock"), HasSubstr(".ini:2: expected"));
  EXPECT_THAT(complaint("core_clock=1"), HasSubstr(".ini:1: expected"));
  EXPECT_THAT(complaint("[System_Config.Other]"), HasSubstr("Ethos_U85_SYS_Flash_Low, Other"));
  EXPECT_THAT(complaint(title + "axi1_port=OffChipFlash", "Dedicated_Sram"),
              HasSubstr("arena in OffChipFlash"));
}

}  // namespace
}  // namespace carina::isa
