#include "sim/timing/predictor.hpp"

#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "prediction/predict.hpp"
#include "sim/timing/launch_tracer.hpp"

namespace fmha::sim {
namespace {

std::vector<Span> spans_of(const prediction::PlacedReplay& placed, size_t cluster) {
  const size_t warps = placed.recording.clusters[cluster].warps.size();
  const size_t warps_in_cta = warps / placed.recording.placement.cluster_ctas;
  const auto nanoseconds = [&](double cycles) {
    return static_cast<uint64_t>(std::llround(1e3 * (placed.start_us + cycles / placed.clock_mhz)));
  };
  std::vector<Span> spans;
  for (size_t i = 0; i < warps; ++i) {
    const auto add = [&](Span::Kind kind, const auto& part) {
      if (part.pc == prediction::kUnknownPc) return;
      const Actor actor{part.pc, static_cast<uint16_t>(i / warps_in_cta), static_cast<uint16_t>(i % warps_in_cta)};
      spans.push_back({{nanoseconds(part.start), nanoseconds(part.end)}, kind, actor});
    };
    const prediction::WarpHistory& warp = placed.replay.warps[cluster * warps + i];
    for (const prediction::Stall& stall : warp.stalls) add(Span::Kind::kWait, stall);
    for (const prediction::Work& work : warp.work)
      if (work.unit != prediction::Unit::kEx2)
        add(work.unit == prediction::Unit::kTensor ? Span::Kind::kMma : Span::Kind::kCopy, work);
  }
  return spans;
}

}  // namespace

void Predictor::ask(const PredictionOptions& options) {
  if (model_) asked_ = options;
}

void Predictor::launch(const Grid& grid, std::vector<Watcher*>& watchers, const GridRunner& run, LaunchLog& log) {
  if (!asked_) return run(grid, log);
  TimedCode* code = nullptr;
  try {
    if (why_none_.empty()) code = &codes_.try_emplace(&grid.program, grid.program, grid.device.arch).first->second;
  } catch (const Error& error) {
    why_none_ = error.what();
  }
  if (!samples()) return code != nullptr ? trace_whole(grid, *code, watchers, run, log) : run(grid, log);
  if (code == nullptr) return;
  std::optional<prediction::Recording> recording;
  try {
    recording = record_sample(grid, *code, placement_of(grid, *code, model_.value().parameters), run, log);
  } catch (const TooLongToSample& error) {
    why_none_ = error.what();
  }
  if (!recording) return;
  recordings_.push_back(std::move(*recording));
  launches_.emplace_back(&grid.program, grid.shape);
}

void Predictor::trace_whole(const Grid& grid, TimedCode& code, std::vector<Watcher*>& watchers, const GridRunner& run,
                            LaunchLog& log) {
  LaunchTracer tracer(code, placement_of(grid, code, model_.value().parameters), kMaxTracedWork);
  const Watching watching(watchers, tracer);
  run(grid, log);
  if (tracer.is_over_budget()) {
    why_none_ = "the launch is too long to replay whole: add --predict-only";
    return;
  }
  recordings_.push_back(tracer.take_recording(grid));
  launches_.emplace_back(&grid.program, grid.shape);
}

void Predictor::finish(LaunchLog& log, const DeviceSpec& device, bool traces) {
  const std::optional<PredictionOptions> options = asked_;
  const auto launches = std::exchange(launches_, {});
  log.outcome.why_no_prediction = std::exchange(why_none_, {});
  const std::vector<prediction::Recording> recordings = take_recordings();
  if (!options || recordings.empty() || !log.outcome.why_no_prediction.empty() ||
      log.outcome.status != Outcome::Status::kCompleted)
    return;

  std::function<void(const prediction::PlacedReplay&)> add_to_trace;
  if (traces && !has_error(log.outcome.findings)) {
    log.trace = Trace(Trace::Clock::kPredicted);
    add_to_trace = [&](const prediction::PlacedReplay& placed) {
      const auto& [program, shape] = launches[&placed.recording - recordings.data()];
      for (size_t i = 0; i < placed.recording.clusters.size() && !log.trace.is_full(); ++i)
        log.trace.add(*program, shape, placed.recording.clusters[i].index, spans_of(placed, i));
    };
  }
  try {
    log.outcome.prediction = prediction::predict(recordings, model_.value(), device.l2_bytes, *options, add_to_trace);
  } catch (const Error& error) {
    log.outcome.why_no_prediction = error.what();
  }
}

std::vector<prediction::Recording> Predictor::take_recordings() {
  asked_.reset();
  launches_.clear();
  return std::exchange(recordings_, {});
}

}  // namespace fmha::sim
