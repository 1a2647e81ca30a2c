#include "shape/profile.h"

#include <algorithm>

#include "ir/limits.h"
#include "shape/fact.h"
#include "shape/spec.h"
#include "support/error.h"
#include "support/join.h"

namespace carina::shape {
namespace {

using ir::TensorId;

// A dimension that each profile gives a value.
struct Hole {
  size_t input;
  size_t axis;
};

// One option that lists profiles.
struct ProfileOption {
  enum Kind : uint8_t { kDims, kBatch, kImage };

  Kind kind;
  std::string_view flag, text;
};

std::optional<ProfileOption> profile_option(const ShapeOptions& options) {
  std::optional<ProfileOption> given;
  for (const ProfileOption& option :
       {ProfileOption{ProfileOption::kDims, "--dynamic-dims", options.dynamic_dims},
        ProfileOption{ProfileOption::kBatch, "--dynamic-batch-size", options.dynamic_batch_size},
        ProfileOption{ProfileOption::kImage, "--dynamic-image-size", options.dynamic_image_size}}) {
    if (option.text.empty()) continue;
    if (given) usage_error("{} and {} cannot be used together", given->flag, option.flag);
    given = option;
  }
  return given;
}

size_t input_position(const ir::Graph& graph, const std::string& name) {
  const auto name_of = [&](TensorId id) -> const std::string& { return graph[id].name; };
  const auto found = std::ranges::find(graph.inputs, name, name_of);
  if (found != graph.inputs.end()) return found - graph.inputs.begin();
  usage_error("--input-shape: the model has no input \"{}\"; it has \"{}\"", name,
              join(graph.inputs, "\", \"", name_of));
}

// The shapes of a model's inputs while values are filled in. A value for a named dimension holds for all
// inputs that have it.
class InputShapes {
 public:
  explicit InputShapes(const ir::Graph& graph) : graph_(graph) {
    for (const TensorId id : graph.inputs) shapes_.push_back(graph[id].type.shape);
  }

  // Returns its holes.
  std::vector<Hole> apply(std::string_view input_shape) {
    std::vector<Hole> holes;
    for (const auto& [name, dims] : parse_input_shape(input_shape)) {
      const size_t input = input_position(graph_, name);
      std::optional<Shape>& shape = shapes_[input];
      if (!shape) shape = unknown_shape(dims.size());
      if (shape->size() != dims.size()) {
        refuse("--input-shape gives \"{}\" {} dimensions, but it is {}", name, dims.size(),
               tensor(input).type.str());
      }
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] != -1) {
          set({input, axis}, dims[axis]);
          continue;
        }
        holes.push_back({input, axis});
        if ((*shape)[axis].is_constant()) (*shape)[axis] = ir::unknown_dim();
      }
    }
    return holes;
  }

  void set(Hole hole, int64_t value) {
    Dim& dim = (*shapes_[hole.input])[hole.axis];
    if (!dim.is_constant() && !is_unknown(dim)) {
      const auto [found, is_new] = symbols_.try_emplace(dim.str(), value);
      if (found->second != value)
        refuse("the dimension {} cannot be both {} and {}", dim.str(), found->second, value);
    }
    dim = value;
  }

  std::optional<Shape> shape(size_t input) const {
    std::optional<Shape> shape = shapes_[input];
    if (!shape) return shape;
    for (Dim& dim : *shape) {
      dim = substitute(dim, [&](const std::string& symbol) {
        const auto found = symbols_.find(symbol);
        return found == symbols_.end() ? std::nullopt : std::optional<Dim>(found->second);
      });
    }
    return shape;
  }

  // The dimensions that have no value yet, from left to right.
  std::vector<Hole> dynamic_dims() const {
    std::vector<Hole> holes;
    for (size_t input = 0; input < shapes_.size(); ++input) {
      const Shape dims = shape(input).value_or(Shape());
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (!dims[axis].is_constant()) holes.push_back({input, axis});
      }
    }
    return holes;
  }

  // Takes TFLite's stored batch sizes where no other is given, and says so in `notes`.
  Profile finish(std::vector<std::string>& notes) {
    for (const auto [input, axis] : dynamic_dims()) {
      const Ints& stored = tensor(input).stored_dims;
      if (axis != 0 || stored.empty() || stored[0] < 1) continue;
      set({input, axis}, stored[0]);
      notes.push_back(fmt::format("input \"{}\" has a dynamic batch size; using the model's default of {}",
                                  tensor(input).name, stored[0]));
    }
    Profile profile;
    for (size_t input = 0; input < shapes_.size(); ++input) {
      const ir::Tensor bound{.type = {tensor(input).dtype(), shape(input)}};
      if (!bound.type.is_static()) {
        refuse(
            "input \"{}\" is {}: give each dynamic dimension a value with --input-shape, or several with "
            "--dynamic-dims",
            tensor(input).name, bound.type.shape ? bound.type.str() : "of unknown rank");
      }
      profile.inputs.push_back(bound.dims());
    }
    return profile;
  }

  const ir::Tensor& tensor(size_t input) const { return graph_[graph_.inputs[input]]; }

 private:
  const ir::Graph& graph_;
  std::vector<std::optional<Shape>> shapes_;
  std::map<std::string, int64_t> symbols_;
};

