#include "calibration/solver.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "calibration/microbenchmark.hpp"
#include "core/error.hpp"
#include "device/compile/compiler.hpp"
#include "prediction/predict.hpp"
#include "sim/simulated_device.hpp"

namespace fmha::calibration {
namespace {

using prediction::CardModel;
using prediction::Parameters;

const prediction::ParameterRow& row_of(double Parameters::* value) {
  return *std::ranges::find(prediction::parameter_rows(), value, &prediction::ParameterRow::value);
}

/// One microbenchmark, as the card timed it and as the simulator ran it.
class Equation {
 public:
  Equation(Microbenchmark benchmark, prediction::Measurement measured, sim::SimulatedDevice& device,
           const Buffers& buffers)
      : benchmark_(std::move(benchmark)),
        measured_(measured),
        options_{benchmark_.cache, benchmark_.duty, /*samples=*/true},
        l2_bytes_(device.spec().l2_bytes) {
    device.predict(options_);
    enqueue(benchmark_, device.load(compile(benchmark_.source(), device.spec().arch)), buffers, device);
    recordings_ = device.predictor().take_recordings();
    const Outcome outcome = device.finish();
    if (recordings_.empty())
      throw Error("the microbenchmark {} cannot be replayed: {}{}", benchmark_.name, outcome.reason,
                  outcome.why_no_prediction);
  }

  void settle(CardModel& model) const {
    if (benchmark_.settles == nullptr) return;
    const prediction::ParameterRow& row = row_of(benchmark_.settles);
    if (row.value == &Parameters::clock_mhz || row.value == &Parameters::mma_clock_mhz)
      model.parameters.*row.value = counted_clock_mhz(model);
    else
      bisect(row, model);
    model.sources[std::string(row.name)] = "microbenchmark " + benchmark_.name;
  }

  Residual residual(const CardModel& model) const {
    return {benchmark_.name, benchmark_.settles != nullptr ? &row_of(benchmark_.settles) : nullptr, measured_.time_us,
            predicted_us(model)};
  }

 private:
  double predicted_us(const CardModel& model) const {
    return prediction::predict(recordings_, model, l2_bytes_, options_).time_us;
  }

  double counted_clock_mhz(const CardModel& model) const {
    const double running_us = measured_.time_us - model.parameters.launch_us;
    if (measured_.cycles <= 0 || running_us <= 0)
      throw InputError("the measurement of {} gives no clock", benchmark_.name);
    return measured_.cycles / running_us;
  }

  /// The time rises or falls steadily with any one parameter. A time that no value explains gets the nearest.
  void bisect(const prediction::ParameterRow& row, CardModel& model) const {
    constexpr double kTolerance = 0.002, kReach = 4, kLeastCycles = 16;
    constexpr int kMostSteps = 12;
    double& value = model.parameters.*row.value;
    const auto error_at = [&](double tried) {
      value = tried;
      return predicted_us(model) / measured_.time_us - 1;
    };
    const double start = value, start_error = error_at(start);
    if (std::abs(start_error) <= kTolerance) return;
    const double above = kReach * (row.must_be_positive ? start : start + kLeastCycles);
    const double above_error = error_at(above);
    double near = start;
    double far = (above_error - start_error) * start_error < 0 ? above : row.must_be_positive ? start / kReach : 0;
    if (const double far_error = error_at(far); far_error * start_error > 0) {
      if (std::abs(start_error) - std::abs(far_error) < kTolerance) value = start;
      return;
    }
    for (int step = 0; step < kMostSteps; ++step) {
      const double error = error_at((near + far) / 2);
      if (std::abs(error) <= kTolerance) return;
      (error * start_error > 0 ? near : far) = value;
    }
  }

  Microbenchmark benchmark_;
  prediction::Measurement measured_;
  PredictionOptions options_;
  int64_t l2_bytes_;
  std::vector<prediction::Recording> recordings_;
};

}  // namespace

std::vector<Residual> solve(CardModel& model) {
  sim::SimulatedDevice device({.arch = model.arch, .is_for_samples = true}, model);
  const Buffers buffers{device.allocate(kDataBytes, "data"), device.allocate(kResultBytes, "results")};
  std::vector<Microbenchmark> benchmarks = microbenchmarks(device.spec());
  std::erase_if(benchmarks, [&](const Microbenchmark& one) { return !model.measurements.contains(one.name); });
  std::vector<Equation> equations;
  for (auto one = benchmarks.begin(); one != benchmarks.end(); ++one) {
    if (std::ranges::find(one + 1, benchmarks.end(), one->settles, &Microbenchmark::settles) != benchmarks.end())
      one->settles = nullptr;
    equations.emplace_back(*one, model.measurements.at(one->name), device, buffers);
  }

  // An early microbenchmark also depends a little on the later ones' parameters.
  constexpr int kRounds = 2;
  for (int round = 0; round < kRounds; ++round)
    for (const Equation& equation : equations) equation.settle(model);

  std::vector<Residual> residuals;
  residuals.reserve(equations.size());
  for (const Equation& equation : equations) residuals.push_back(equation.residual(model));
  return residuals;
}

}  // namespace fmha::calibration
