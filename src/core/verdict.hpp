#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fmha {

/// An output beside the reference, on one set of inputs. A ratio is the largest error over its bound; NaN makes it
/// infinite.
struct Comparison {
  std::string inputs;  ///< a pattern's name, "file" or "timed"
  std::string method;  ///< "full", "repeated-rows" or "sampled-rows"
  bool passed = false;
  std::string reason;  ///< empty for a pass
  double cosine = 0;
  double worst_ratio = 0;
  double lse_worst_ratio = 0;
  std::optional<double> gain_ratio;
  int64_t compared_elements = 0;
  int64_t total_elements = 0;
  int64_t nan_count = 0;

  bool operator==(const Comparison&) const = default;
};

/// All the comparisons of one result, and the worst of each figure.
struct Verdict {
  double cosine = 0;
  double worst_ratio = 0;
  double lse_worst_ratio = 0;
  std::vector<Comparison> comparisons;

  bool operator==(const Verdict&) const = default;
};

}  // namespace fmha
