#pragma once

#include <span>
#include <vector>

#include "candidates/builtin/backward_steps.hpp"
#include "device/plan.hpp"

namespace fmha {

struct TilePiece {
  abi::BackwardItem tile;
  abi::Split split;
};

/// Evens out the work of a backward kernel's CTAs or pairs, by splitting the KV tiles that would end late.
class TileSplitter {
 public:
  TileSplitter(std::span<const abi::BackwardItem> tiles, const BackwardSteps& steps, int workers);

  /// Into how many pieces the longest of them is best cut.
  int best_pieces() const;
  std::vector<TilePiece> split(int pieces) const;

 private:
  int q_tiles_of(const abi::BackwardItem& tile) const { return (tile.q_end - tile.q_begin) / steps_.tile_queries(); }
  int64_t end_of(const std::vector<TilePiece>& pieces) const;

  std::span<const abi::BackwardItem> tiles_;
  const BackwardSteps& steps_;
  int workers_;
  std::vector<bool> is_late_;
  int longest_late_ = 1;  ///< in Q tiles
};

/// For pieces that were planned as if each KV head were `group_splits` neighbouring ones: makes all that share their
/// keys the pieces of one tile.
std::vector<TilePiece> joined_groups(std::vector<TilePiece> pieces, int group_splits);

int slots_for(const std::vector<TilePiece>& pieces);

/// Adds the workspaces of the SplitSlots at `offset_bytes` of an argument, unless there are no slots.
void add_split_slots(Plan& plan, Argument& argument, size_t offset_bytes, int64_t slots, int64_t slot_bytes);

}  // namespace fmha
