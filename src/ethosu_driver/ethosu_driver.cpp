#include "ethosu_driver.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <optional>

#include "simulator/simulator.h"
#include "simulator/timing/timing.h"
#include "support/error.h"

namespace {

using namespace carina;

constexpr int kFastRegion = 2;

// Keeps copies, since firmware may load another model to the same address.
struct Model {
  Model(ByteSpan payload, ByteSpan constants)
      : payload(payload.begin(), payload.end()),
        constants(constants.begin(), constants.end()),
        simulator(this->payload, this->constants) {}

  Bytes payload, constants;
  sim::Simulator simulator;
};

struct Job {
  std::shared_ptr<const Model> model;
  std::vector<sim::Region> regions;
  void* user_arg = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<ethosu_driver*> drivers;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

struct ethosu_simulation {
  const isa::Accelerator* only_npu = nullptr;
  std::vector<std::string> config_files;
  std::string system_config, memory_mode, error;
  std::deque<std::shared_ptr<const Model>> models;
  std::optional<Job> job;
  std::shared_ptr<const Model> finished;
};

namespace {

// Turns exceptions into the driver's -1.
template <typename Work>
int guarded(ethosu_driver* drv, Work work) {
  ethosu_simulation* simulation = drv == nullptr ? nullptr : drv->simulation;
  try {
    if (simulation == nullptr) refuse("the driver is not initialised: call ethosu_init first");
    simulation->error.clear();
    work(*simulation);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ethos-u: %s\n", error.what());
    if (simulation != nullptr) simulation->error = error.what();
    return -1;
  }
}

std::shared_ptr<const Model> load(ethosu_simulation& simulation, ByteSpan payload, ByteSpan constants) {
  constexpr size_t kMostModels = 64;
  for (const auto& model : simulation.models) {
    if (text_of(model->payload) == text_of(payload) && text_of(model->constants) == text_of(constants))
      return model;
  }
  if (simulation.models.size() == kMostModels) simulation.models.pop_front();
  return simulation.models.emplace_back(std::make_shared<Model>(payload, constants));
}

// The calls do not say which bytes are inputs, so all count as written.
std::vector<sim::Region> regions_of(const ethosu_driver& driver, const uint64_t* addresses,
                                    const size_t* sizes, int count) {
  if (count < 1 || count > isa::kRegions)
    refuse("there are {} base addresses, and the NPU takes 1 to {}", count, isa::kRegions);
  if (addresses == nullptr || sizes == nullptr)
    refuse("the simulator needs the base addresses and their sizes");
  std::vector<sim::Region> regions;
  for (int i = 0; i < count; ++i) {
    uint64_t address = addresses[i];
    if (i == kFastRegion && driver.fast_memory != 0) {
      if (sizes[i] > driver.fast_memory_size)
        refuse("the model needs {} bytes of fast memory, and there are {}", sizes[i],
               driver.fast_memory_size);
      address = driver.fast_memory;
    }
    if (address % 16 != 0) refuse("base address {} is not a multiple of 16", i);
    regions.push_back({reinterpret_cast<uint8_t*>(address), address == 0 ? 0 : sizes[i], true});
  }
  return regions;
}

const isa::Accelerator& current_npu(const ethosu_simulation* simulation) {
  if (simulation != nullptr && simulation->only_npu != nullptr) return *simulation->only_npu;
  if (simulation != nullptr && simulation->finished) return *simulation->finished->simulator.program().npu;
  return *isa::find_accelerator("ethos-u55-128");
}

}  // namespace

int ethosu_init(ethosu_driver* drv, void*, const void* fast_memory, size_t fast_memory_size, uint32_t,
                uint32_t) {
  if (drv == nullptr) return guarded(drv, [](auto&) {});
  ethosu_deinit(drv);
  *drv = {.fast_memory = reinterpret_cast<uintptr_t>(fast_memory),
          .fast_memory_size = fast_memory_size,
          .simulation = new ethosu_simulation};
  const std::scoped_lock lock(registry().mutex);
  registry().drivers.push_back(drv);
  registry().changed.notify_all();
  return 0;
}

void ethosu_deinit(ethosu_driver* drv) {
  const std::scoped_lock lock(registry().mutex);
  if (std::erase(registry().drivers, drv) == 0) return;
  delete drv->simulation;
  drv->simulation = nullptr;
  registry().changed.notify_all();
}

int ethosu_soft_reset(ethosu_driver* drv) {
  return guarded(drv, [](ethosu_simulation& simulation) { simulation.job.reset(); });
}

int ethosu_request_power(ethosu_driver* drv) {
  return guarded(drv, [&](ethosu_simulation&) { ++drv->power_request_counter; });
}

void ethosu_release_power(ethosu_driver* drv) {
  guarded(drv, [&](ethosu_simulation&) {
    if (drv->power_request_counter == 0) refuse("power is released more often than it was requested");
    --drv->power_request_counter;
  });
}

void ethosu_get_driver_version(ethosu_driver_version* ver) {
  *ver = {ETHOSU_DRIVER_VERSION_MAJOR, ETHOSU_DRIVER_VERSION_MINOR, ETHOSU_DRIVER_VERSION_PATCH};
}

void ethosu_get_hw_info(ethosu_driver* drv, ethosu_hw_info* hw) {
  const isa::Accelerator& npu = current_npu(drv->simulation);
  const uint32_t id = npu.id_word, config = npu.config_word;
  hw->version = {id & 15, id >> 4 & 15, id >> 8 & 15, id >> 12 & 15, id >> 16 & 15, id >> 20 & 255, id >> 28};
  hw->cfg = {config & 15, config >> 4 & 15, 0};
}

ethosu_driver* ethosu_reserve_driver() {
  std::unique_lock lock(registry().mutex);
  for (auto& drivers = registry().drivers; !drivers.empty(); registry().changed.wait(lock)) {
    const auto free = std::ranges::find(drivers, false, &ethosu_driver::reserved);
    if (free == drivers.end()) continue;
    (*free)->reserved = true;
    return *free;
  }
  return nullptr;
}

void ethosu_release_driver(ethosu_driver* drv) {
  if (drv == nullptr) return;
  const std::scoped_lock lock(registry().mutex);
  if (drv->simulation != nullptr) drv->simulation->job.reset();
  drv->reserved = false;
  registry().changed.notify_all();
}

int ethosu_invoke_async(ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                        const uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                        void* user_arg) {
  return guarded(drv, [&](ethosu_simulation& simulation) {
    if (simulation.job) refuse("a job is still running: call ethosu_wait first");
    if (custom_data_ptr == nullptr || custom_data_size < 0) refuse("there is no payload");
    if (reinterpret_cast<uintptr_t>(custom_data_ptr) % 16 != 0)
      refuse("the payload's address is not a multiple of 16");
    std::vector<sim::Region> regions = regions_of(*drv, base_addr, base_addr_size, num_base_addr);
    auto model = load(simulation,
                      {static_cast<const uint8_t*>(custom_data_ptr), static_cast<size_t>(custom_data_size)},
                      {regions[0].data, regions[0].size});
    const isa::Accelerator* npu = model->simulator.program().npu;
    if (simulation.only_npu != nullptr && simulation.only_npu != npu) {
      refuse("the payload was compiled for {}, but this NPU is {}", npu->name, simulation.only_npu->name);
    }
    simulation.job = {std::move(model), std::move(regions), user_arg};
    ethosu_inference_begin(drv, user_arg);
  });
}

int ethosu_wait(ethosu_driver* drv, bool) {
  if (drv == nullptr || drv->simulation == nullptr || !drv->simulation->job) return -2;
  const Job job = std::move(*drv->simulation->job);
  drv->simulation->job.reset();
  const int result = guarded(drv, [&](ethosu_simulation& simulation) {
    job.model->simulator.run(job.regions);
    simulation.finished = job.model;
  });
  ethosu_inference_end(drv, job.user_arg);
  return result;
}

int ethosu_invoke_v3(ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                     const uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                     void* user_arg) {
  if (ethosu_invoke_async(drv, custom_data_ptr, custom_data_size, base_addr, base_addr_size, num_base_addr,
                          user_arg) != 0)
    return -1;
  return ethosu_wait(drv, true);
}

int ethosu_invoke_v2(const void* custom_data_ptr, int custom_data_size, const uint64_t* base_addr,
                     const size_t* base_addr_size, int num_base_addr) {
  ethosu_driver* drv = ethosu_reserve_driver();
  const int result =
      ethosu_invoke(drv, custom_data_ptr, custom_data_size, base_addr, base_addr_size, num_base_addr);
  ethosu_release_driver(drv);
  return result;
}

void ethosu_irq_handler(ethosu_driver*) {}
[[gnu::weak]] void ethosu_inference_begin(ethosu_driver*, void*) {}
[[gnu::weak]] void ethosu_inference_end(ethosu_driver*, void*) {}

int ethosu_sim_set_accelerator(ethosu_driver* drv, const char* name) {
  return guarded(drv, [&](ethosu_simulation& simulation) {
    const isa::Accelerator* npu = isa::find_accelerator(name == nullptr ? "" : name);
    if (npu == nullptr) refuse("there is no accelerator \"{}\"", name == nullptr ? "" : name);
    simulation.only_npu = npu;
  });
}

int ethosu_sim_set_system(ethosu_driver* drv, const char* config_file, const char* system_config,
                          const char* memory_mode) {
  return guarded(drv, [&](ethosu_simulation& simulation) {
    simulation.config_files.clear();
    if (config_file != nullptr) simulation.config_files.emplace_back(config_file);
    simulation.system_config = system_config == nullptr ? "" : system_config;
    simulation.memory_mode = memory_mode == nullptr ? "" : memory_mode;
    isa::make_target(current_npu(&simulation), simulation.config_files, simulation.system_config,
                     simulation.memory_mode);
  });
}

uint64_t ethosu_sim_cycles(ethosu_driver* drv) {
  uint64_t cycles = 0;
  guarded(drv, [&](ethosu_simulation& simulation) {
    if (!simulation.finished) return;
    const sim::Program& program = simulation.finished->simulator.program();
    cycles = time_program(program, isa::make_target(*program.npu, simulation.config_files,
                                                    simulation.system_config, simulation.memory_mode))
                 .total.cycles;
  });
  return cycles;
}

const char* ethosu_sim_last_error(const ethosu_driver* drv) {
  return drv == nullptr || drv->simulation == nullptr ? "" : drv->simulation->error.c_str();
}
