#include "driver/calibration_data.h"

#include <algorithm>
#include <cmath>

#include "driver/npz.h"
#include "support/error.h"

namespace carina::driver {
namespace {

// Samples lie along the input's own first axis, or along one more before it.
ir::Ints sample_dims(const ir::Tensor& array, const ir::Tensor& input, const ir::Ints& usual) {
  ir::Ints dims = array.dims();
  const ir::Shape declared = input.type.shape.value_or(ir::Shape(usual.size(), ir::Dim::symbol("?")));
  if (dims.size() == usual.size() + 1) {
    dims.erase(dims.begin());
  } else if (!dims.empty() && dims.size() == usual.size()) {
    dims[0] = declared[0].is_constant() || dims[0] % std::max<int64_t>(usual[0], 1) == 0 ? usual[0] : 1;
  }
  const auto fits = [](int64_t size, const ir::Dim& dim) {
    return !dim.is_constant() || dim.value() == size;
  };
  if (!std::ranges::equal(dims, declared, fits)) {
    refuse(
        "{} does not hold samples of input \"{}\", {}. Stack them along the first axis, in the model's "
        "layout",
        array.type.str(), input.name, input.type.str());
  }
  if (ir::element_count(dims) == 0 || array.element_count() < ir::element_count(dims)) {
    refuse("{} holds no whole sample of input \"{}\"", array.type.str(), input.name);
  }
  return dims;
}

// Images are often stored as bytes, and NumPy makes float64 unless told otherwise.
ir::Tensor with_type(const ir::Tensor& array, const ir::Tensor& input) {
  if (!is_float(input.dtype()) && is_float(array.dtype())) {
    refuse("input \"{}\" takes {}, not {}", input.name, name_of(input.dtype()), name_of(array.dtype()));
  }
  ir::Tensor values = array.dtype() == input.dtype()
                          ? array
                          : ir::Tensor::of_floats(input.dtype(), array.dims(), array.floats());
  if (values.dtype() == ir::DType::kFloat32 &&
      !std::ranges::all_of(values.elements<float>(), [](float value) { return std::isfinite(value); })) {
    refuse("the samples of input \"{}\" hold NaN or infinity", input.name);
  }
  return values;
}

}  // namespace

CalibrationData::CalibrationData(const std::string& path, const ir::Graph& model,
                                 const shape::Profile& first) {
  const std::vector<ir::Tensor> arrays = read_npz(path);
  with_context(path, [&] {
    std::vector<std::string> names;
    for (const ir::TensorId id : model.inputs) names.push_back(model[id].name);
    if (names.empty()) refuse("the model has no inputs");
    arrays_ = select_arrays(arrays, names);
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const ir::Tensor& input = model[model.inputs[i]];
      profile_.inputs.push_back(sample_dims(arrays_[i], input, first.inputs[i]));
      arrays_[i] = with_type(arrays_[i], input);
      const int64_t count = arrays_[i].element_count() / ir::element_count(profile_.inputs[i]);
      if (i > 0 && count != count_)
        refuse("it has {} samples of \"{}\" but {} of \"{}\"", count_, names[0], count, names[i]);
      count_ = count;
    }
  });
}

std::vector<ir::Tensor> CalibrationData::sample(int64_t index) const {
  std::vector<ir::Tensor> inputs;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const int64_t bytes = ir::element_count(profile_.inputs[i]) * size_of(arrays_[i].dtype());
    const auto begin = arrays_[i].data->begin() + index * bytes;
    inputs.push_back(ir::Tensor::of_bytes(arrays_[i].dtype(), profile_.inputs[i], {begin, begin + bytes}));
  }
  return inputs;
}

}  // namespace carina::driver
