#pragma once

#include <string>
#include <vector>

#include "prediction/parameters.hpp"

namespace fmha::calibration {

/// How the solved model predicts one microbenchmark.
struct Residual {
  std::string name;
  const prediction::ParameterRow* parameter = nullptr;  ///< that it settled, if any
  double measured_us = 0;
  double predicted_us = 0;
};

/// Sets each parameter that one of `model.measurements` settles, so that the simulator predicts the measured time. The
/// other parameters stay as they are.
std::vector<Residual> solve(prediction::CardModel& model);

}  // namespace fmha::calibration
