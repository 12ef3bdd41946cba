#include "sim/timing/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/math.hpp"
#include "sim/launch/shape.hpp"
#include "sim/machine/sample.hpp"
#include "sim/timing/launch_tracer.hpp"

namespace fmha::sim {
namespace {

using prediction::Placement;

/// See `SharedTrace::work`. A core does some ten million a second.
constexpr int64_t kWorkOfSample = 12'000'000;

struct Attempt {
  enum class End : uint8_t { kRecorded, kTooLong, kFailed };

  End end = End::kFailed;
  int64_t work = 0;
  std::optional<prediction::Recording> recording;
  LaunchLog log;
};

class Sampler {
 public:
  Sampler(const Grid& grid, TimedCode& code, const Placement& whole, const GridRunner& run)
      : grid_(grid), code_(code), whole_(whole), run_(run), clusters_(volume(grid.clusters())) {
    options_.arch = grid.options.arch;
    options_.step_limit = grid.options.step_limit;
    options_.check_hazards = false;
    options_.print = [](std::string_view) {};
    options_.threads = grid.options.threads;
  }

  /// One group shows what a group costs. If it is too long, it is given ever less of its work.
  Attempt sample() {
    constexpr uint64_t kThinning = 8, kThinnest = 512;
    uint64_t thinning = 1;
    Attempt attempt = try_groups(1, thinning, kWorkOfSample);
    while (attempt.end == Attempt::End::kTooLong && thinning < kThinnest)
      attempt = try_groups(1, thinning *= kThinning, kWorkOfSample);
    if (attempt.end != Attempt::End::kRecorded && thinning > 1)
      attempt = try_groups(1, thinning = is_persistent() ? 1 : thinning, kMaxTracedWork);
    if (attempt.end == Attempt::End::kTooLong) return attempt;
    if (attempt.end == Attempt::End::kRecorded) {
      const int64_t affordable = kWorkOfSample / std::max<int64_t>(1, attempt.work);
      if (affordable <= 1 || whole_.groups_in_use == 1) return attempt;
      if (3 * affordable < 2 * int64_t{whole_.groups_in_use} || thinning > 1) {
        attempt =
            try_groups(static_cast<int>(std::min<int64_t>(affordable, whole_.groups_in_use)), thinning, kMaxTracedWork);
        if (attempt.end == Attempt::End::kRecorded) return attempt;
      }
    }
    // It is small, or its clusters need each other.
    return try_groups(whole_.groups_in_use, 1, kMaxTracedWork);
  }

 private:
  bool is_persistent() const { return std::cmp_less_equal(clusters_, whole_.slots()); }

  /// Runs what `groups` of the card would, or one in `thinning` of that. A persistent kernel is thinned by a wider
  /// grid, over which it spreads its work by itself.
  Attempt try_groups(int groups, uint64_t thinning, int64_t max_work) {
    Placement placement = whole_;
    placement.recorded_groups = groups;
    LaunchShape shape = grid_.shape;
    uint64_t clusters = clusters_;
    if (is_persistent()) {
      shape.grid[0] *= static_cast<uint32_t>(thinning);
      clusters *= thinning;
    }
    const uint64_t share = ceil_div(clusters * groups, whole_.groups_in_use);
    const uint64_t count =
        std::min(share, std::max<uint64_t>(share / thinning, is_persistent() ? 1 : placement.slots()));
    placement.rounds = static_cast<double>(share) / static_cast<double>(count);
    placement.scale = static_cast<double>(clusters) / static_cast<double>(count);

    Attempt attempt;
    if (undo_) undo_->swap();
    LaunchTracer tracer(code_, max_work, &undo_.emplace(grid_.memory));
    options_.watchers = {&tracer};
    Sample sample(placement.scale, placement.slots());
    const Grid grid{grid_.program, options_, grid_.device, grid_.memory, shape, grid_.parameters, &sample};
    run_(grid, attempt.log);
    attempt.work = tracer.work();
    if (tracer.waits_for_others()) return attempt;
    if (tracer.is_over_budget()) {
      attempt.end = Attempt::End::kTooLong;
    } else if (attempt.log.outcome.status == Outcome::Status::kCompleted) {
      attempt.end = Attempt::End::kRecorded;
      attempt.recording = tracer.take_recording(grid, placement);
    }
    return attempt;
  }

  const Grid& grid_;
  TimedCode& code_;
  const Placement& whole_;
  const GridRunner& run_;
  const uint64_t clusters_;
  SimOptions options_;
  std::optional<UndoLog> undo_;  ///< of the last attempt
};

}  // namespace

Placement placement_of(const Grid& grid, const TimedCode& code, const prediction::Parameters& parameters) {
  constexpr int kRegistersInScheduler = 16384, kSchedulers = 4, kRegisterUnit = 8;
  constexpr double kBytesInSm = 256 << 10;  // which shared memory and the L1 divide
  const auto ctas = static_cast<int>(volume(grid.shape.cluster));
  const auto warps = static_cast<int>(ceil_div(volume(grid.shape.block), kWarpSize));
  const int warp_registers = round_up(std::max(1, code.machine_code->registers), kRegisterUnit) * kWarpSize;
  const int by_registers = kRegistersInScheduler / warp_registers * kSchedulers / warps;
  const int by_memory = ctas_per_sm(grid.program, volume(grid.shape.block), grid.shape.shared_bytes, grid.device);
  // A cluster lies within a GPC, and every GPC has whole pairs of SMs.
  const auto gpc = static_cast<int>(std::max(1.0, parameters.sms_in_gpc));
  const int on_card = ctas <= 2 ? grid.device.sm_count / ctas : grid.device.sm_count / gpc * (gpc / ctas);
  const auto groups = static_cast<int>(std::min<uint64_t>(std::max(1, on_card), volume(grid.clusters())));
  const int on_sm = std::max(1, std::min(by_registers, by_memory));
  const double resident = std::min<double>(on_sm, static_cast<double>(volume(grid.clusters())) / groups);
  const double l1_bytes = kBytesInSm - resident * grid.shape.shared_bytes;
  const double local_bytes = resident * warps * kWarpSize * code.machine_code->local_bytes;
  return {.cluster_ctas = ctas,
          .clusters_in_group = on_sm,
          .groups_in_use = groups,
          .recorded_groups = groups,
          .local_miss_share = local_bytes > l1_bytes ? 1 - l1_bytes / local_bytes : 0};
}

std::optional<prediction::Recording> record_sample(const Grid& grid, TimedCode& code, const Placement& whole,
                                                   const GridRunner& run, LaunchLog& log) {
  Attempt attempt = Sampler(grid, code, whole, run).sample();
  if (attempt.end == Attempt::End::kTooLong) throw TooLongToSample("even a sample of the launch is too long to replay");
  if (!attempt.recording) log.outcome = std::move(attempt.log.outcome);
  return std::move(attempt.recording);
}

}  // namespace fmha::sim
