#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/timing.hpp"

namespace fmha {

/// Empty where there is no NVML.
std::string nvml_driver_version();

/// Collects readings of one card's clock, power and throttle reasons. It changes no setting.
class CardMonitor {
 public:
  explicit CardMonitor(const std::string& pci_bus_id);

  void read();
  /// None where there is no NVML, or before the first reading.
  std::optional<CardState> summary() const;

 private:
  void* card_ = nullptr;
  std::vector<double> clocks_mhz_;
  std::vector<double> powers_w_;
  uint64_t throttle_bits_ = 0;
};

}  // namespace fmha
