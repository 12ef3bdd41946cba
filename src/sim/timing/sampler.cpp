#include "sim/timing/sampler.hpp"

#include <algorithm>
#include <array>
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
constexpr int64_t kLeastBudget = 12'000'000, kMostBudget = 64'000'000;
/// An item is a cluster, or a tile of a persistent one. One item more or less must change a sample little.
constexpr int64_t kItemsInSample = 16;
constexpr uint64_t kThinning = 8, kThinnest = 512;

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
    const int64_t budget = std::clamp(kItemsInSample * work_of_item(), kLeastBudget, kMostBudget);
    uint64_t thinning = 1;
    Attempt attempt = try_groups(1, thinning, budget);
    while (attempt.end == Attempt::End::kTooLong && thinning < kThinnest)
      attempt = try_groups(1, thinning *= kThinning, budget);
    if (attempt.end != Attempt::End::kRecorded && thinning > 1)
      attempt = try_groups(1, thinning = is_persistent() ? 1 : thinning, kMaxTracedWork);
    if (attempt.end == Attempt::End::kTooLong) return attempt;
    if (attempt.end == Attempt::End::kRecorded) {
      const int64_t affordable = budget / std::max<int64_t>(1, attempt.work);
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

  /// 0 if the launch has only one group's work, or cannot be thinned.
  int64_t work_of_item() {
    if (whole_.groups_in_use == 1) return 0;
    const Attempt thinnest = try_groups(1, kThinnest, kMostBudget / kItemsInSample);
    if (thinnest.recording) return thinnest.work / std::ssize(thinnest.recording->clusters);
    return thinnest.end == Attempt::End::kTooLong ? thinnest.work : 0;
  }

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
    const FirstReads* known_reads = placement.scale > 1 ? &neighbours_reads() : nullptr;
    LaunchTracer tracer = start_tracer(placement, max_work);
    Sample sample(placement.scale, placement.slots());
    const Grid grid = run(tracer, sample, shape, attempt.log);
    if (known_reads != nullptr) tracer.first_reads = *known_reads;
    attempt.work = tracer.work();
    if (tracer.waits_for_others()) return attempt;
    if (tracer.is_over_budget()) {
      attempt.end = Attempt::End::kTooLong;
    } else if (attempt.log.outcome.status == Outcome::Status::kCompleted) {
      attempt.end = Attempt::End::kRecorded;
      attempt.recording = tracer.take_recording(grid);
    }
    return attempt;
  }

  /// A sample's clusters lie far apart, so the first GPC's are each run for a moment.
  const FirstReads& neighbours_reads() {
    if (neighbours_reads_) return *neighbours_reads_;
    FirstReads& reads = neighbours_reads_.emplace();
    for (int cluster = 0; cluster < std::min(whole_.groups_in_gpc, whole_.groups_in_use); ++cluster) {
      LaunchTracer tracer = start_tracer(whole_, /*max_work=*/0);
      tracer.first_reads = std::move(reads);
      Sample sample(static_cast<double>(clusters_), 1, cluster);
      LaunchLog ignored;
      run(tracer, sample, grid_.shape, ignored);
      reads = std::move(tracer.first_reads);
    }
    return reads;
  }

  /// Takes back what the last run has written.
  LaunchTracer start_tracer(const Placement& placement, int64_t max_work) {
    if (undo_) undo_->swap();
    return {code_, placement, max_work, &undo_.emplace(grid_.memory)};
  }

  Grid run(LaunchTracer& tracer, Sample& sample, const LaunchShape& shape, LaunchLog& log) {
    options_.watchers = {&tracer};
    const Grid grid{grid_.program, options_, grid_.device, grid_.memory, shape, grid_.parameters, &sample};
    run_(grid, log);
    return grid;
  }

  const Grid& grid_;
  TimedCode& code_;
  const Placement& whole_;
  const GridRunner& run_;
  const uint64_t clusters_;
  SimOptions options_;
  std::optional<UndoLog> undo_;  ///< of the last attempt
  std::optional<FirstReads> neighbours_reads_;
};

/// The driver gives shared memory enough for as many CTAs as it allows, in one of these sizes, and the L1 the rest. A
/// loop over more than the L1 holds soon misses every time.
double local_miss_share(double local_bytes, double shared_bytes_of_cta, int ctas) {
  constexpr auto kSharedKib = std::to_array<double>({8, 16, 32, 64, 100, 132, 164, 196, 228});
  constexpr double kKibInSm = 256, kReservedKib = 1;
  const double needed_kib = std::min(kSharedKib.back(), ctas * (shared_bytes_of_cta / 1024 + kReservedKib));
  const double l1_bytes = 1024 * (kKibInSm - *std::ranges::lower_bound(kSharedKib, needed_kib));
  return std::min(1.0, std::pow(local_bytes / l1_bytes, 2));
}

}  // namespace

Placement placement_of(const Grid& grid, const TimedCode& code, const prediction::Parameters& parameters) {
  constexpr int kRegistersInScheduler = 16384, kSchedulers = 4, kRegisterUnit = 8;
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
  const double local_bytes = resident * warps * kWarpSize * code.machine_code->local_bytes;
  return {.cluster_ctas = ctas,
          .clusters_in_group = on_sm,
          .groups_in_gpc = std::max(1, gpc / ctas),
          .groups_in_use = groups,
          .recorded_groups = groups,
          .local_miss_share = local_miss_share(local_bytes, grid.shape.shared_bytes, by_memory)};
}

std::optional<prediction::Recording> record_sample(const Grid& grid, TimedCode& code, const Placement& whole,
                                                   const GridRunner& run, LaunchLog& log) {
  Attempt attempt = Sampler(grid, code, whole, run).sample();
  if (attempt.end == Attempt::End::kTooLong) throw TooLongToSample("even a sample of the launch is too long to replay");
  if (!attempt.recording) log.outcome = std::move(attempt.log.outcome);
  return std::move(attempt.recording);
}

}  // namespace fmha::sim
