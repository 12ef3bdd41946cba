#pragma once

#include <string>
#include <vector>

#include "abi/prefill.hpp"
#include "candidates/builtin/family.hpp"

// The planning that the persistent prefill kernels of all architectures share.

namespace fmha {

/// What a family adds to its PrefillLayout.
struct PrefillKernel {
  std::string path;
  std::string entry;
  int threads;
  int shared_bytes;
  int splits = 1;         ///< of each tile of the last wave
  int cluster_warps = 0;  ///< that hand in a result for each split
  int partial_bytes = 0;  ///< of one such result
  bool merges = true;     ///< its warps merge the splits themselves, and count their arrivals for that
  int l2_scale = 1;       ///< how many times an H100's the card's L2 is
  Tuning tuning;          ///< the family's own axes; each becomes a define
};

/// The clusters that run at once.
int prefill_workers(const abi::PrefillLayout& layout, const Tuning& requested, const DeviceSpec& device);

/// Below the decode kernels' for few rows; and below every kernel that gathers, where boxes are small.
int prefill_suitability(const Problem& problem, const DeviceSpec& device);

/// `own`, then the axes that `plan_prefill` reads or reports.
std::vector<TuningAxis> prefill_axes(std::vector<TuningAxis> own);

/// It sets the layout's `box_rows` and `streams`.
OrUnsupported<Plan> plan_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                 abi::PrefillLayout layout, const PrefillKernel& kernel);

/// For a plan that ends with the attention kernel. The grid's x becomes the number of split tiles; null if none is.
Launch* add_merge_launch(Plan& plan, std::string path, std::string entry, LaunchShape shape);

}  // namespace fmha
