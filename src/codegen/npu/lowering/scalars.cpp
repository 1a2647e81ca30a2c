#include "codegen/npu/lowering/scalars.h"

#include <algorithm>

#include "codegen/npu/lowering/builder.h"

namespace carina::npu {
namespace {

constexpr size_t kFewestReaders = 4;

// Redirects the scalars of these layers, and returns the layer that has to run before the first of them.
std::optional<Layer> gather_for(std::span<Layer> layers, std::vector<Buffer>& buffers) {
  std::vector<View*> readers;
  for (Layer& layer : layers) {
    if (layer.output.extent.h > 1) return {};  // one more layer would stand in the way of a cascade
    for (View& input : layer.inputs) {
      const bool constant = input.buffer != kNoBuffer && buffers[input.buffer].constant;
      if (constant && input.element_bytes == 4 && input.extent == Extent{}) readers.push_back(&input);
    }
  }
  if (readers.size() < kFewestReaders) return {};
  const auto source = static_cast<BufferId>(buffers.size()), copy = source + 1;
  Bytes values;
  for (View* reader : readers) {
    const auto value = buffers[reader->buffer].constant->begin() + reader->offset;
    size_t offset = 0;
    while (offset < values.size() && !std::equal(value, value + 4, values.begin() + offset)) offset += 4;
    if (offset == values.size()) values.insert(values.end(), value, value + 4);
    reader->buffer = copy;
    reader->offset = static_cast<int64_t>(offset);
  }
  const int64_t halfwords = std::ssize(values) / 2;
  const Buffer buffer{layers[0].origin.name + " (scalars)", {1, 1, static_cast<int>(halfwords)}, 2};
  buffers.insert(buffers.end(), 2, buffer);
  buffers[source].constant = std::make_shared<Bytes>(std::move(values));
  const auto whole = [&](BufferId id) { return Strided::dense(id, 2, {1, 1, halfwords}).view(); };
  return Layer{copy_operation(ir::DType::kInt16), {whole(source)}, whole(copy), layers[0].origin};
}

}  // namespace

void gather_scalars(LayerGraph& graph) {
  std::vector<Layer> layers;
  for (auto begin = graph.layers.begin(); begin != graph.layers.end();) {
    const auto end = std::find_if(begin + 1, graph.layers.end(), [&](const Layer& layer) {
      return layer.host || begin->host || layer.origin.index != begin->origin.index;
    });
    if (std::optional<Layer> fetch = gather_for({begin, end}, graph.buffers))
      layers.push_back(std::move(*fetch));
    std::move(begin, end, std::back_inserter(layers));
    begin = end;
  }
  graph.layers = std::move(layers);
}

}  // namespace carina::npu
