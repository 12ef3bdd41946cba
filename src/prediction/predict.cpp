#include "prediction/predict.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "prediction/reasons.hpp"

namespace fmha::prediction {
namespace {

using UnitShares = std::array<double, kUnitNames.size()>;

double& at(UnitShares& shares, Unit unit) { return shares[static_cast<size_t>(unit)]; }

/// What the whole launch touches of a buffer. A sample's CTAs are taken to share no more with those left out than
/// neighbours do, or than the buffer's size forces.
double footprint(const BufferUse& use, const Placement& placement) {
  const auto distinct = static_cast<double>(use.distinct_bytes);
  const double unshared = static_cast<double>(use.new_bytes) * (use.is_written ? 1 : use.unmerged_share);
  return std::clamp(std::min(distinct, unshared) * placement.scale, distinct,
                    std::max(distinct, static_cast<double>(use.size_bytes)));
}

/// Which of a call's buffers are in the L2 when it reaches them.
class Residence {
 public:
  Residence(std::span<const Recording> launches, int64_t l2_bytes, CacheMode cache)
      : room_bytes_(static_cast<double>(l2_bytes) / 2) {  // each half of the L2 keeps its own copy of what it reads
    for (const Recording& launch : launches) {
      for (const BufferUse& use : launch.buffers) {
        Buffer& buffer = buffers_[use.address];
        buffer.bytes = std::max(buffer.bytes, footprint(use, launch.placement));
        buffer.is_read |= use.is_read;
        buffer.is_written |= use.is_written;
      }
    }
    double all_bytes = 0;
    for (const auto& [address, buffer] : buffers_) all_bytes += buffer.bytes;
    all_stay_ = cache == CacheMode::kWarm && all_bytes <= room_bytes_ * kWarmRoom;
  }

  std::vector<BufferTraffic> traffic_of(const Recording& launch) const {
    std::vector<BufferTraffic> traffic;
    for (const BufferUse& use : launch.buffers) {
      const Buffer& buffer = buffers_.at(use.address);
      const bool is_scratch = buffer.is_read && buffer.is_written && buffer.bytes <= room_bytes_;
      const double touched = static_cast<double>(std::max<int64_t>(1, use.new_bytes)) * launch.placement.scale;
      const double own_share = std::min(1.0, footprint(use, launch.placement) / touched);
      traffic.push_back({use.unmerged_share, all_stay_ || is_scratch ? 0 : own_share, is_scratch});
    }
    return traffic;
  }

 private:
  /// Data that only one SM reads needs no second copy.
  static constexpr double kWarmRoom = 1.5;

  struct Buffer {
    double bytes = 0;
    bool is_read = false;
    bool is_written = false;
  };

  double room_bytes_;
  bool all_stay_ = false;
  std::map<uint64_t, Buffer> buffers_;
};

class TimedLaunch {
 public:
  TimedLaunch(const Recording& recording, const CardModel& model, Duty duty, Conditions conditions)
      : recording_(recording), model_(model) {
    const Parameters& p = model.parameters;
    const bool uses_mma = std::ranges::any_of(recording.code->instructions, [](const SassInstruction& one) {
      return one.op == Op::kMma || one.op == Op::kWgmma || one.op == Op::kTmemMma;
    });
    conditions.clock_mhz = clock_mhz = uses_mma ? p.mma_clock_mhz : p.clock_mhz;
    play(conditions);
    clock_mhz = clock_under_load(duty);
    // Only the L2 and the memory keep their pace when the clock drops.
    constexpr double kSmallDrop = 0.02, kLittleUse = 0.4;
    if (clock_mhz < conditions.clock_mhz * (1 - kSmallDrop) &&
        std::max(at(busy, Unit::kL2), at(busy, Unit::kMemory)) > kLittleUse) {
      conditions.clock_mhz = clock_mhz;
      play(conditions);
    }
    overhead_us = recording.is_dependent ? p.dependent_launch_us : p.launch_us;
    if (recording.placement.cluster_ctas > 1) overhead_us += p.cluster_launch_us;
  }

  double running_us() const { return cycles_ / clock_mhz; }

  Replay replay;
  double clock_mhz = 0;
  double overhead_us = 0;
  UnitShares busy{};         ///< of the running time, over the whole card
  UnitShares busy_in_use{};  ///< over the SMs that the launch uses

 private:
  void play(const Conditions& conditions) {
    const Placement& placement = recording_.placement;
    replay = prediction::replay(recording_, model_.parameters, conditions);
    cycles_ = replay.end + (placement.rounds - 1) * replay.mean_end;
    const double in_use =
        std::min(1.0, static_cast<double>(placement.groups_in_use * placement.cluster_ctas) / model_.sm_count);
    for (size_t unit = 0; unit < busy.size(); ++unit) {
      busy_in_use[unit] = std::min(1.0, replay.busy[unit] * placement.rounds / cycles_);
      busy[unit] = busy_in_use[unit] * (static_cast<Unit>(unit) < Unit::kL2 ? in_use : 1);
    }
  }

