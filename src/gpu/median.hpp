#pragma once

#include <vector>

namespace fmha {

struct MedianEstimate {
  double median;
  double low;  ///< a 95% confidence interval; below six samples, just their range
  double high;

  bool within(double share) const { return high - median <= share * median && median - low <= share * median; }
};

/// From order statistics, so it assumes nothing of the distribution. `samples` must not be empty.
MedianEstimate estimate_median(std::vector<double> samples);

}  // namespace fmha
