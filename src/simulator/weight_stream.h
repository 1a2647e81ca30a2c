#pragma once

#include "simulator/program.h"
#include "support/bytes.h"

// The NPU's weight decoders.
namespace carina::sim {

struct DecodedWeights {
  std::vector<int16_t> values;
  int64_t coded = 0, slices = 0;  // as in WeightStream
};

// Both refuse a damaged stream, and one that does not hold exactly `count` weights.
DecodedWeights decode_weights(ByteSpan stream, int64_t count);
DecodedWeights decode_fast_weights(ByteSpan stream, int64_t count);

}  // namespace carina::sim
