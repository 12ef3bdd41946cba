#include "gpu/nvml.hpp"

#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "core/statistics.hpp"

namespace fmha {
namespace {

// NVML's header is not part of every toolkit, so the little that is needed of it is declared here.
constexpr int kSuccess = 0;
constexpr int kSmClock = 1;
constexpr std::array<std::pair<uint64_t, std::string_view>, 8> kThrottleReasons{{
    {0x2, "application-clocks"},
    {0x4, "power-cap"},
    {0x8, "hardware-slowdown"},
    {0x10, "sync-boost"},
    {0x20, "thermal"},
    {0x40, "hardware-thermal"},
    {0x80, "power-brake"},
    {0x100, "display-clocks"},
}};

struct Nvml {
  SharedLibrary library;
  int (*init)() = library.function<int()>("nvmlInit_v2");
  int (*driver_version)(char*, unsigned) = library.function<int(char*, unsigned)>("nvmlSystemGetDriverVersion");
  int (*find_card)(const char*,
                   void**) = library.function<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  int (*clock_mhz)(void*, int, unsigned*) = library.function<int(void*, int, unsigned*)>("nvmlDeviceGetClockInfo");
  int (*power_mw)(void*, unsigned*) = library.function<int(void*, unsigned*)>("nvmlDeviceGetPowerUsage");
  int (*throttle_bits)(void*, uint64_t*) =
      library.function<int(void*, uint64_t*)>("nvmlDeviceGetCurrentClocksThrottleReasons");
};

std::optional<Nvml> start_nvml() {
  const auto library = SharedLibrary::open({"libnvidia-ml.so.1"});
  if (!library) return std::nullopt;
  try {
    const Nvml loaded{*library};
    return loaded.init() == kSuccess ? std::optional(loaded) : std::nullopt;
  } catch (const EnvironmentError&) {
    return std::nullopt;
  }
}

const Nvml* nvml() {
  static const std::optional<Nvml> started = start_nvml();
  return started ? &*started : nullptr;
}

}  // namespace

std::string nvml_driver_version() {
  std::array<char, 96> version{};
  return nvml() && nvml()->driver_version(version.data(), version.size()) == kSuccess ? version.data() : "";
}

CardMonitor::CardMonitor(const std::string& pci_bus_id) {
  if (!nvml() || nvml()->find_card(pci_bus_id.c_str(), &card_) != kSuccess) card_ = nullptr;
}

void CardMonitor::read() {
  if (card_ == nullptr) return;
  // Each may be unsupported without the others.
  if (unsigned clock_mhz = 0; nvml()->clock_mhz(card_, kSmClock, &clock_mhz) == kSuccess)
    clocks_mhz_.push_back(clock_mhz);
  if (unsigned power_mw = 0; nvml()->power_mw(card_, &power_mw) == kSuccess) powers_w_.push_back(power_mw / 1000.0);
  if (uint64_t bits = 0; nvml()->throttle_bits(card_, &bits) == kSuccess) throttle_bits_ |= bits;
}

std::optional<CardState> CardMonitor::summary() const {
  if (clocks_mhz_.empty()) return std::nullopt;
  CardState state{.sm_clock_mhz = static_cast<int>(std::lround(estimate_median(clocks_mhz_).median))};
  if (!powers_w_.empty()) state.power_w = static_cast<int>(std::lround(estimate_median(powers_w_).median));
  for (const auto& [bit, name] : kThrottleReasons)
    if (throttle_bits_ & bit) state.throttle_reasons.emplace_back(name);
  return state;
}

}  // namespace fmha
