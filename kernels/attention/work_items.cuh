#pragma once

#include "abi/work_list.hpp"
#include "attention/pair_rules.cuh"
#include "attention/sequence.cuh"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

namespace fmha {

/// Where some packed rows of a KV head lie in Q, O and the LSE.
struct PackedRows {
  int batch;
  int kv_head;
  int first;
  int count;

  FMHA_DEVICE int position_of(const AttentionShape& shape, int row) const { return shape.group.quotient(first + row); }
  FMHA_DEVICE int head_of(const AttentionShape& shape, int row) const {
    return kv_head * shape.group.value + shape.group.remainder(first + row);
  }
  FMHA_DEVICE u64 address(const GlobalTensor& tensor, const AttentionShape& shape, int row) const {
    return tensor.row_address(batch, head_of(shape, row), position_of(shape, row));
  }
};

/// A place in a table of WorkItems. Fields are read when they are wanted, from the L1, to spare registers.
class ItemCursor {
 public:
  struct KvTiles {
    int begin;
    int end;
    int of_range;
    int split;
  };
  struct Keys {
    int first;
    int end;
    int diagonal;
    int splits;
  };

  FMHA_DEVICE ItemCursor(const u64& table, u32 index) : table_(table), index_(index) {}

  FMHA_DEVICE void advance(u32 items) { index_ += items; }

  /// For a whole warp.
  FMHA_DEVICE KvTiles kv_tiles() const {
    const Words4 words = read(0);
    return {uniform(words[0]), uniform(words[1]), uniform(words[2]), uniform(words[3])};
  }
  /// Those from `skipped` on.
  FMHA_DEVICE PackedRows rows(int skipped = 0) const {
    const Words4 words = read(1);
    return {int(words[0]), int(words[1]), int(words[2]) + skipped, int(words[3]) - skipped};
  }
  FMHA_DEVICE Keys keys() const { return __builtin_bit_cast(Keys, read(2)); }

 private:
  static_assert(sizeof(WorkItem) == sizeof(KvTiles) + sizeof(PackedRows) + sizeof(Keys));

  FMHA_DEVICE Words4 read(int vector) const {
    return reload_constant_words(table_ + u64{index_} * sizeof(WorkItem) + vector * sizeof(Words4));
  }

  const u64& table_;
  u32 index_;
};

/// The shape of an item's sequence. The item alone says which range a row sees, but not beside which key it lies.
FMHA_DEVICE AttentionShape item_shape(const AttentionShape& longest, const WorkList& work, int batch,
                                      const ItemCursor::Keys& keys) {
  if constexpr (kChunkKeys > 0 || kHasPairRules) return sequence_shape(longest, work.sequences, batch);
  return longest.of({.keys = keys.end, .diagonal = keys.diagonal});
}

/// The KV tiles of an item's range. Its rows may start anywhere in a tile of `kTileRows`.
template <int kTileRows>
FMHA_DEVICE ListedTiles listed_tiles(const WorkList& work, const PackedRows& rows) {
  return {work.pairs, rows.batch, rows.kv_head, int(u32(rows.first) / kTileRows)};
}

}  // namespace fmha
