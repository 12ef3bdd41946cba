#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace fmha {

/// One access or wait in a running kernel.
struct Site {
  std::string file;  ///< the kernel's own source, not an inlined wrapper
  int line = 0;
  std::optional<std::array<uint32_t, 3>> block;
  std::optional<int> warp;
  std::string instruction;
  int ptx_line = 0;

  bool operator==(const Site&) const = default;
};

/// Something that a kernel did wrong.
struct Finding {
  std::string kind;  ///< "deadlock", "race", ...
  std::string message;
  Site site;
  std::optional<Site> other;              ///< the second side of a conflict
  std::optional<uint64_t> schedule_seed;  ///< replays it on the simulator

  bool operator==(const Finding&) const = default;
};

}  // namespace fmha