// Checks that the shorthands can fill the holes: one batch size, or one height and width, for each input.
void check_holes(const ProfileOption& option, const std::vector<Hole>& holes, const InputShapes& shapes) {
  if (holes.empty())
    usage_error("{} needs a dynamic dimension to fill: mark it with -1 in --input-shape", option.flag);
  std::map<size_t, int> counts;
  for (const auto [input, axis] : holes) {
    ++counts[input];
    if (option.kind == ProfileOption::kBatch && axis != 0) {
      usage_error("{} fills only first dimensions, but \"{}\" has -1 on axis {}", option.flag,
                  shapes.tensor(input).name, axis);
    }
  }
  for (const auto [input, count] : counts) {
    if (option.kind == ProfileOption::kImage && count != 2) {
      usage_error("{} fills two dimensions of an input, but \"{}\" has {} dynamic", option.flag,
                  shapes.tensor(input).name, count);
    }
  }
}

std::vector<Ints> parse_groups(const ProfileOption& option, size_t hole_count) {
  std::vector<Ints> groups;
  for (Ints& group : parse_size_groups(option.text, option.flag)) {
    if (option.kind == ProfileOption::kBatch) {
      for (const int64_t batch : group) groups.push_back({batch});
      continue;
    }
    const size_t expected = option.kind == ProfileOption::kImage ? 2 : hole_count;
    if (group.size() != expected) {
      usage_error("{}: profile {} has {} values, but there are {} dynamic dimensions to fill", option.flag,
                  groups.size(), group.size(), expected);
    }
    groups.push_back(std::move(group));
  }
  if (groups.size() > ir::kMaxProfiles) {
    usage_error("{} gives {} profiles, and the limit is {}", option.flag, groups.size(), ir::kMaxProfiles);
  }
  return groups;
}

}  // namespace

std::string Profile::str(const ir::Graph& graph) const {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) {
    text += fmt::format("{}{}:{}", i == 0 ? "" : ";", graph[graph.inputs[i]].name, join(inputs[i], ","));
  }
  return text;
}

Profiles make_profiles(const ir::Graph& graph, const ShapeOptions& options) {
  const std::optional<ProfileOption> option = profile_option(options);
  InputShapes shapes(graph);
  std::vector<Hole> holes = shapes.apply(options.input_shape);
  Profiles result;
  if (!option) {
    result.profiles.push_back(shapes.finish(result.notes));
    return result;
  }
  if (options.input_shape.empty()) {
    holes = shapes.dynamic_dims();
    std::erase_if(holes, [&](Hole hole) {
      return option->kind != ProfileOption::kDims &&
             (hole.axis == 0) != (option->kind == ProfileOption::kBatch);
    });
  }
  check_holes(*option, holes, shapes);
  for (const Ints& group : parse_groups(*option, holes.size())) {
    InputShapes filled = shapes;
    for (size_t i = 0; i < holes.size(); ++i) filled.set(holes[i], group[i % group.size()]);
    result.notes.clear();  // each profile takes the same defaults
    const Profile profile = filled.finish(result.notes);
    if (std::ranges::count(result.profiles, profile) > 0) {
      usage_error("{} gives the profile {} twice", option->flag, profile.str(graph));
    }
    result.profiles.push_back(profile);
  }
  return result;
}

void apply_input_shape(ir::Graph& graph, std::string_view input_shape) {
  InputShapes shapes(graph);
  shapes.apply(input_shape);
  std::vector<std::optional<Shape>> inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) inputs.push_back(shapes.shape(i));
  set_input_shapes(graph, inputs);
}

}  // namespace carina::shape
