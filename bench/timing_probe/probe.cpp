// The timing model with its fitted constants laid open, for bench/timing.py. Usage: timing_probe VELA_INI
//
// Each line of input is "PAYLOAD_FILE" SYSTEM MEMORY_MODE, and then any number of CONSTANT VALUE pairs.
// Each line of output has the counters and the constants that were used, as NAME VALUE pairs.
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>

#include "isa/payload.h"
#include "simulator/timing/timing.h"
#include "support/file.h"

namespace {

using namespace carina;
using isa::Calibration;

const std::map<std::string, double Calibration::*> kConstants = {
    {"port_latency", &Calibration::port_latency},     {"word_cycles", &Calibration::word_cycles},
    {"launch_cycles", &Calibration::launch_cycles},   {"job_cycles", &Calibration::job_cycles},
    {"block_cycles", &Calibration::block_cycles},     {"pipeline_cycles", &Calibration::pipeline_cycles},
    {"packing_cycles", &Calibration::packing_cycles}, {"pulse_phase", &Calibration::pulse_phase},
    {"command_buffer", &Calibration::command_buffer}, {"weight_buffer", &Calibration::weight_buffer},
    {"dma_buffer", &Calibration::dma_buffer},
};

struct Job {
  sim::Program program;
  isa::Target target;
};

Job read_job(const std::string& path, const std::string& config, const std::string& system,
             const std::string& mode) {
  const isa::Payload payload = isa::parse_payload(read_file(path));
  return {sim::decode(*payload.npu, payload.words), isa::make_target(*payload.npu, {config}, system, mode)};
}

void print(const sim::Counters& total, const Calibration& calibration) {
  std::cout << "cycles " << total.cycles << " mac_active_cycles " << total.mac_active_cycles
            << " sram_rd_beats " << total.beats.sram_read << " sram_wr_beats " << total.beats.sram_write
            << " ext_rd_beats " << total.beats.ext_read << " ext_wr_beats " << total.beats.ext_write;
  for (const auto& [name, member] : kConstants) std::cout << ' ' << name << ' ' << calibration.*member;
  std::cout << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: timing_probe VELA_INI\n";
    return 2;
  }
  std::map<std::array<std::string, 3>, Job> jobs;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::array<std::string, 3> key;
    words >> std::quoted(key[0]) >> key[1] >> key[2];
    if (!jobs.contains(key)) jobs.emplace(key, read_job(key[0], argv[1], key[1], key[2]));
    const Job& job = jobs.at(key);
    Calibration calibration = isa::calibration_of(job.target.npu->family);
    for (std::string name; words >> name;) words >> calibration.*kConstants.at(name);
    print(sim::time_program(job.program, job.target, calibration).total, calibration);
  }
}
