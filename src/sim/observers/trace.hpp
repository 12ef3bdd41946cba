#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/machine/events.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

/// One bar of the trace.
struct Span : Interval {
  enum class Kind : uint8_t { kWait, kCopy, kMma };

  Kind kind;
  Actor actor;
};

class SpanObserver final : public Observer {
 public:
  using Observer::on;
  void on(const Warp& warp, WaitEnded wait) override { add(warp, Span::Kind::kWait, wait); }
  void on(const Warp& warp, CopyStarted copy) override { add(warp, Span::Kind::kCopy, copy); }
  void on(const Warp& warp, MmaStarted mma) override { add(warp, Span::Kind::kMma, mma); }

  std::vector<Span> spans;

 private:
  void add(const Warp& warp, Span::Kind kind, Interval interval);
};

/// A trace in the JSON form that Perfetto opens: a process for each CTA, and threads for each warp's waits, copies
/// and MMAs.
class Trace {
 public:
  /// A tick of logical time is shown as a microsecond. Spans in predicted time count nanoseconds.
  enum class Clock : uint8_t { kLogical, kPredicted };

  Trace() = default;
  explicit Trace(Clock clock) : clock_(clock) {}

  void add(const Program& program, const LaunchShape& shape, uint64_t cluster_index, std::span<const Span> spans);
  bool is_full() const;
  std::string json() const;

 private:
  Clock clock_ = Clock::kLogical;
  std::string events_;
  int64_t processes_ = 0;
};

}  // namespace fmha::sim
