#include "codegen/npu/schedule/buffer_shapes.h"

#include <algorithm>

#include "codegen/npu/schedule/network.h"

namespace carina::npu {

LayerGraph with_useful_rows(LayerGraph graph) {
  constexpr size_t kMostShapesTried = 8;
  std::vector<std::vector<View>> views(graph.buffers.size());
  for (const Layer& layer : graph.layers) {
    if (layer.host) continue;
    views[layer.output.buffer].push_back(layer.output);
    for (const View& input : layer.inputs) {
      if (input.buffer != kNoBuffer) views[input.buffer].push_back(input);
    }
  }
  for (BufferId id = 0; id < graph.buffers.size(); ++id) {
    Buffer& buffer = graph.buffers[id];
    const auto merit = [&](const Buffer& shaped) {
      return std::ranges::count_if(views[id],
                                   [&](const View& view) { return rows_of(view, shaped).has_value(); });
    };
    for (size_t index = 0; index < std::min(views[id].size(), kMostShapesTried); ++index) {
      const View& view = views[id][index];
      const int64_t row_bytes = view.stride_y;
      if (view.extent.h == 1 || row_bytes <= 0 || buffer.bytes() % row_bytes != 0 ||
          row_bytes % buffer.element_bytes != 0)
        continue;
      const auto row = static_cast<int>(row_bytes / buffer.element_bytes);
      const int channels = row % view.extent.c == 0 ? view.extent.c : row;
      Buffer shaped = buffer;
      shaped.shape = {static_cast<int>(buffer.bytes() / row_bytes), row / channels, channels};
      const auto gain = merit(shaped) - merit(buffer);
      if (gain > 0 || (gain == 0 && buffer.shape.h == 1)) buffer = shaped;
    }
  }
  return graph;
}

}  // namespace carina::npu
