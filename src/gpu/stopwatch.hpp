#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "gpu/gpu.hpp"

struct CUevent_st;
struct CUgraphExec_st;

namespace fmha {

/// Work captured once and replayed with no host time between its launches.
class Graph {
 public:
  Graph(Gpu& gpu, const std::function<void()>& enqueue_work);
  void replay() const;

 private:
  CUstream_st* stream_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

/// Times a span of a GPU's stream, and prepares the card for it.
class Stopwatch {
 public:
  explicit Stopwatch(Gpu& gpu);
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  /// Fills the L2 with other lines. It only reads, so that no write-back falls into the timed span.
  void evict_l2();
  /// Keeps the card waiting for a moment, so that the host has enqueued the timed work before the clock starts.
  void hold();
  void start();
  void stop();
  /// Waits for `stop`.
  double elapsed_us() const;

 private:
  Gpu& gpu_;
  std::shared_ptr<CUevent_st> start_;
  std::shared_ptr<CUevent_st> stop_;
  KernelHandle hold_;
  KernelHandle read_;
  DeviceAddress scratch_ = 0;
};

}  // namespace fmha
