// Encodes filters for bench/weights.py. The file holds int16s: for each layer whether it is depthwise, its
// count, height, width and depth, and then its weights. Prints the bytes of the weight streams, of all
// streams, the estimate of those, and the CPU seconds.
#include <fmt/core.h>

#include <cstring>
#include <ctime>

#include "codegen/npu/cost.h"
#include "codegen/npu/encode.h"
#include "support/file.h"
#include "support/math.h"

int main(int argc, char** argv) {
  using namespace carina;
  using namespace carina::npu;
  if (argc != 2) return 2;
  const Bytes file = read_file(argv[1]);
  std::vector<int16_t> values(file.size() / 2);
  std::memcpy(values.data(), file.data(), file.size());
  const isa::Accelerator& npu = *isa::find_accelerator("ethos-u55-128");

  int64_t weight_bytes = 0, all_bytes = 0, estimate = 0, ticks = 0;
  for (auto at = values.begin(); at != values.end();) {
    const bool depthwise = at[0] != 0;
    Filters filters{.count = at[1], .height = at[2], .width = at[3], .depth = at[4], .scales = {{}}};
    const int taps = filters.height * filters.width, count = filters.count;
    const bool kernel_first =
        !depthwise && round_up(taps, 4) * round_up(filters.depth, 8) <= taps * round_up(filters.depth, 32);
    filters.weights.assign(at + 5, at + 5 + int64_t{count} * taps * filters.depth);
    at += 5 + std::ssize(filters.weights);
    const Operation operation{.kind = depthwise ? Kind::kDepthwise : Kind::kConv,
                              .inputs = {{}},
                              .window = {{filters.height}, {filters.width}},
                              .filters = std::make_shared<Filters>(filters)};
    const std::clock_t start = std::clock();
    const EncodedFilters encoded = encode_filters(npu, operation, {32, 8, kernel_first}, 0, count);
    ticks += std::clock() - start;
    weight_bytes += encoded.weights[0].bytes;
    all_bytes += std::ssize(encoded.bytes);
    estimate += estimate_filter_bytes(npu, operation);
  }
  fmt::print("{} {} {} {}\n", weight_bytes, all_bytes, estimate, static_cast<double>(ticks) / CLOCKS_PER_SEC);
}