  double clock_under_load(Duty duty) {
    constexpr double kLowestShare = 0.4;
    const Parameters& p = model_.parameters;
    const double duty_share = cycles_ / (cycles_ + p.launch_us * clock_mhz);
    const double load = duty_share * (at(busy, Unit::kTensor) + p.memory_load * at(busy, Unit::kMemory) +
                                      p.l2_load * at(busy, Unit::kL2) + p.issue_load * at(busy, Unit::kIssue));
    const bool is_burst = duty == Duty::kBurst;
    const double excess = std::max(0.0, load - (is_burst ? p.burst_knee : p.sustained_knee));
    return std::max(kLowestShare * clock_mhz,
                    clock_mhz - excess * (is_burst ? p.burst_slope_mhz : p.sustained_slope_mhz));
  }

  const Recording& recording_;
  const CardModel& model_;
  double cycles_ = 0;
};

double rounded(double value, double step) { return std::round(value / step) / (1 / step); }

/// Keeps the largest, as shares of the whole call.
template <class Line>
void keep_largest(std::vector<Line>& lines, double time_us) {
  constexpr size_t kMostLines = 8;
  constexpr double kLeastShare = 0.005;
  for (Line& line : lines) line.share = rounded(line.share / time_us, 1e-3);
  std::erase_if(lines, [](const Line& line) { return line.share < kLeastShare; });
  std::ranges::stable_sort(lines, std::greater(), &Line::share);
  lines.resize(std::min(lines.size(), kMostLines));
}

std::string bound_of(const UnitShares& busy_us, double overhead_us, double time_us) {
  constexpr double kSaturated = 0.6;
  const auto* const busiest = std::ranges::max_element(busy_us);
  if (*busiest >= kSaturated * time_us) return std::string(kUnitNames[busiest - busy_us.begin()]);
  return overhead_us >= time_us / 2 ? "launch" : "latency";
}

}  // namespace

Prediction predict(std::span<const Recording> launches, const CardModel& model, int64_t l2_bytes,
                   const PredictionOptions& options, const std::function<void(const PlacedReplay&)>& watch) {
  const Residence residence(launches, l2_bytes, options.cache);
  Prediction prediction{.model = model.name, .accuracy = model.accuracy, .cache = options.cache, .duty = options.duty};
  UnitShares busy_us{}, busy_in_use_us{};
  double time_us = 0, overhead_us = 0, longest_us = 0;
  for (const Recording& recording : launches) {
    const TimedLaunch launch(recording, model, options.duty,
                             {.buffers = residence.traffic_of(recording), .keeps_all_work = static_cast<bool>(watch)});
    const double running_us = launch.running_us();
    if (watch) watch({recording, launch.replay, time_us + launch.overhead_us, launch.clock_mhz});
    time_us += launch.overhead_us + running_us;
    overhead_us += launch.overhead_us;
    for (size_t unit = 0; unit < busy_us.size(); ++unit) {
      busy_us[unit] += launch.busy[unit] * running_us;
      busy_in_use_us[unit] += launch.busy_in_use[unit] * running_us;
    }
    for (LineWait& wait : critical_waits(recording, launch.replay))
      prediction.waits.emplace_back(std::move(wait)).share *= running_us;
    for (BankConflict& conflict : bank_conflicts(recording, launch.replay)) {
      conflict.ways = rounded(conflict.ways, 0.1);
      prediction.bank_conflicts.emplace_back(std::move(conflict)).share *= running_us;
    }
    prediction.sampled |= recording.placement.scale > 1;
    if (running_us <= longest_us) continue;
    longest_us = running_us;
    prediction.clock_mhz = static_cast<int>(std::lround(launch.clock_mhz));
    prediction.timeline = timeline_of(recording, launch.replay, launch.clock_mhz);
    prediction.timeline.time_us = rounded(prediction.timeline.time_us, 1e-3);
  }

  prediction.time_us = rounded(time_us, 1e-3);
  prediction.bound = bound_of(busy_in_use_us, overhead_us, time_us);
  for (size_t unit = 0; unit < busy_us.size(); ++unit)
    prediction.busy.emplace(kUnitNames[unit], rounded(busy_us[unit] / time_us, 1e-3));
  keep_largest(prediction.waits, time_us);
  keep_largest(prediction.bank_conflicts, time_us);
  return prediction;
}

}  // namespace fmha::prediction
