#pragma once

#include "driver/options.h"
#include "driver/plan.h"

namespace carina::driver {

// What the writers of artifacts start from.
struct Compilation {
  CompileOptions options;
  ir::Graph source;  // as imported; an Origin's index counts its nodes
  std::optional<isa::Target> target;
  std::vector<Plan> plans;  // one for each profile
  npu::ConstantPool constants;
};

// A .tflite or .onnx model.
ir::Graph import_model(const std::string& path);

// Runs every pass.
Compilation compile(ir::Graph model, const CompileOptions& options);

// The same for profiles that the caller has already bound: each is `model` with static shapes.
Compilation compile(ir::Graph model, std::vector<ir::Graph> profiles, const CompileOptions& options);

// The content of a .carina, .tflite or .npz file, as options.format says.
Bytes serialize(const Compilation& compilation);

}  // namespace carina::driver
