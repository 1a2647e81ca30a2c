#pragma once

#include "shape/profile.h"

namespace carina::driver {

// The samples of --calibrate. They need not have the size of any profile, only one that the model takes.
class CalibrationData {
 public:
  CalibrationData(const std::string& path, const ir::Graph& model, const shape::Profile& first);

  const shape::Profile& profile() const { return profile_; }
  int64_t count() const { return count_; }
  std::vector<ir::Tensor> sample(int64_t index) const;  // with the types of the model's inputs

 private:
  std::vector<ir::Tensor> arrays_;
  shape::Profile profile_;
  int64_t count_ = 0;
};

}  // namespace carina::driver
