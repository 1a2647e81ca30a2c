#pragma once

#include <algorithm>
#include <cmath>

#include "codegen/npu/command.h"
#include "isa/performance.h"

namespace carina::npu {

struct Traffic {
  double beats = 0, transactions = 0;

  Traffic operator*(double times) const { return {beats * times, transactions * times}; }
  Traffic& operator+=(const Traffic& other) {
    beats += other.beats;
    transactions += other.transactions;
    return *this;
  }
};

// The average rates of the AXI port to one region.
class PortModel {
 public:
  PortModel(const isa::Target& target, const isa::Performance& performance, Region region)
      : index_(target.port_of_region(static_cast<int>(region))), bus_bytes_(target.npu->bus_bytes) {
    const isa::Port& port = performance.ports[index_];
    burst_bytes_ = port.burst_bytes;
    read_latency_ = port.read_latency;
    write_latency_ = port.write_latency;
    pause_ = port.period - port.pulse_on;
    period_ = port.period;
    // Requests from before a pause are still served during it.
    slowdown_ = port.period / std::min(port.period, port.pulse_on + std::min(read_latency_, pause_) / 2);
    beat_cycles_ = port.period / port.pulse_on / port.lanes;
    capped_beat_cycles_ = port.period / isa::most_beats_per_period(port, bus_bytes_) / port.lanes;
    read_slot_ = slowdown_ / (port.max_reads * port.lanes);
    write_slot_ = slowdown_ / (port.max_writes * port.lanes);
  }

  int index() const { return index_; }
  // With the average wait for a pause to end.
  double read_latency() const { return read_latency_ + pause_ * pause_ / (2 * period_); }
  double write_latency() const { return write_latency_ + pause_ * pause_ / (2 * period_); }

  Traffic stream(double bytes, int most_burst = 256) const {
    return {bytes / bus_bytes_, bytes / std::min(burst_bytes_, most_burst)};
  }

  // One run of bytes, which starts at a multiple of `alignment`, a power of two.
  Traffic run(double bytes, int alignment) const {
    const auto pieces = [&](int size) {
      return alignment >= size ? std::ceil(bytes / size) : 1 + std::max(bytes - alignment, 0.0) / size;
    };
    return {pieces(bus_bytes_), pieces(burst_bytes_)};
  }

  double read_cycles(const Traffic& reads) const {
    return std::max(reads.beats * beat_cycles_,
                    (reads.transactions * read_latency_ + reads.beats) * read_slot_);
  }
  double write_cycles(const Traffic& writes) const {
    return std::max(writes.beats * beat_cycles_,
                    (writes.transactions * write_latency_ + writes.beats) * write_slot_);
  }

  // The least time for a channel that can have only `buffer_bytes` on their way.
  double buffered_cycles(const Traffic& reads, int buffer_bytes) const {
    const double round_trip = read_latency_ + 2 * reads.beats / reads.transactions;
    return reads.beats * bus_bytes_ / buffer_bytes * round_trip * slowdown_;
  }
  double read_cycles(const Traffic& reads, int buffer_bytes) const {
    if (reads.beats == 0) return 0;
    return std::max(
        {read_cycles(reads), reads.beats * capped_beat_cycles_, buffered_cycles(reads, buffer_bytes)});
  }

  double busy_cycles(const Traffic& reads, const Traffic& writes) const {
    return std::max(
        {read_cycles(reads), write_cycles(writes), (reads.beats + writes.beats) * capped_beat_cycles_});
  }

  // How much longer work takes if its buffer covers only `covered` cycles of each pause and the latency after
  // it.
  double stall_factor(double covered) const {
    return period_ / (period_ - std::clamp(pause_ + read_latency_ - covered, 0.0, pause_));
  }

 private:
  int index_, bus_bytes_, burst_bytes_;
  double read_latency_, write_latency_, pause_, period_, slowdown_;
  double beat_cycles_, capped_beat_cycles_, read_slot_, write_slot_;
};

}  // namespace carina::npu
