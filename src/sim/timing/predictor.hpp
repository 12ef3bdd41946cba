#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/timing/sampler.hpp"

namespace fmha::sim {

/// The timing model's side of a simulated device.
class Predictor {
 public:
  explicit Predictor(std::optional<prediction::CardModel> model) : model_(std::move(model)) {}

  const std::optional<prediction::CardModel>& model() const { return model_; }
  /// For the launches up to the next `finish`. It does nothing where there is no model.
  void ask(const PredictionOptions& options);
  bool samples() const { return asked_ && asked_->samples; }

  /// Runs the launch, or a sample of it. `watchers` are those of the grid's options.
  void launch(const Grid& grid, std::vector<Watcher*>& watchers, const GridRunner& run, LaunchLog& log);
  /// Puts the prediction into the log, and turns its trace into predicted time.
  void finish(LaunchLog& log, const DeviceSpec& device, bool traces);
  /// In place of `finish`, for a caller that tries other parameters on them.
  std::vector<prediction::Recording> take_recordings();

 private:
  void trace_whole(const Grid& grid, TimedCode& code, std::vector<Watcher*>& watchers, const GridRunner& run,
                   LaunchLog& log);

  std::optional<prediction::CardModel> model_;
  std::map<const Program*, TimedCode> codes_;
  std::optional<PredictionOptions> asked_;
  std::vector<prediction::Recording> recordings_;
  std::vector<std::pair<const Program*, LaunchShape>> launches_;  ///< beside `recordings_`
  std::string why_none_;
};

}  // namespace fmha::sim
