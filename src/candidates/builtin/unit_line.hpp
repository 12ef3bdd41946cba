#pragma once

#include <cstdint>
#include <vector>

#include "abi/sm100_decode.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "problem/problem.hpp"

// The line on which sm100-decode numbers the KV tiles of all its units, and the stretches into which it is cut.

namespace fmha {

class UnitLine {
 public:
  /// Keys are counted from `first_key`. Each unit's length is rounded up to a multiple of `multiple`. With `lists`, a
  /// unit is as long as the longest list of its run.
  UnitLine(const Problem& problem, const abi::Sm100DecodeConfig& config, int64_t first_key, const PairTable& lists = {},
           int multiple = 1);

  /// Their `begin` and `end` mean something only if `tiles()` fits an int.
  const std::vector<abi::UnitRun>& runs() const { return runs_; }
  int64_t tiles() const { return tiles_; }
  int64_t units() const { return units_; }
  int64_t longest_unit() const { return longest_unit_; }

  /// Of one length, except for the last.
  std::vector<abi::Stretch> equal_stretches(int64_t cta_tiles) const;
  /// At most `ctas`, which should take the same time. A unit takes at least as long as `min_unit_tiles` KV tiles.
  std::vector<abi::Stretch> balanced_stretches(int ctas, int64_t min_unit_tiles) const;

 private:
  std::vector<abi::Stretch> stretches_from(const std::vector<int>& begins) const;

  std::vector<abi::UnitRun> runs_;
  int64_t tiles_ = 0;
  int64_t units_ = 0;
  int64_t longest_unit_ = 1;
};

/// The abi::TileList of each unit.
PairTable unit_lists(const Problem& problem, const abi::Sm100DecodeConfig& config, int64_t first_key);

/// One way to cut a line.
struct LineCut {
  int splits;  ///< of every unit; or 0 for stretches that take no notice of units
  int cluster;
  int64_t cta_tiles;
};

/// A cluster sends its results to its own CTAs, and a single KV tile leaves nothing to overlap.
inline bool wants_storer(const LineCut& cut) { return cut.cluster == 1 && cut.cta_tiles > 1; }

/// Every unit in so many stretches; in a ragged batch, the longest one.
LineCut cut_into_splits(const UnitLine& line, int splits, int cluster);

/// The cut for at most `sms` CTAs that should end first.
LineCut quickest_cut(const UnitLine& line, const abi::Sm100DecodeConfig& config, int sms);

}  // namespace fmha
