#pragma once

#include "passes/builder.h"

// Rewrites along the last axis, which need to see all readers of a tensor.
namespace carina::passes::rewrite {

// Removes the channels between convolutions that are constant or that nothing weighs.
void prune_channels(ir::Graph& graph);

// An ungrouped convolution with constant weights and bias; or a depthwise one, with one filter per channel.
bool is_plain_convolution(const ir::Graph& graph, const ir::Node& node);
bool is_plain_depthwise(const ir::Graph& graph, const ir::Node& node);

// Whether each channel of the result comes from the same channel of the first operand alone.
bool is_channelwise(const ir::Graph& graph, const ir::Node& node);

// A copy of a plain convolution or a channelwise node, whose result has only these channels. It reads `x`,
// which for a channelwise node must have the same ones.
ir::Node with_channels(Builder& builder, const ir::Node& node, Value x, const Ints& channels);

}  // namespace carina::passes::rewrite
