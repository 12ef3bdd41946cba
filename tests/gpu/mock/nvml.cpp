// An NVML whose card does not tell its power.
#include <cstdint>

namespace {
constexpr int kNotSupported = 3;

template <class T>
int answer(T* to, T value) {
  *to = value;
  return 0;
}
}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlSystemGetDriverVersion(char*, unsigned) { return kNotSupported; }
int nvmlDeviceGetHandleByPciBusId_v2(const char*, void** card) { return answer(card, static_cast<void*>(card)); }
int nvmlDeviceGetClockInfo(void*, int, unsigned* mhz) { return answer(mhz, 1755U); }
int nvmlDeviceGetPowerUsage(void*, unsigned*) { return kNotSupported; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void*, uint64_t* bits) { return answer(bits, uint64_t{0x4}); }
}
// NOLINTEND(readability-identifier-naming)
