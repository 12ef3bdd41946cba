#pragma once

#include <cstdint>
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

/// The standard error of a median's logarithm, towards each side.
struct MedianError {
  double below;
  double above;
};

/// From the interval of `estimate_median`. A lone outlier says nothing of the median, so it cannot widen this far.
MedianError median_error(std::vector<double> samples);

/// How many standard errors a change must reach for the chance of any false alarm among `cases` to stay under 1%.
double critical_z(int64_t cases);

}  // namespace fmha
