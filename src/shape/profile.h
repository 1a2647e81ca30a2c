#pragma once

#include "ir/graph.h"

namespace carina::shape {

// The command line's options, as typed; empty when not given.
struct ShapeOptions {
  std::string input_shape;         // "data:1,3,-1,-1;mask:-1"
  std::string dynamic_dims;        // "96,96,1;128,160,4"
  std::string dynamic_batch_size;  // "1,2,4"
  std::string dynamic_image_size;  // "96,96;128,160"
};

// One set of input sizes.
struct Profile {
  std::vector<ir::Ints> inputs;  // in the order of Graph::inputs

  std::string str(const ir::Graph& graph) const;  // "data:1,3,96,96;mask:1"
  bool operator==(const Profile&) const = default;
};

struct Profiles {
  std::vector<Profile> profiles;   // at least one
  std::vector<std::string> notes;  // for the user: each default that was taken
};

// Malformed options are usage errors. Refuses a dynamic dimension that has no value.
Profiles make_profiles(const ir::Graph& graph, const ShapeOptions& options);

// Fixes the dimensions that --input-shape gives, and leaves its holes symbolic.
void apply_input_shape(ir::Graph& graph, std::string_view input_shape);

// Gives the inputs these shapes. If that changes a size which the model had fixed, the shapes that it
// declares for other tensors no longer apply, and are forgotten.
void set_input_shapes(ir::Graph& graph, const std::vector<std::optional<ir::Shape>>& shapes);

// The graph for one profile: verified, with a static type on every tensor, shape arithmetic folded into
// constants, each ONNX If whose condition is then known replaced by its branch, and dead nodes and tensors
// removed. Refuses sizes that break a condition, and a tensor whose shape stays unknown.
ir::Graph specialize(ir::Graph graph, const Profile& profile);

}  // namespace carina::shape
