#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace fmha {

/// Exact counts by name: "registers", "spill_bytes", "mma_flops", ...
using Counters = std::map<std::string, int64_t>;

}  // namespace fmha
