#include "simulator/timing/bus.h"

namespace carina::sim::timing {

Bus::Bus(const isa::Target& target, const isa::Performance& performance)
    : target_(target),
      performance_(performance),
      bus_bytes_(target.npu->bus_bytes),
      ports_{AxiPort(performance.ports[0], performance.calibration.pulse_phase),
             AxiPort(performance.ports[1], performance.calibration.pulse_phase)} {}

int64_t Bus::room(std::span<const Access> accesses) const {
  int64_t total = 0;
  for (const Access& access : accesses) total += access.room(bus_bytes_);
  return total;
}

Task Bus::read(Actor& actor, Channel& channel, isa::Buffer buffer, std::span<const Access> accesses,
               Beats& beats) {
  std::array<Bursts, 4> streams;
  std::array<int, 4> ports{};
  int open = 0;
  for (const Access& access : accesses) {
    if (access.room(bus_bytes_) == 0) continue;
    ports[open] = target_.port_of_region(access.region);
    streams[open] =
        Bursts(access, std::min(buffer.burst_bytes, ports_[ports[open]].burst_bytes()), bus_bytes_);
    ++open;
  }
  for (int i = 0; open > 0; i = i + 1 < open ? i + 1 : 0) {
    const Burst burst = streams[i].next();
    co_await channel.claim(actor, burst.room, buffer.bytes);
    co_await actor.turn();
    const Transaction transaction = ports_[ports[i]].read(actor.now, burst.beats);
    actor.now = transaction.accepted + 1;
    channel.filled.add(burst.room, transaction.done);
    (ports[i] == 0 ? beats.sram_read : beats.ext_read) += burst.beats;
    if (streams[i].done() && i != --open) streams[i] = streams[open], ports[i] = ports[open];
  }
}

Task Bus::load(Actor& actor, Progress& arrivals, std::span<const Access> accesses, Beats& beats) {
  const int capacity = performance_.buffers.input.bytes;
  for (const Access& access : accesses) {
    const int port = target_.port_of_region(access.region);
    for (Bursts bursts(access, ports_[port].burst_bytes(), bus_bytes_); !bursts.done();) {
      const Burst burst = bursts.next();
      actor.advance_to(arrivals.find(arrivals.last().total - std::max(capacity - burst.room, 0)).time);
      co_await actor.turn();
      const Transaction transaction = ports_[port].read(actor.now, burst.beats);
      actor.now = transaction.accepted + 1;
      arrivals.add(burst.room, transaction.done);
      (port == 0 ? beats.sram_read : beats.ext_read) += burst.beats;
    }
  }
}

Task Bus::write(Actor& actor, Channel& channel, Access access, Beats& beats, double& done) {
  const int port = target_.port_of_region(access.region);
  for (Bursts bursts(access, ports_[port].burst_bytes(), bus_bytes_); !bursts.done();) {
    const Burst burst = bursts.next();
    channel.taken += burst.room;
    co_await channel.filled.reach(actor, channel.taken);
    co_await actor.turn();
    const Transaction transaction = ports_[port].write(actor.now, burst.beats);
    actor.now = transaction.accepted + 1;
    channel.freed.add(burst.room, transaction.moved);
    done = std::max(done, transaction.done);
    (port == 0 ? beats.sram_write : beats.ext_write) += burst.beats;
  }
}

Task consume(Actor& actor, Channel& channel, int64_t amount, double cycles, double& waited) {
  const double cycles_each = amount > 0 ? cycles / static_cast<double>(amount) : 0;
  if (amount == 0) actor.now += cycles;
  while (amount > 0) {
    const Progress::Step delivery = co_await channel.next(actor);
    const int64_t taken = channel.take(delivery, amount);
    waited += actor.advance_to(delivery.time);
    actor.now += cycles_each * static_cast<double>(taken);
    channel.freed.add(taken, actor.now);
    amount -= taken;
  }
}

}  // namespace carina::sim::timing
