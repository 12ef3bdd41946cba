#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "check/diagnosis/row_model.hpp"

namespace fmha {

/// What a model of a fault should suppose of the kernel.
struct KernelTraits {
  std::vector<int64_t> tile_keys = {128};
  std::vector<int64_t> splits = {2};
  double scale_factor = 1.02;  ///< the wrong softmax scale, over the right one
};

/// Takes one variant of a fault: words that complete "consistent with ...", and the row that it would give.
using GuessSink = std::function<void(std::string explanation, const Guess& guess)>;

/// A way in which attention kernels go wrong. It serves to name a failure, and to see whether a sweep would find it.
struct KnownFault {
  std::string_view cause;
  std::string_view summary;  ///< "an unmasked tail"
  std::string_view lacking;  ///< what a sweep that cannot reach it has: "no ragged sk"
  /// Gives the plainest variant first, and the same variants for all rows of a head. It gives none where the
  /// problem cannot reach the fault.
  void (*model)(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
  /// Set for a fault in an optional feature, which a sweep that does not use the feature need not hear of.
  bool (*concerns)(const Problem& problem) = nullptr;
};

/// Where two explain an output equally well, the earlier is named.
std::span<const KnownFault> known_faults();

}  // namespace fmha
