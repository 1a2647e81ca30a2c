#pragma once

#include <span>

#include "simulator/timing/axi.h"
#include "simulator/timing/events.h"
#include "simulator/timing/timing.h"

namespace carina::sim::timing {

// Both AXI ports, and the ways in which engines move data over them. Channels count bytes of buffer.
class Bus {
 public:
  Bus(const isa::Target& target, const isa::Performance& performance);

  int bus_bytes() const { return bus_bytes_; }
  int64_t room(std::span<const Access> accesses) const;
  double read_latency(int region) const {
    return performance_.ports[target_.port_of_region(region)].read_latency;
  }

  // A write starts when all of its data is there, so a buffer for writes holds that and one more delivery.
  int least_write_buffer() const {
    return 2 * (std::max(ports_[0].burst_bytes(), ports_[1].burst_bytes()) + bus_bytes_);
  }

  // Reads up to four accesses side by side into a channel, as fast as it has room.
  Task read(Actor& actor, Channel& channel, isa::Buffer buffer, std::span<const Access> accesses,
            Beats& beats);

  // Reads into a RAM that has room, so only the bytes on their way are limited. `arrivals` tells when.
  Task load(Actor& actor, Progress& arrivals, std::span<const Access> accesses, Beats& beats);

  // Writes what a channel delivers, and raises `done` to the time of the last response.
  Task write(Actor& actor, Channel& channel, Access access, Beats& beats, double& done);

 private:
  const isa::Target& target_;
  const isa::Performance& performance_;
  int bus_bytes_;
  std::array<AxiPort, 2> ports_;
};

// Uses up `amount` of a channel's content at a steady rate, and adds the time it had to wait to `waited`.
Task consume(Actor& actor, Channel& channel, int64_t amount, double cycles, double& waited);

}  // namespace carina::sim::timing
