#pragma once

#include <algorithm>
#include <array>
#include <coroutine>
#include <cstdint>
#include <exception>
#include <limits>
#include <utility>
#include <vector>

// A small discrete-event core. Each engine is a coroutine with a clock of its own. It runs ahead until it
// needs something that another has not yet done, or a shared port, which it gets in the order of time.
namespace carina::sim::timing {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// A coroutine. It starts when it is called, and another can await its end.
class [[nodiscard]] Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language names it
    std::coroutine_handle<> caller = std::noop_coroutine();

    struct ReturnToCaller : std::suspend_always {
      static auto await_suspend(std::coroutine_handle<promise_type> task) noexcept {
        return task.promise().caller;
      }
    };
    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    static std::suspend_never initial_suspend() { return {}; }
    static ReturnToCaller final_suspend() noexcept { return {}; }
    static void return_void() {}
    [[noreturn]] static void unhandled_exception() { std::terminate(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool done() const { return handle_.done(); }
  bool await_ready() const { return done(); }
  void await_suspend(std::coroutine_handle<> caller) const { handle_.promise().caller = caller; }
  static void await_resume() {}

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

class Scheduler {
 public:
  static constexpr int kMostActors = 12;

  Scheduler() { due_.fill(kNever); }

  int add_actor() { return actors_++; }
  bool is_first(double time) const { return time <= horizon_; }
  void park(int actor, std::coroutine_handle<> handle) { handles_[actor] = handle; }
  void wake(int actor, double time) {
    due_[actor] = time;
    horizon_ = std::min(horizon_, time);
  }

  // Until every actor has ended or waits.
  void run() {
    for (;;) {
      int next = 0;
      double first = kNever, second = kNever;
      for (int actor = 0; actor < kMostActors; ++actor) {
        const double due = due_[actor];
        second = std::min(second, std::max(first, due));
        next = due < first ? actor : next;
        first = std::min(first, due);
      }
      if (first == kNever) return;
      due_[next] = kNever;
      horizon_ = second;
      handles_[next].resume();
    }
  }

 private:
  std::array<double, kMostActors> due_{};
  std::array<std::coroutine_handle<>, kMostActors> handles_;
  double horizon_ = -1;  // when the next other actor is due; before run(), nobody is first
  int actors_ = 0;
};

struct Actor {
  explicit Actor(Scheduler& owner) : scheduler(owner), id(owner.add_actor()) {}

  // Awaits the moment when no other actor has anything to do before `now`.
  auto turn() {
    struct Turn {
      Actor& actor;
      bool await_ready() const { return actor.scheduler.is_first(actor.now); }
      void await_suspend(std::coroutine_handle<> handle) const {
        actor.scheduler.park(actor.id, handle);
        actor.scheduler.wake(actor.id, actor.now);
      }
      static void await_resume() {}
    };
    return Turn{*this};
  }

  // Returns how long it had to wait.
  double advance_to(double time) {
    const double waited = std::max(time - now, 0.0);
    now += waited;
    return waited;
  }

  Scheduler& scheduler;
  int id;
  double now = 0;
};

// A count that grows with time: bytes delivered, blocks written. One actor reads it, with growing demands.
class Progress {
 public:
  struct Step {
    int64_t total = 0;
    double time = 0;
  };

  void add(int64_t amount, double time) {
    last_ = {last_.total + amount, std::max(last_.time, time)};
    if (end_ - begin_ == steps_.size()) grow();
    steps_[end_++ & mask_] = last_;
    if (waiting_ != nullptr && last_.total >= wanted_) {
      waiting_->scheduler.wake(waiting_->id, std::max(waiting_->now, last_.time));
      waiting_ = nullptr;
    }
  }

  const Step& last() const { return last_; }

  // The first step that brought the count to `total`, which it must have reached.
  Step find(int64_t total) {
    if (total <= passed_.total) return passed_;
    while (steps_[begin_ & mask_].total < total) passed_ = steps_[begin_++ & mask_];
    return steps_[begin_ & mask_];
  }

  // Awaits the first step that brings the count to `total`. The reader's clock stays as it is.
  auto step(Actor& reader, int64_t total) { return Awaited{*this, reader, total}; }

  // Likewise, but moves the reader's clock on to that step, and gives the time it waited.
  auto reach(Actor& reader, int64_t total) {
    struct Reached : Awaited {
      // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the language fixes the name
      double await_resume() const { return reader.advance_to(Awaited::await_resume().time); }
    };
    return Reached{{*this, reader, total}};
  }

 private:
  struct Awaited {
    Progress& progress;
    Actor& reader;
    int64_t total;

    bool await_ready() const { return progress.last_.total >= total; }
    void await_suspend(std::coroutine_handle<> handle) const {
      reader.scheduler.park(reader.id, handle);
      progress.waiting_ = &reader;
      progress.wanted_ = total;
    }
    Step await_resume() const { return progress.find(total); }
  };

  void grow() {
    std::vector<Step> larger(2 * steps_.size());
    for (size_t i = begin_; i < end_; ++i) larger[i & (larger.size() - 1)] = steps_[i & mask_];
    steps_ = std::move(larger);
    mask_ = steps_.size() - 1;
  }

  std::vector<Step> steps_ = std::vector<Step>(64);  // a ring
  size_t begin_ = 0, end_ = 0, mask_ = 63;
  Step last_, passed_;
  Actor* waiting_ = nullptr;
  int64_t wanted_ = 0;
};

// A buffer between two engines: one claims room and fills it, the other takes the content and frees the room.
struct Channel {
  Progress filled, freed;
  int64_t claimed = 0, taken = 0;

  // Awaits room for `amount` more. An empty buffer takes any amount.
  auto claim(Actor& producer, int64_t amount, int64_t capacity) {
    claimed += amount;
    return freed.reach(producer, claimed - std::max(capacity, amount));
  }

  // Awaits the next delivery; `take` then gives how much of it, up to `most`, is now the consumer's.
  auto next(Actor& consumer) { return filled.step(consumer, taken + 1); }
  int64_t take(const Progress::Step& delivery, int64_t most) {
    const int64_t amount = std::min(most, delivery.total - taken);
    taken += amount;
    return amount;
  }
};

}  // namespace carina::sim::timing
