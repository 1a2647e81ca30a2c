#pragma once

#include "support/bytes.h"

// Compresses weights that are already in the order in which the NPU takes them.
namespace carina::npu {

// Appends a stream for the standard decoder. `out` is a multiple of 16 bytes long, before and after.
void append_standard_stream(Bytes& out, std::span<const int16_t> weights);

// The bits per weight of a stream for the U85's fast decoder: 2 or 4 through a table, or 8. 0 if the weights
// span more than 256 values. Zero counts as present, as padding brings it in.
int fast_stream_bits(std::span<const int16_t> weights, bool allow_table);

void append_fast_stream(Bytes& out, std::span<const int16_t> weights, bool allow_table);

}  // namespace carina::npu
