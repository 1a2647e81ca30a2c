#pragma once

#include "codegen/npu/layer.h"

namespace carina::npu {

// Gives each buffer the rows that most of its layers see, since a buffer can only roll, or be taken over, by
// rows. A flat input that is then reshaped to an image is the usual case.
LayerGraph with_useful_rows(LayerGraph graph);

// Sees the long vectors of pointwise layers as short rows, so that chains of them can be cascades.
LayerGraph with_vectors_as_rows(LayerGraph graph);

}  // namespace carina::npu
