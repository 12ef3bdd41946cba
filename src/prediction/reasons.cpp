#include "prediction/reasons.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <tuple>

namespace fmha::prediction {
namespace {

std::pair<std::string, int> line_at(const Recording& recording, uint32_t pc) {
  return pc != kUnknownPc ? recording.source_line(pc) : std::pair<std::string, int>();
}

/// How much of each equal span of a time is covered.
class Coverage {
 public:
  static constexpr size_t kSpans = 240;

  Coverage(double start, double end) : start_(start), span_((end - start) / kSpans), shares_(kSpans) {}

  void add(double start, double end, double weight) {
    const double from = std::clamp<double>((start - start_) / span_, 0, kSpans);
    const double to = std::clamp<double>((end - start_) / span_, 0, kSpans);
    for (double span = std::floor(from); span < to; ++span)
      shares_[static_cast<size_t>(span)] += weight * (std::min(to, span + 1) - std::max(from, span));
  }
  std::string digits() const {
    std::string text;
    for (const double share : shares_) text += static_cast<char>('0' + std::lround(9 * std::clamp(share, 0.0, 1.0)));
    return text;
  }

 private:
  double start_;
  double span_;
  std::vector<double> shares_;
};

}  // namespace

std::vector<LineWait> critical_waits(const Recording& recording, const Replay& replay) {
  std::map<std::pair<uint32_t, Cause>, double> cycles;
  const WarpHistory* warp = &*std::ranges::max_element(replay.warps, {}, &WarpHistory::end);
  for (double time = warp->end; time > 0;) {
    const auto after = std::ranges::upper_bound(warp->stalls, time, {}, &Stall::end);
    if (after == warp->stalls.begin()) break;
    const Stall& stall = *std::prev(after);
    const bool moves = stall.source != kNoWarp;
    time = std::min(moves ? stall.source_time : stall.start, std::nextafter(stall.end, -1.0));
    cycles[{stall.pc, stall.cause}] += stall.end - time;
    if (moves) warp = &replay.warps[stall.source];
  }

  std::map<std::tuple<std::string, int, Cause>, double> by_line;
  for (const auto& [key, sum] : cycles) {
    const auto [file, line] = line_at(recording, key.first);
    by_line[{file, line, key.second}] += sum;
  }
  std::vector<LineWait> waits;
  for (const auto& [key, sum] : by_line) {
    const auto& [file, line, cause] = key;
    waits.push_back({file, line, std::string(kCauseNames[static_cast<size_t>(cause)]), sum / replay.end});
  }
  return waits;
}

std::vector<BankConflict> bank_conflicts(const Recording& recording, const Replay& replay) {
  std::map<std::pair<std::string, int>, BankUse> by_line;
  for (const BankUse& use : recording.banks) {
    if (use.wavefronts == use.fewest) continue;
    BankUse& sum = by_line[line_at(recording, use.pc)];
    sum.wavefronts += use.wavefronts;
    sum.fewest += use.fewest;
  }
  const double sm_cycles = replay.end * recording.placement.recorded_groups * recording.placement.cluster_ctas;
  std::vector<BankConflict> conflicts;
  for (const auto& [place, use] : by_line)
    conflicts.push_back({place.first, place.second,
                         static_cast<double>(use.wavefronts) / static_cast<double>(use.fewest),
                         static_cast<double>(use.wavefronts - use.fewest) / sm_cycles});
  return conflicts;
}

Timeline timeline_of(const Recording& recording, const Replay& replay, double clock_mhz) {
  const auto warps =
      std::span(replay.warps).first(recording.clusters.front().warps.size() / recording.placement.cluster_ctas);
  const double start = warps.front().start, end = std::ranges::max_element(warps, {}, &WarpHistory::end)->end;
  Timeline timeline{.time_us = (end - start) / clock_mhz};
  for (const auto& [unit, name] :
       {std::pair(Unit::kSmPort, "copies"), std::pair(Unit::kTensor, "tensor"), std::pair(Unit::kEx2, "ex2")}) {
    Coverage coverage(start, end);
    bool is_used = false;
    for (const WarpHistory& warp : warps) {
      for (const Work& work : warp.work) {
        if (work.unit != unit) continue;
        coverage.add(work.start, work.end, work.share);
        is_used = true;
      }
    }
    if (is_used) timeline.tracks.push_back({name, coverage.digits()});
  }
  for (size_t i = 0; i < warps.size(); ++i) {
    Coverage coverage(start, end);
    coverage.add(start, warps[i].end, 1);
    for (const Stall& stall : warps[i].stalls) coverage.add(stall.start, stall.end, -1);
    timeline.tracks.push_back({fmt::format("warp {}", i), coverage.digits()});
  }
  return timeline;
}

}  // namespace fmha::prediction
