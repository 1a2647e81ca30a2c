#include "package/package.h"

#include <algorithm>

#include "support/error.h"

namespace carina::package {
namespace {

using ir::DType;

constexpr std::pair<DType, carina_type> kTypes[] = {
    {DType::kBool, CARINA_BOOL},         {DType::kInt8, CARINA_INT8},       {DType::kInt16, CARINA_INT16},
    {DType::kInt32, CARINA_INT32},       {DType::kInt64, CARINA_INT64},     {DType::kUInt8, CARINA_UINT8},
    {DType::kUInt16, CARINA_UINT16},     {DType::kUInt32, CARINA_UINT32},   {DType::kUInt64, CARINA_UINT64},
    {DType::kFloat16, CARINA_FLOAT16},   {DType::kFloat32, CARINA_FLOAT32}, {DType::kFloat64, CARINA_FLOAT64},
    {DType::kBFloat16, CARINA_BFLOAT16},
};

// In the order of carina_host.
constexpr std::string_view kHostNames[] = {"none",         "x86-64-sse4", "x86-64",     "x86-64-avx512",
                                           "aarch64-neon", "aarch64",     "cortex-m55", "cortex-m85"};

DType dtype_of(uint32_t type) {
  return std::ranges::find(kTypes, type, &std::pair<DType, carina_type>::second)->first;
}

std::string shape_text(const ir::Ints& dims) {
  std::string text;
  for (const int64_t size : dims) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace

carina_type stored_type(DType dtype) {
  const auto* found = std::ranges::find(kTypes, dtype, &std::pair<DType, carina_type>::first);
  if (found == std::end(kTypes)) refuse("Carina does not compute with {}", ir::name_of(dtype));
  return found->second;
}

std::string_view host_name(uint32_t host) {
  return host < std::size(kHostNames) ? kHostNames[host] : "an unknown processor";
}

carina_host parse_host(std::string_view name) {
  std::string lower(name), names = "native";
  for (char& letter : lower) letter = letter == '_' ? '-' : static_cast<char>(std::tolower(letter));
  if (lower == "native") return carina_native_host();
  for (size_t host = 1; host < std::size(kHostNames); ++host) {
    if (lower == kHostNames[host]) return static_cast<carina_host>(host);
    names += fmt::format(", {}", kHostNames[host]);
  }
  usage_error("unknown host \"{}\"; choose from {}", name, names);
}

bool is_package(ByteSpan file) { return text_of(file).starts_with(CARINA_MAGIC); }

Package::Package(Bytes file) {
  // Move the bytes to the start of a cache line, as they would be in a mapped file.
  constexpr size_t kCacheLine = 64;
  const size_t bytes = file.size();
  file.reserve(bytes + kCacheLine);
  const size_t gap = -reinterpret_cast<uintptr_t>(file.data()) % kCacheLine;
  file.insert(file.begin(), gap, 0);
  file_ = std::make_shared<const Bytes>(std::move(file));
  const carina_status status = carina_package_open(&view_, file_->data() + gap, bytes);
  if (status != CARINA_OK) refuse("{}", carina_status_text(status));
}

std::vector<ir::Tensor> Package::describe(carina_range tensors) const {
  std::vector<ir::Tensor> result;
  for (const carina_tensor& record :
       std::span(CARINA_RECORDS(&view_, TENSORS, carina_tensor) + tensors.first, tensors.count)) {
    ir::Ints dims;
    for (const carina_dim dim : std::span(carina_dims(&view_, &record), record.dims.count)) {
      dims.push_back(dim.size);
    }
    ir::Tensor& tensor = result.emplace_back();
    tensor.name = string(record.name);
    tensor.type = ir::TensorType::of(dtype_of(record.type), dims);
    if (record.scales.count == 0) continue;
    tensor.quantization = ir::Quantization{.axis = static_cast<int>(record.scale_axis)};
    for (const carina_scale scale : std::span(carina_scales(&view_, &record), record.scales.count)) {
      tensor.quantization->scales.push_back(scale.scale);
      tensor.quantization->zero_points.push_back(scale.zero_point);
    }
  }
  return result;
}

std::vector<ir::Tensor> Package::inputs(int profile) const {
  return describe(carina_profile_at(&view_, profile)->inputs);
}

std::vector<ir::Tensor> Package::outputs(int profile) const {
  return describe(carina_profile_at(&view_, profile)->outputs);
}

std::vector<ir::Tensor> Package::states(int profile) const {
  return describe(carina_profile_at(&view_, profile)->states);
}

std::span<const carina_step> Package::steps(int profile) const {
  const carina_range steps = carina_profile_at(&view_, profile)->steps;
  return {CARINA_RECORDS(&view_, STEPS, carina_step) + steps.first, steps.count};
}

ByteSpan Package::payload(const carina_step& npu_step) const {
  return section(CARINA_SECTION_STREAMS).subspan(npu_step.a, npu_step.b);
}

int Package::find_profile(std::span<const ir::Ints> shapes) const {
  std::vector<std::vector<uint32_t>> dims(shapes.size());
  std::vector<carina_shape> wanted;
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (const int64_t size : shapes[i]) dims[i].push_back(std::min<int64_t>(size, CARINA_NONE));
    wanted.push_back({static_cast<uint32_t>(dims[i].size()), dims[i].data()});
  }
  uint32_t found = 0;
  if (carina_find_profile(&view_, wanted.data(), wanted.size(), &found) == CARINA_OK) return found;

  std::string given, known;
  for (const ir::Ints& shape : shapes) given += " " + shape_text(shape);
  for (int profile = 0; profile < profile_count(); ++profile) {
    known += fmt::format("\n  profile {}:", profile);
    for (const ir::Tensor& input : inputs(profile)) {
      known += fmt::format(" \"{}\" {}", input.name, shape_text(input.dims()));
    }
  }
  refuse("no profile takes inputs of shape{}; the package has{}", given, known);
}

}  // namespace carina::package
