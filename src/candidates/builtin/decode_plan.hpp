#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/decode.hpp"
#include "candidates/builtin/family.hpp"
#include "device/arch.hpp"

// The planning of split-KV decode kernels. sm100-decode shares only its limits and its axes.

namespace fmha {

/// Up to this many query rows of a KV head, a problem is bound by reading K and V.
constexpr int kDecodeRows = 64;
/// The largest cluster that every card with clusters can launch.
constexpr int kPortableCluster = 8;
/// Of those, the largest that divides the splits.
int largest_cluster(int splits);

/// `own`, then the axes that set the rows and the splits.
std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own, int max_tile_m = kDecodeRows);

/// Above every other kernel's, or else below.
constexpr int decode_suitability(bool is_best) { return is_best ? 2 : -2; }

/// The most heads of a group that can share so many rows of a prefill kernel.
int widest_pack(const Problem& problem, int subtile_rows);
/// One query of many heads on one KV head lies in memory as many queries of one head do, and those need no `pack`. So
/// where the heads pack badly this gives that problem, and else the same.
Problem with_heads_as_queries(Problem problem, int subtile_rows);
/// The rows that a prefill kernel computes for each one of a decode kernel, which packs a group's heads without gaps.
double prefill_padding(const Problem& problem, int pack, int subtile_rows);
/// From this on, a decode kernel is quicker, though each of its rows costs more.
constexpr double kTooMuchPadding = 2.5;
/// Whether mma.sync, with its quicker start and merge, is done before wgmma's higher rate has paid.
bool is_too_small_for_wgmma(const Problem& problem, const DeviceSpec& device);

/// The query rows that can share a CTA: those of one KV head in the longest sequence, or under top-k of one query.
inline int64_t packed_rows(const Problem& problem) { return (problem.has_topk() ? 1 : problem.sq) * problem.group(); }

/// The rows and keys that there are to share out. It refers to its problem.
class DecodeWork {
 public:
  explicit DecodeWork(const Problem& problem);

  const Problem& problem() const { return problem_; }
  /// The most keys that one sequence's CTAs cover; under top-k, the most slots.
  int64_t longest_span() const { return longest_span_; }
  /// Of one KV head, in a sequence of so many queries.
  int64_t row_tiles(int tile_m, int64_t queries) const;
  /// The CTAs of a grid with no splits.
  int64_t units(int tile_m) const;
  /// Summed over those CTAs.
  int64_t keys_in_all(int tile_m) const { return splits_in_all(tile_m, 1); }
  /// The CTAs that have keys, if each takes so many.
  int64_t splits_in_all(int tile_m, int64_t keys_per_split) const;

 private:
  const Problem& problem_;
  std::vector<int64_t> spans_;  ///< of each distinct sequence
  int64_t longest_span_;
};

int decode_tile_m(const Problem& problem, const Tuning& requested);

struct KeySplit {
  int splits;
  int cluster;
};

KeySplit choose_split(const DecodeWork& work, int tile_m, int tile_n, const Tuning& requested,
                      const DeviceSpec& device);

struct DecodeKernel {
  std::string path;
  std::string entry;
  int splits;
  int key_multiple;  ///< a split starts on a multiple of this
  Tuning switches;   ///< more defines, which are no axes
  Tuning tuning;     ///< the axes that it is compiled for
};

/// A plan of one launch, whose first argument is the DecodeParams.
OrUnsupported<Plan> plan_decode(const DecodeWork& work, const abi::MergeLayout& merge, const DecodeKernel& kernel);

}  // namespace fmha
