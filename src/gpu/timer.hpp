#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/timing.hpp"
#include "gpu/gpu.hpp"

namespace fmha {

/// One candidate's calls, as the timer sees them. Call i of a graph reads input set i % sets.
class TimedCalls {
 public:
  virtual ~TimedCalls() = default;

  /// Comes before each capture, and ends the use of any earlier one. Returns how many of these calls it has room for.
  virtual int64_t reserve(int64_t calls) { return calls; }
  /// It must be fit for capture in a graph.
  virtual void enqueue(int64_t call) = 0;

  // These surround each sample, outside its timed span. The card is still busy with it during `at_stop`.
  virtual void before_sample() {}
  virtual void at_stop() {}
  virtual void after_sample() {}
  /// Once, at the end. `replay` enqueues the same graph again, untimed.
  virtual void after_samples(const std::function<void()>& /*replay*/) {}
};

/// Calls that need nothing done around them.
class PlainCalls final : public TimedCalls {
 public:
  explicit PlainCalls(std::function<void(int64_t)> enqueue_call) : enqueue_call_(std::move(enqueue_call)) {}
  void enqueue(int64_t call) override { enqueue_call_(call); }

 private:
  std::function<void(int64_t)> enqueue_call_;
};

/// How many copies of a problem's tensors to rotate over, when one call touches `touched_bytes` of a copy.
int64_t input_sets_for(int64_t touched_bytes, const TimingOptions& options, const DeviceSpec& device);

/// Times the calls round by round, so that drift hits all alike. `starting(i)` runs before each replay of call i.
/// Throws GpuFault.
std::vector<Timing> time_calls(Gpu& gpu, std::span<TimedCalls* const> calls, int64_t input_sets, int64_t touched_bytes,
                               const TimingOptions& options, const std::function<void(size_t)>& starting);

/// The same from a few short bursts: good enough to rank many calls, and not to report.
std::vector<Timing> screen_calls(Gpu& gpu, std::span<TimedCalls* const> calls, int64_t input_sets,
                                 int64_t touched_bytes, const TimingOptions& options,
                                 const std::function<void(size_t)>& starting);

}  // namespace fmha
