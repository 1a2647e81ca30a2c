/* The calls of Arm's Ethos-U core driver, carried out by Carina's simulator, so that firmware and its tests
 * link and run on a PC. The simulated NPU is whichever one a payload was compiled for. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ETHOSU_DRIVER_VERSION_MAJOR 1
#define ETHOSU_DRIVER_VERSION_MINOR 0
#define ETHOSU_DRIVER_VERSION_PATCH 0

/* One NPU. The caller provides the memory, and ethosu_init fills it in. */
struct ethosu_driver {
  uint64_t fast_memory;
  size_t fast_memory_size;
  uint32_t power_request_counter;
  bool reserved;
  struct ethosu_simulation* simulation;
};

struct ethosu_driver_version {
  uint8_t major, minor, patch;
};

struct ethosu_id {
  uint32_t version_status, version_minor, version_major, product_major;
  uint32_t arch_patch_rev, arch_minor_rev, arch_major_rev;
};

struct ethosu_config {
  uint32_t macs_per_cc; /* log2 */
  uint32_t cmd_stream_version, custom_dma;
};

struct ethosu_hw_info {
  struct ethosu_id version;
  struct ethosu_config cfg;
};

/* Calls that return int give 0 for success and -1 for failure, whose cause goes to standard error. */

/* `fast_memory`, unless NULL, takes the place of region 2. The address and the two modes are not used. */
int ethosu_init(struct ethosu_driver* drv, void* base_address, const void* fast_memory,
                size_t fast_memory_size, uint32_t secure_enable, uint32_t privilege_enable);
void ethosu_deinit(struct ethosu_driver* drv);
int ethosu_soft_reset(struct ethosu_driver* drv);
int ethosu_request_power(struct ethosu_driver* drv);
void ethosu_release_power(struct ethosu_driver* drv);
void ethosu_get_driver_version(struct ethosu_driver_version* ver);
void ethosu_get_hw_info(struct ethosu_driver* drv, struct ethosu_hw_info* hw);

/* Waits for an initialised driver that nobody holds. NULL if none was initialised. */
struct ethosu_driver* ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver* drv);

/* Runs a driver payload. The payload and each base address must be multiples of 16. */
int ethosu_invoke_v3(struct ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                     const uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                     void* user_arg);
#define ethosu_invoke(drv, data, data_size, base_addr, base_addr_size, num_base_addr) \
  ethosu_invoke_v3(drv, data, data_size, base_addr, base_addr_size, num_base_addr, 0)

/* The same on a driver that it reserves and releases. */
int ethosu_invoke_v2(const void* custom_data_ptr, int custom_data_size, const uint64_t* base_addr,
                     const size_t* base_addr_size, int num_base_addr);

/* Starts a job, which ethosu_wait must finish. Outputs are not written before then. */
int ethosu_invoke_async(struct ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                        const uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                        void* user_arg);
/* -2 if no job was started. */
int ethosu_wait(struct ethosu_driver* drv, bool block);
void ethosu_irq_handler(struct ethosu_driver* drv);

/* Called around each job. They do nothing unless the application defines its own. */
void ethosu_inference_begin(struct ethosu_driver* drv, void* user_arg);
void ethosu_inference_end(struct ethosu_driver* drv, void* user_arg);

/* Only in the simulator. */

/* Makes the driver one NPU, such as "ethos-u55-128": payloads for another then fail, as on a board. */
int ethosu_sim_set_accelerator(struct ethosu_driver* drv, const char* name);
/* The memories that jobs are timed with, as for carina run. Each may be NULL for the default. */
int ethosu_sim_set_system(struct ethosu_driver* drv, const char* config_file, const char* system_config,
                          const char* memory_mode);
/* The NPU cycles of the last job that succeeded, or 0. */
uint64_t ethosu_sim_cycles(struct ethosu_driver* drv);
/* Why the driver's last call failed, or "". */
const char* ethosu_sim_last_error(const struct ethosu_driver* drv);

#ifdef __cplusplus
}
#endif

#endif
