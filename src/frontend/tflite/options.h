#pragma once

#include <flatbuffers/flatbuffers.h>

#include "ir/graph.h"

// Options tables to attributes and back, driven by options.fbs. Subgraphs are plain indices here.
namespace carina::frontend {

// An operator has two unions of options. This is a member of one.
struct OptionsType {
  int which_union = 0;
  uint8_t member = 0;  // 0: the operator takes no options
};

OptionsType options_type(std::string_view op);
bool names_subgraph(std::string_view field);

// The numbers in a custom operator's options, if those are a FlexBuffers map as usual.
ir::Attributes read_flexbuffer_options(ByteSpan options);

// A missing table gives the defaults.
ir::Attributes read_options(std::string_view op, const flatbuffers::Table* table);
flatbuffers::Offset<void> write_options(flatbuffers::FlatBufferBuilder& builder, std::string_view op,
                                        const ir::Attributes& attributes);

}  // namespace carina::frontend
