#pragma once

#include <memory>

#include "simulator/program.h"
#include "support/bytes.h"

namespace carina::sim {

// The memory behind one of the NPU's base pointers.
struct Region {
  uint8_t* data = nullptr;
  size_t size = 0;
  // Its bytes hold values when the stream starts. Reading other bytes before they are written is an error.
  bool initialised = false;
};

struct Options {
  // Without the checks, only what cannot be executed at all is refused.
  bool check = true;
  // A stream that is more work than so many multiply-adds is refused. MobileNetV2 is about 2^30.
  int64_t max_work = int64_t{1} << 39;
};

// One command stream, ready to run. Commands and weights are decoded once, and any number of threads may
// call `run` at once. Each fault is an Error that gives the command's byte offset in the stream.
class Simulator {
 public:
  // `payload` is the driver's. `constants` is region 0, and must neither change nor go while this lives.
  Simulator(ByteSpan payload, ByteSpan constants, Options options = {});
  Simulator(Simulator&&) noexcept;
  Simulator& operator=(Simulator&&) noexcept;
  ~Simulator();

  const Program& program() const;

  // regions[i] is base pointer i, but regions[0] is ignored. They may overlap, as an "ethos-u" operator's
  // inputs do: pass the scratch buffers as not initialised and the input tensors, which lie within them, as
  // initialised. Entries past the eighth only say what is initialised.
  // Vela leaves data in the scratch buffers for a model's later operators, so for those they are initialised.
  // The checks run the first time that a layout of the regions is seen.
  void run(std::span<const Region> regions) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace carina::sim
