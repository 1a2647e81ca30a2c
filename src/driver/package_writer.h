#pragma once

#include "codegen/cpu/options.h"
#include "driver/plan.h"

namespace carina::driver {

// A compiled model, before it takes the form of a file.
struct PackageContents {
  std::span<const Plan> plans;            // one for each profile
  ByteSpan constants;                     // the pool that the plans share
  const isa::Accelerator* npu = nullptr;  // none: CPU only
  cpu::Options cpu;
  std::string metadata;  // stored as it is
};

// The .carina file. It compiles the kernels. Each step's `source` is its index in Plan::steps.
Bytes write_package(const PackageContents& contents);

struct LibraryOptions {
  std::string name;  // the file's stem, from which the symbols' prefix is made
  // For the self-test, if there is to be one: inputs of the first profile and the outputs that they give.
  std::vector<ir::Tensor> test_inputs, test_outputs;
};

struct Library {
  Bytes archive;       // model.a
  std::string header;  // model.h
};

Library write_library(const PackageContents& contents, const LibraryOptions& options);

}  // namespace carina::driver
