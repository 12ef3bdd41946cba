#include "gpu/timer.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "core/math.hpp"
#include "core/statistics.hpp"
#include "gpu/graph.hpp"
#include "gpu/nvml.hpp"
#include "gpu/stopwatch.hpp"

namespace fmha {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int64_t kColdL2s = 2;        // the other sets fill the L2 this many times between two uses of a set
constexpr int64_t kStreamingL2s = 16;  // a set this large evicts itself
constexpr int64_t kMaxInputSets = 512;
constexpr int64_t kMaxCallsPerGraph = 1024;
constexpr size_t kSamplesPerCardReading = 4;

struct Pace {
  double burst_us;
  double rest_per_burst;
  size_t min_samples;
};

constexpr Pace kMeasuring{.burst_us = 2'000, .rest_per_burst = 10, .min_samples = 7};
constexpr Pace kScreening{.burst_us = 500, .rest_per_burst = 2, .min_samples = 3};
constexpr double kMaxRestUs = 50'000;

// Under sustained load the power limit sets the clock for whichever kernel runs, and takes a while to settle.
constexpr double kHeatUs = 1'000'000;
constexpr double kSettleUs = 150'000;
constexpr double kSustainedSampleUs = 100'000;

int64_t sets_to_stay_cold(int64_t touched_bytes, const DeviceSpec& device) {
  if (touched_bytes >= kStreamingL2s * device.l2_bytes) return 1;
  return 1 + ceil_div(kColdL2s * device.l2_bytes, touched_bytes);
}

double microseconds_since(Clock::time_point start) { return Microseconds(Clock::now() - start).count(); }

void rest_after(double burst_us, Clock::time_point ended, const Pace& pace) {
  std::this_thread::sleep_until(ended + Microseconds(std::min(pace.rest_per_burst * burst_us, kMaxRestUs)));
}

/// A rough figure, to size the graph.
double estimate_call_us(Gpu& gpu, Stopwatch& stopwatch, TimedCalls& calls) {
  const Graph graph(gpu, calls.reserve(1), [&](int64_t call) { calls.enqueue(call); });
  graph.replay();
  stopwatch.hold();
  stopwatch.start();
  graph.replay();
  stopwatch.stop();
  return std::max(stopwatch.elapsed_us(), 1.0);
}

struct Rotation {
  int64_t sets;
  bool stays_cold;  ///< the sets alone keep each other out of the L2, so a graph may go round more than once
};

int64_t calls_per_graph(double call_us, const Rotation& rotation, const TimingOptions& options, const Pace& pace) {
  const int64_t per_burst = std::clamp<int64_t>(std::llround(pace.burst_us / call_us), 1, kMaxCallsPerGraph);
  if (options.cache == CacheMode::kCold && !rotation.stays_cold) return std::min(per_burst, rotation.sets);
  // Sustained replays follow each other with no eviction between, so each must end on a whole rotation.
  return options.duty == Duty::kSustained ? round_up(per_burst, rotation.sets) : per_burst;
}

/// One candidate's graph and samples.
class Series {
 public:
  Series(Gpu& gpu, Stopwatch& stopwatch, TimedCalls& work, const Rotation& rotation, const TimingOptions& options,
         const Pace& pace)
      : stopwatch_(stopwatch),
        work_(work),
        pace_(pace),
        monitor_(gpu.pci_bus_id()),
        call_us_(estimate_call_us(gpu, stopwatch, work)),
        calls_(work.reserve(calls_per_graph(call_us_, rotation, options, pace))),
        graph_(gpu, calls_, [&](int64_t call) { work.enqueue(call); }),
        timing_{.cache = options.cache, .duty = options.duty, .input_sets = rotation.sets} {
    const bool burst = options.duty == Duty::kBurst;
    timing_.l2_evicted = options.cache == CacheMode::kCold && (burst || !rotation.stays_cold);
    replays_ = burst || timing_.l2_evicted ? 1 : replays_in(kSustainedSampleUs);
    timing_.calls_per_sample = replays_ * calls_;
  }

  /// Enqueues about this much work, untimed.
  void run_for(double microseconds) const {
    for (int64_t i = replays_in(microseconds); i > 0; --i) graph_.replay();
  }

  void sample() {
    const bool burst = timing_.duty == Duty::kBurst;
    work_.before_sample();
    if (burst)
      stopwatch_.hold();
    else
      run_for(kSettleUs);
    if (timing_.l2_evicted) stopwatch_.evict_l2();
    stopwatch_.start();
    for (int64_t i = 0; i < replays_; ++i) graph_.replay();
    stopwatch_.stop();
    work_.at_stop();
    if (timing_.samples_us.size() % kSamplesPerCardReading == 0) monitor_.read();

    const double elapsed_us = stopwatch_.elapsed_us();
    timing_.samples_us.push_back(elapsed_us / static_cast<double>(timing_.calls_per_sample));
    const Clock::time_point stopped = Clock::now();
    work_.after_sample();
    if (burst) rest_after(elapsed_us, stopped, pace_);
  }

  bool precise(double precision) const {
    return timing_.samples_us.size() >= pace_.min_samples && estimate_median(timing_.samples_us).within(precision);
  }

  Timing result(double precision) const {
    const MedianEstimate estimate = estimate_median(timing_.samples_us);
    Timing timing = timing_;
    timing.median_us = estimate.median;
    timing.low_us = estimate.low;
    timing.high_us = estimate.high;
    timing.converged = precise(precision);
    timing.card = monitor_.summary();
    return timing;
  }

 private:
  int64_t replays_in(double microseconds) const {
    return std::max<int64_t>(1, std::llround(microseconds / (call_us_ * static_cast<double>(calls_))));
  }

  Stopwatch& stopwatch_;
  TimedCalls& work_;
  Pace pace_;
  CardMonitor monitor_;
  double call_us_;
  int64_t calls_;  ///< in the graph
  Graph graph_;
  int64_t replays_ = 1;  ///< in a sample
  Timing timing_;
};

std::vector<Timing> time_at(const Pace& pace, Gpu& gpu, std::span<TimedCalls* const> calls, int64_t input_sets,
                            int64_t touched_bytes, const TimingOptions& options,
                            const std::function<void(size_t)>& starting) {
  if (calls.empty()) return {};
  const Rotation rotation{input_sets, input_sets >= sets_to_stay_cold(touched_bytes, gpu.spec())};
  Stopwatch stopwatch(gpu);
  std::vector<Series> all;
  all.reserve(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    starting(i);
    all.emplace_back(gpu, stopwatch, *calls[i], rotation, options, pace);
    stopwatch.start();
    all.back().run_for(options.duty == Duty::kSustained && i + 1 == calls.size() ? kHeatUs : 0);
    stopwatch.stop();
    const double warm_up_us = stopwatch.elapsed_us();
    if (options.duty == Duty::kBurst) rest_after(warm_up_us, Clock::now(), pace);
  }

  const Clock::time_point start = Clock::now();
  const double budget_us = 1e6 * options.max_seconds * static_cast<double>(calls.size());
  const auto precise = [&](const Series& series) { return series.precise(options.precision); };
  for (size_t round = 0;
       round < pace.min_samples || (!std::ranges::all_of(all, precise) && microseconds_since(start) < budget_us);
       ++round) {
    for (size_t turn = 0; turn < all.size(); ++turn) {
      const size_t i = (turn + round) % all.size();  // no candidate is always first
      starting(i);
      all[i].sample();
    }
  }

  std::vector<Timing> timings;
  timings.reserve(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    timings.push_back(all[i].result(options.precision));
    starting(i);
    calls[i]->after_samples([&] { all[i].run_for(0); });
  }
  return timings;
}

}  // namespace

int64_t input_sets_for(int64_t touched_bytes, const TimingOptions& options, const DeviceSpec& device) {
  if (options.cache == CacheMode::kWarm) return 1;
  return std::min(sets_to_stay_cold(touched_bytes, device), kMaxInputSets);
}

std::vector<Timing> time_calls(Gpu& gpu, std::span<TimedCalls* const> calls, int64_t input_sets, int64_t touched_bytes,
                               const TimingOptions& options, const std::function<void(size_t)>& starting) {
  return time_at(kMeasuring, gpu, calls, input_sets, touched_bytes, options, starting);
}

std::vector<Timing> screen_calls(Gpu& gpu, std::span<TimedCalls* const> calls, int64_t input_sets,
                                 int64_t touched_bytes, const TimingOptions& options,
                                 const std::function<void(size_t)>& starting) {
  return time_at(kScreening, gpu, calls, input_sets, touched_bytes, {.cache = options.cache, .max_seconds = 0},
                 starting);
}

}  // namespace fmha
