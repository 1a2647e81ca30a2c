#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "isa/performance.h"
#include "simulator/footprint.h"

// The way to memory: how accesses are cut into AXI transactions, and when a port serves them.
namespace carina::sim::timing {

// Runs of consecutive bytes, in up to three nested loops.
struct Access {
  struct Loop {
    int64_t count = 1, stride = 0;
  };
  int region = 0;
  int64_t offset = 0, run_bytes = 0;
  std::array<Loop, 3> loops;  // innermost first
  int64_t pixel_groups = 0;   // of a feature map: the pixels times their groups of up to 16 channels

  // The room that it takes in a buffer, where each run starts a new word.
  int64_t room(int bus_bytes) const {
    return ((run_bytes + bus_bytes - 1) & -bus_bytes) * loops[0].count * loops[1].count * loops[2].count;
  }
};

Access access_of(const Range& range);
Access access_of(const DmaOp& dma, const DmaSide& side);
// Bricks move whole. NHWC moves pixel by pixel, unless the box has all of each pixel's bytes.
Access access_of(const FeatureMap& map, const Box& box);

struct Burst {
  int beats = 0;
  int room = 0;  // these add up to Access::room
};

// The transactions of an access. None crosses a multiple of the burst size.
class Bursts {
 public:
  Bursts() = default;
  Bursts(const Access& access, int burst_bytes, int bus_bytes)
      : access_(access),
        burst_bytes_(burst_bytes),
        bus_shift_(std::countr_zero(static_cast<unsigned>(bus_bytes))),
        padding_(static_cast<int>(-access.run_bytes & (bus_bytes - 1))),
        run_(access.offset),
        at_(access.offset),
        left_(access.room(bus_bytes) > 0 ? access.run_bytes : 0) {}

  bool done() const { return left_ == 0; }

  Burst next() {
    const int64_t bytes = std::min(left_, burst_bytes_ - (at_ & (burst_bytes_ - 1)));
    Burst burst{.beats = static_cast<int>(((at_ + bytes - 1) >> bus_shift_) - (at_ >> bus_shift_) + 1),
                .room = static_cast<int>(bytes)};
    at_ += bytes;
    left_ -= bytes;
    if (left_ == 0) {
      burst.room += padding_;
      start_next_run();
    }
    return burst;
  }

 private:
  void start_next_run() {
    for (int level = 0; level < 3; ++level) {
      const Access::Loop& loop = access_.loops[level];
      if (++index_[level] < loop.count) {
        at_ = run_ += loop.stride;
        left_ = access_.run_bytes;
        return;
      }
      run_ -= loop.stride * (loop.count - 1);
      index_[level] = 0;
    }
  }

  Access access_;
  int64_t burst_bytes_ = 0;
  int bus_shift_ = 0, padding_ = 0;
  int64_t run_ = 0, at_ = 0, left_ = 0;
  std::array<int64_t, 3> index_{};
};

struct Transaction {
  double accepted = 0;  // the address
  double moved = 0;     // the last beat
  double done = 0;      // for a write, the response
};

// The ports to one memory, each behind a timing adapter. Transactions are served in the order of the calls.
class AxiPort {
 public:
  AxiPort(const isa::Port& port, double phase) : port_(port) {
    for (Lane& lane : lanes_) {
      lane.reads.limit = port.max_reads;
      lane.writes.limit = port.max_writes;
      lane.reads.period_start = lane.writes.period_start = -std::fmod(phase, port.period);
    }
  }

  int burst_bytes() const { return port_.burst_bytes; }

  Transaction read(double time, int beats) {
    Lane& lane = next_lane(next_read_);
    Direction& way = lane.reads;
    const double accepted = accept(lane, way, time, beats);
    way.data_free = std::max(accepted + port_.read_latency, way.data_free) + beats;
    way.hold_slot(way.data_free);
    return {accepted, way.data_free, way.data_free};
  }

  Transaction write(double time, int beats) {
    Lane& lane = next_lane(next_write_);
    Direction& way = lane.writes;
    const double accepted = accept(lane, way, time, beats);
    way.data_free = std::max(accepted, way.data_free) + beats;
    way.hold_slot(way.data_free + port_.write_latency);
    return {accepted, way.data_free, way.data_free + port_.write_latency};
  }

 private:
  struct Direction {
    std::array<double, 64> slot_free{};  // a ring of the outstanding transactions
    int limit = 1, slot = 0;
    double address_free = 0, data_free = 0;
    double period_start = 0;
    uint64_t period = 0;

    void hold_slot(double until) {
      slot_free[slot] = until;
      slot = slot + 1 == limit ? 0 : slot + 1;
    }
  };
  struct Budget {
    uint64_t period = 0;
    double beats = 0;
  };
  struct Lane {
    Direction reads, writes;
    std::array<Budget, 16> budgets;  // of the latest periods; reads and writes share them

    Budget& budget(const Direction& way) { return budgets[way.period % budgets.size()]; }
  };

  Lane& next_lane(int& turn) {
    turn = turn + 1 == port_.lanes ? 0 : turn + 1;
    return lanes_[turn];
  }

  double accept(Lane& lane, Direction& way, double time, int beats) const {
    time = std::max(time, std::max(way.address_free, way.slot_free[way.slot]));
    if (time >= way.period_start + port_.pulse_on || lane.budget(way).beats >= port_.beats_per_period)
        [[unlikely]] {
      time = next_opening(lane, way, time);
    }
    lane.budget(way).beats += beats;
    way.address_free = time + 1;
    return time;
  }

  double next_opening(Lane& lane, Direction& way, double time) const;

  isa::Port port_;
  std::array<Lane, 4> lanes_;
  int next_read_ = 0, next_write_ = 0;
};

}  // namespace carina::sim::timing
