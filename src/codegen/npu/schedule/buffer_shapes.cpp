#include "codegen/npu/schedule/buffer_shapes.h"

#include <algorithm>

#include "codegen/npu/schedule/network.h"

namespace carina::npu {

LayerGraph with_vectors_as_rows(LayerGraph graph) {
  constexpr Extent kRow{1, 2, 16};
  for (Layer& layer : graph.layers) {
    const Extent vector = layer.output.extent;
    if (!is_pointwise(layer) || vector.elements() != vector.c || vector.c % kRow.elements() != 0) continue;
    const auto suits = [&](const View& view) { return view.extent == vector || view.extent == Extent{}; };
    if (layer.output.stride_c != 0 || !std::ranges::all_of(layer.inputs, suits)) continue;
    const auto fold = [&](View& view) {
      if (view.extent != vector) return;
      view.extent = {vector.c / static_cast<int>(kRow.elements()), kRow.w, kRow.c};
      view.stride_x = kRow.c * view.element_bytes;
      view.stride_y = kRow.w * view.stride_x;
    };
    std::ranges::for_each(layer.inputs, fold);
    fold(layer.output);
  }
  return graph;
}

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
