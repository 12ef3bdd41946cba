#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/diagnosis/known_faults.hpp"
#include "check/patterns.hpp"

namespace fmha {

enum class Detection : uint8_t {
  kUnreached,  ///< no case runs the faulty code
  kMissed,     ///< some do, and their inputs hide it
  kCaught,
};

/// What a sweep would make of a kernel with one known fault.
struct FaultReach {
  const KnownFault* fault;
  Detection detection = Detection::kUnreached;
  std::string problem_id;  ///< the first case that catches it
  std::string inputs;
  double ratio = 0;  ///< the largest error over its bound, there
};

/// Plants each known fault in an exact model of a kernel with tiles of 128 keys, and judges some rows of its output
/// on the patterns, smallest problem first.
std::vector<FaultReach> plant_known_faults(std::vector<Problem> problems, const std::vector<Pattern>& patterns,
                                           uint64_t seed);

}  // namespace fmha
