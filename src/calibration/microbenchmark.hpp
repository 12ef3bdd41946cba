#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/timing.hpp"
#include "device/device.hpp"
#include "prediction/parameters.hpp"

namespace fmha::calibration {

/// One launch of a kernel in kernels/calibration. The last five numbers are those of `CalibrationParams`.
struct Microbenchmark {
  std::string name;  ///< the kernel's entry, and perhaps a slash and what sets this launch apart
  /// The parameter that it settles, once those of the microbenchmarks before it are known. Without one, it tests the
  /// model.
  double prediction::Parameters::* settles = nullptr;
  uint32_t ctas = 1;
  uint32_t threads = 32;
  uint32_t cluster = 1;
  uint32_t shared_kib = 0;
  CacheMode cache = CacheMode::kWarm;
  Duty duty = Duty::kBurst;
  int64_t bytes = 0;  ///< of the data that one call uses, where that is much
  uint32_t repeats = 0;
  uint32_t size = 128;
  uint32_t span = 1;
  uint32_t depth = 0;
  uint32_t sharers_log2 = 0;
  std::string file;

  KernelSource source() const { return {"calibration/" + file + ".cu", name.substr(0, name.find('/')), {}}; }
};

/// Those that this device can run. Where two settle one parameter, the later one counts.
std::vector<Microbenchmark> microbenchmarks(const DeviceSpec& device);

inline constexpr int64_t kDataBytes = int64_t{1} << 29;
inline constexpr int64_t kResultBytes = 256;

struct Buffers {
  DeviceAddress data;
  DeviceAddress results;
};

void enqueue(const Microbenchmark& benchmark, KernelHandle kernel, const Buffers& buffers, Device& device);

}  // namespace fmha::calibration
