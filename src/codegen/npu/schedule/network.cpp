#include "codegen/npu/schedule/network.h"

#include <algorithm>

#include "codegen/npu/cost.h"
#include "support/math.h"
#include "support/parallel.h"

namespace carina::npu {
namespace {

// Whether every stripe reads all rows of the input.
bool reads_all_rows(const Layer& layer, int operand) {
  const Kind kind = layer.operation.kind;
  if (is_resize(kind) || (kind == Kind::kMatMul && operand == 1)) return true;
  return is_elementwise(kind) && layer.inputs[operand].extent.h < layer.output.extent.h;
}

// Maps the view's rows to the buffer's, if each lies within one.
std::optional<RowMap> rows_of(const View& view, const Buffer& buffer) {
  const int64_t row_bytes = buffer.row_bytes();
  if (row_bytes == 0 || (view.extent.h > 1 && (view.stride_y <= 0 || view.stride_y % row_bytes != 0)))
    return {};
  const int64_t start = view.offset % row_bytes, across = (view.extent.w - 1) * view.stride_x;
  const int64_t pixel = (view.extent.c - 1) * view.channel_stride() + view.element_bytes;
  if (start + across < 0 || start + std::max<int64_t>(across, 0) + pixel > row_bytes) return {};
  const auto first = static_cast<int>(view.offset / row_bytes);
  const auto step = static_cast<int>(view.extent.h > 1 ? view.stride_y / row_bytes : 1);
  return RowMap{first, step, 1, {first, first + (view.extent.h - 1) * step + 1}};
}

bool suits_bricks(const View& view, const Buffer& buffer, bool written) {
  const int64_t pixel_bytes = int64_t{buffer.shape.c} * buffer.element_bytes;
  if (!rows_of(view, buffer) || view.element_bytes != buffer.element_bytes || view.stride_c != 0)
    return false;
  if (view.extent.w > 1 && view.stride_x != pixel_bytes) return false;
  const int64_t begin = view.offset % pixel_bytes / buffer.element_bytes, end = begin + view.extent.c;
  // A write may spoil the rest of its last brick.
  return begin % 16 == 0 && end <= buffer.shape.c && (!written || end % 16 == 0 || end == buffer.shape.c);
}

std::optional<RowMap> read_map(const Layer& layer, int operand, const Buffer& buffer) {
  std::optional<RowMap> map = rows_of(layer.inputs[operand], buffer);
  if (!map || reads_all_rows(layer, operand)) return {};
  const ir::WindowAxis& window = layer.operation.window.y;
  const bool upscales = layer.operation.upscale != Upscale::kNone;
  const int above = upscales ? window.pad / 2 : window.pad;
  const int span = upscales ? window.extent() / 2 + 1 : window.extent();
  map->first -= above * map->step;
  map->span = (span - 1) * map->step + 1;
  map->step *= window.stride;
  return map;
}

LayerTraits describe(const Layer& layer, const LayerGraph& graph) {
  LayerTraits traits;
  if (layer.host) return traits;
  const Operation& operation = layer.operation;
  const Buffer& output = graph.buffers[layer.output.buffer];
  traits.unit_rows = operation.upscale == Upscale::kNone ? 1 : 2;
  traits.units = ceil_div(layer.output.extent.h, traits.unit_rows);
  // A stripe cannot start in the middle of an upscaled row, nor lie wholly in padding.
  const ir::WindowAxis& window = operation.window.y;
  traits.stripable = !is_resize(operation.kind) && !output.persistent && window.pad % traits.unit_rows == 0 &&
                     window.pad < window.extent();
  traits.write = rows_of(layer.output, output);
  if (traits.write) {
    traits.write->span = (traits.unit_rows - 1) * traits.write->step + 1;
    traits.write->step *= traits.unit_rows;
  }
  for (int operand = 0; operand < layer.inputs.size(); ++operand) {
    const BufferId id = layer.inputs[operand].buffer;
    traits.reads.push_back(id == kNoBuffer ? std::nullopt : read_map(layer, operand, graph.buffers[id]));
    if (id == kNoBuffer) continue;
    if (graph.buffers[id].constant) traits.operand_bytes += round_up(graph.buffers[id].bytes(), 16);
    const int last_row = layer.output.extent.h - 1;
    traits.stripable &= input_rows(layer, operand, {last_row, last_row + 1}).rows.size() > 0;
  }
  return traits;
}

BufferId find_overwritable(const Network& network, int index) {
  const Layer& layer = network.graph.layers[index];
  if (layer.host) return kNoBuffer;
  const Operation& operation = layer.operation;
  const bool pointwise = is_elementwise(operation.kind) ||
                         (operation.kind == Kind::kSumPool && operation.window == ir::Window{} &&
                          operation.upscale == Upscale::kNone);
  const Buffer& output = network.graph.buffers[layer.output.buffer];
  if (!pointwise || network.buffers[layer.output.buffer].first != index || output.persistent)
    return kNoBuffer;
  for (const View& candidate : layer.inputs) {
    const BufferId id = candidate.buffer;
    if (id == kNoBuffer || network.buffers[id].last != index || !network.buffers[id].dies) continue;
    View same = layer.output;
    same.buffer = id;
    const Buffer& input = network.graph.buffers[id];
    if (input.shape == output.shape && input.element_bytes == output.element_bytes &&
        std::ranges::all_of(layer.inputs,
                            [&](const View& view) { return view.buffer != id || view == same; })) {
      return id;
    }
  }
  return kNoBuffer;
}

void find_lifetimes(Network& network) {
  const LayerGraph& graph = network.graph;
  std::vector<int> hosts_before{0};
  for (int index = 0; index < network.layer_count(); ++index) {
    hosts_before.push_back(hosts_before.back() + (graph.layers[index].host ? 1 : 0));
    for_each_buffer(graph.layers[index], [&](BufferId id, bool written) {
      BufferTraits& traits = network.buffers[id];
      if (graph.buffers[id].constant) return;
      if (traits.first < 0) traits.first = index;
      traits.last = index;
      if (written) traits.last_writer = index;
    });
  }
  for (BufferId id = 0; id < graph.buffers.size(); ++id) {
    const Buffer& buffer = graph.buffers[id];
    BufferTraits& traits = network.buffers[id];
    traits.dies = !buffer.is_output && !buffer.persistent;
    if (buffer.is_input || buffer.persistent || (buffer.is_output && traits.first < 0)) traits.first = 0;
    traits.last = traits.dies ? std::max(traits.last, traits.first) : std::max(network.layer_count() - 1, 0);
    traits.rollable = traits.brickable = !buffer.host_visible && !buffer.constant;
    traits.in_arena = buffer.host_visible ||
                      (traits.first >= 0 && hosts_before[traits.last + 1] > hosts_before[traits.first]);
  }
}

}  // namespace

Interval RowMap::touched(Interval units) const {
  const Interval all = unclamped(units);
  return {std::max(all.begin, rows.begin), std::min(all.end, rows.end)};
}

RowMap RowMap::mirrored(int units, int buffer_rows) const {
  return {buffer_rows - unclamped({0, units}).end,
          step,
          span,
          {buffer_rows - rows.end, buffer_rows - rows.begin}};
}

Network::Network(const LayerGraph& layer_graph, const isa::Target* system, const ConstantPool& constants)
    : graph(layer_graph), target(system), buffers(layer_graph.buffers.size()) {
  for (const Layer& layer : graph.layers) layers.push_back(describe(layer, graph));
  find_lifetimes(*this);
  for (int index = 0; index < layer_count(); ++index) {
    const Layer& layer = graph.layers[index];
    if (layer.host) continue;
    layers[index].overwritable = find_overwritable(*this, index);
    const auto restrict = [&](const View& view, bool by_rows, bool written) {
      if (view.buffer == kNoBuffer) return;
      buffers[view.buffer].rollable &= by_rows;
      buffers[view.buffer].brickable &= suits_bricks(view, graph.buffers[view.buffer], written);
    };
    for (size_t i = 0; i < layer.inputs.size(); ++i)
      restrict(layer.inputs[i], layers[index].reads[i].has_value(), false);
    restrict(layer.output, layers[index].write.has_value(), true);
  }
  parallel_for(layers.size(), [&](size_t index) {
    const Operation& operation = graph.layers[index].operation;
    if (!operation.filters) return;
    LayerTraits& traits = layers[index];
    traits.filter_bytes = estimate_filter_bytes(*target->npu, operation);
    const std::hash<std::string_view> hash;
    // With all that decides which orders are legal.
    const auto& [y, x] = operation.window;
    const int shape[] = {static_cast<int>(operation.kind),
                         static_cast<int>(operation.inputs[0].dtype),
                         operation.filters->count,
                         y.size,
                         y.stride,
                         y.dilation,
                         x.size,
                         x.stride,
                         x.dilation};
    traits.filter_hash =
        hash(text_of(bytes_of(operation.filters->weights))) ^ hash(text_of(bytes_of(std::span(shape))));
    if (const auto found = constants.codings.find(traits.filter_hash); found != constants.codings.end()) {
      traits.stored = found->second;
    }
  });
}

int64_t Network::row_bytes(BufferId buffer, Format format) const {
  const Buffer& stored = graph.buffers[buffer];
  if (format == Format::kNhwc) return stored.row_bytes();
  return int64_t{stored.shape.w} * round_up(stored.shape.c, 16) * stored.element_bytes;
}

InputRows input_rows(const Layer& layer, int operand, Interval output_rows) {
  const int height = layer.inputs[operand].extent.h;
  if (reads_all_rows(layer, operand)) return {{0, height}};
  const ir::WindowAxis& window = layer.operation.window.y;
  const int factor = layer.operation.upscale == Upscale::kNone ? 1 : 2;
  const int top = output_rows.begin * window.stride - window.pad;
  const int bottom = (output_rows.end - 1) * window.stride - window.pad + window.extent();
  return {{std::max(top, 0) / factor, std::min(ceil_div(std::max(bottom, 0), factor), height)},
          std::max(-top, 0)};
}

bool reads_own_channel(const Layer& layer, int operand) {
  const Kind kind = layer.operation.kind;
  if (operand == 0 && (kind == Kind::kConv || kind == Kind::kReduceSum)) return false;
  return kind != Kind::kMatMul && layer.inputs[operand].extent.c == layer.output.extent.c;
}

}  // namespace carina::npu
