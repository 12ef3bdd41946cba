#pragma once

#include "attention/backward/stored_ds.cuh"

namespace fmha::backward {

/// A warp that loads 64 rows of a matrix at a time.
class RowLoader {
 public:
  FMHA_DEVICE explicit RowLoader(Mbarrier own) : own_(own) {}

  /// Gives `full` its arrival, which also expects `more_bytes`. Rows outside [begin, end) of the sequence become zeros.
  /// With `kIsShared`, the pair's other CTA makes the same call.
  template <bool kIsShared>
  FMHA_DEVICE void load(SharedAddress to, Panels matrix, const TensorMap& map, BoxCorner at, int begin, int end,
                        Mbarrier full, int more_bytes = 0) {
    begin = min(max(begin - at[1], 0), kPart);
    end = min(max(end - at[1], begin), kPart);
    if (end - begin < kPart) {
      if (lane_index() == 0) load_panels(to, matrix, map, at, own_);
      own_.wait(parity_);
      parity_ ^= 1;
      clear_rows(to, matrix, 0, begin, lane_index(), kWarpThreads);
      clear_rows(to, matrix, end, kPart, lane_index(), kWarpThreads);
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) full.arrive_expecting(more_bytes);
    } else if (elect_one()) {
      full.arrive_expecting(matrix.bytes() + more_bytes);
#pragma unroll
      for (int panel = 0; panel < matrix.count(); ++panel, at[0] += Panels::kColumns)
        if constexpr (!kIsShared)
          tma_load(to + panel * matrix.panel_bytes(), map, at, full);
        else if (panel % StoredDsLayout::kCtas == cluster_rank())
          tma_multicast(to + panel * matrix.panel_bytes(), map, at, full, (1 << StoredDsLayout::kCtas) - 1);
    }
  }

 private:
  Mbarrier own_;
  u32 parity_ = 0;
};

FMHA_DEVICE SharedAddress stage_at(int stage) { return dynamic_shared_memory() + stage * kDsLayout.dq_stage_bytes(); }
FMHA_DEVICE SharedAddress block_at(int stage, int part) {
  return stage_at(stage) + kDsLayout.qk().bytes() + part * StoredDsLayout::kBlockBytes;
}
FMHA_DEVICE auto stage_ring() {
  return Ring<kDsLayout.dq_stages()>(dynamic_shared_memory() + kDsLayout.dq_barriers_offset());
}
FMHA_DEVICE Mbarrier loaded() { return {stage_ring().full().address + ring_barrier_bytes(kDsLayout.dq_stages())}; }

FMHA_DEVICE QueriesItem item_of(const Band& band, const Registers<i32, 4>& words) {
  return {band, words[0], words[1], words[2], words[3]};
}

FMHA_DEVICE int first_query_of(const QueriesItem& item, int part) {
  return (item.query_and_flags / kPart + cluster_rank() * StoredDsLayout::kCtaBlocks + part) * kPart;
}

template <int kTileKeys>
FMHA_DEVICE auto step_row(const StoredDsParams& params, const QueriesItem& item, int key) {
  const int batch_kv_head = params.group.quotient(item.batch_head);
  return StepRow<kTileKeys / StoredDsLayout::kCtas, kTileKeys>(params.pairs, params.kv_heads.quotient(batch_kv_head),
                                                               params.kv_heads.remainder(batch_kv_head), key);
}

/// The 64 keys after these that an item takes, for a whole warp. It passes over the KV tiles that have stored nothing
/// for its queries, but always takes its first keys and its last.
template <int kTileKeys>
FMHA_DEVICE int keys_after(const StoredDsParams& params, const QueriesItem& item, int key) {
  key += kPart;
  if constexpr (kHasPairMask) {
    const int query = item.query_and_flags / kPart * kPart, last = (item.key_end - 1) / kPart * kPart;
#pragma unroll 1
    while (key < last &&
           uniform(step_row<kTileKeys>(params, item, key).count(query, query + StoredDsLayout::kItemQueries)) == 0)
      key = min(align_up(key + 1, kTileKeys), last);
  }
  return key;
}

/// The loading warp of the second kernel.
template <int kTileKeys>
FMHA_DEVICE void load_keys_and_ds(const StoredDsParams& params) {
  RowLoader loader(loaded());
  auto stages = stage_ring();
  for_each_item<QueriesItem>(params, [&](const Band& band, const auto& words, u64) {
    const QueriesItem item = item_of(band, words);
    const int batch_kv_head = params.group.quotient(item.batch_head), member = params.group.remainder(item.batch_head);
    const u64 tiles = params.stored + u64(batch_kv_head) * params.tiles_per_head * sizeof(StoredKeys);
#pragma unroll 1
    for (int key = item.key_begin; key < item.key_end;
         key = keys_after<kTileKeys>(params, item, key), stages.advance()) {
      const Words4 tile = load_constant_words(tiles + key / kTileKeys * sizeof(StoredKeys));
      const StoredKeys stored{i32(tile[0]), i32(tile[1]), i32(tile[2])};
      stages.wait_empty();
      loader.load<true>(stage_at(stages.stage()), kDsLayout.qk(), params.k,
                        {0, key, params.kv_heads.remainder(batch_kv_head), params.kv_heads.quotient(batch_kv_head)},
                        band.seen_begin(), band.seen_end(), stages.full(),
                        StoredDsLayout::kCtaBlocks * StoredDsLayout::kBlockBytes);
#pragma unroll
      for (int part = 0; part < StoredDsLayout::kCtaBlocks; ++part) {
        const int query = first_query_of(item, part);
        const auto row = step_row<kTileKeys>(params, item, key);
        const int from_end = kHasPairMask ? row.packed(stored.q_end) - row.packed(query) : stored.q_end - query;
        const int step = (from_end / kPart - 1) * params.group.value + member;
        const u32 block = stored.first_block + step * (kTileKeys / kPart) + key % kTileKeys / kPart;
        const bool is_stored =
            kHasPairMask ? row.is(query, StepCell::kTaken) : query >= stored.q_begin && query < stored.q_end;
        if (elect_one())
          bulk_load(block_at(stages.stage(), part),
                    is_stored ? params.blocks + u64{block} * StoredDsLayout::kBlockBytes : params.zeros,
                    StoredDsLayout::kBlockBytes, stages.full());
      }
    }
  });
}

}  // namespace fmha::backward
