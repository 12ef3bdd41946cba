#pragma once

#include <cstdint>
#include <memory>

#include "gpu/gpu.hpp"

struct CUevent_st;

namespace fmha {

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
