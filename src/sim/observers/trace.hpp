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
/// and MMAs. A tick of logical time is shown as a microsecond.
class Trace {
 public:
  void add(const Grid& grid, uint64_t cluster_index, std::span<const Span> spans);
  bool is_full() const;
  std::string json() const;

 private:
  std::string events_;
  int64_t processes_ = 0;
};

}  // namespace fmha::sim
