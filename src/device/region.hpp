#pragma once

#include <compare>
#include <cstdint>

namespace fmha {

/// Bytes of a device's memory.
struct Region {
  uint64_t address = 0;
  int64_t bytes = 0;

  auto operator<=>(const Region&) const = default;
};

}  // namespace fmha
