#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sim/machine/grid.hpp"
#include "sim/machine/span.hpp"

namespace fmha::sim {

/// A trace in the JSON form that Perfetto opens: a process for each block, and threads for each warp's waits, copies
/// and MMAs. A tick of logical time is shown as a microsecond.
class Trace {
 public:
  void add(const Grid& grid, uint64_t cluster_index, std::span<const Span> spans);
  bool is_full() const;
  std::string json() const;

 private:
  std::string events_;
  int64_t processes_ = 0;
};

}  // namespace fmha::sim
