#pragma once

#include "ptx/bulk.cuh"
#include "ptx/dependent_launch.cuh"
#include "ptx/tma.cuh"
#include "sm90/backward/shared.cuh"

namespace fmha::backward {

/// Of the item in this stage.
FMHA_DEVICE Step describe_step(const Params& params, Shared shared, int stage, const BackwardItem& item, int query,
                               int batch_head) {
  const Band& band = item.band;
  const bool is_last = shared.completes(params, stage, item, query);
  u32 flags = (shared.turn_of(params, stage, item, query) == 0 ? Step::kFirst : 0) | (is_last ? Step::kLast : 0) |
              (query + kQueries > band.queries ? Step::kPadded : 0);
#pragma unroll
  for (int consumer = 0; consumer < Layout::kConsumers; ++consumer)
    if (kHasPairMask ? shared.row(params, stage).has_hidden_pair(query, consumer * kPart)
                     : needs_mask(band, item.key + consumer * kPart, query, kQueries))
      flags |= Step::kMasked << consumer;
  return {query | flags, batch_head};
}

FMHA_DEVICE BoxCorner corner_of(const Params& params, const BackwardItem& item) {
  return {0, item.key, kv_head_of(params, item), params.kv_heads.quotient(item.batch_kv_head)};
}

FMHA_DEVICE void prefetch_tensor_maps(const Params& params) {
  prefetch_tensor_map(params.q);
  prefetch_tensor_map(params.d_o);
  prefetch_tensor_map(params.k);
  prefetch_tensor_map(params.v);
}

FMHA_DEVICE void prefetch_keys(const Params& params, const BackwardItem& item) {
#pragma unroll 1
  for (BoxCorner at = corner_of(params, item); at[0] < kLayout.qk_columns(); at[0] += Panels::kColumns) {
    tma_prefetch(params.k, at);
    tma_prefetch(params.v, at);
  }
}

FMHA_DEVICE void load_queries(const Params& params, Shared shared, Step step, int stage, Mbarrier full) {
  store_shared(shared.step(stage), __uint_as_float(step.query_and_flags), __int_as_float(step.batch_head));
  full.arrive_expecting(kLayout.q().bytes() + kLayout.d_o().bytes() + kLayout.stats_bytes());
  const BoxCorner rows{0, step.query(), params.heads.remainder(step.batch_head),
                       params.heads.quotient(step.batch_head)};
  load_boxes(shared.q(stage), kLayout.q(), params.q, rows, full);
  load_boxes(shared.d_o(stage), kLayout.d_o(), params.d_o, rows, full);
  wait_for_earlier_launch();
  bulk_load(shared.stats(stage), params.common.stats.block(step.batch_head, step.query()), kLayout.stats_bytes(), full);
}

/// The thread that draws the CTA's items, and loads all that they need.
FMHA_DEVICE void load_items(const Params& params, Shared shared) {
  auto items = shared.item_ring();
  auto kv = shared.kv_ring();
  auto stages = shared.q_ring();
  // The edges of chunks leave too few registers for a ring's stage and parity, so one count then stands for both.
  constexpr bool kCounts = kChunkKeys > 0;
  for (u32 items_drawn = 0, steps_loaded = 0;; items.advance()) {
    if constexpr (kCounts) items = shared.item_ring().after(items_drawn++);
    const u32 ticket = draw_ticket(params.tickets, params.last_ticket);
    items.wait_empty();
    if (ticket >= params.item_count) {
      store_shared(shared.item(items.stage()) + sizeof(Band), __int_as_float(kNoItem));
      return items.full().arrive();
    }
    items.full().arrive_expecting(sizeof(Sm90BackwardItem));
    bulk_load(shared.item(items.stage()), params.items + ticket * sizeof(Sm90BackwardItem), sizeof(Sm90BackwardItem),
              items.full());
    items.wait_full();

    bool has_keys = false;
    for_each_step(params, shared, items.stage(), [&](const BackwardItem& item, int query, int batch_head) {
      const Step step = describe_step(params, shared, items.stage(), item, query, batch_head);
      if (!has_keys) prefetch_keys(params, item);
      if constexpr (kCounts) stages = shared.q_ring().after(steps_loaded++);
      stages.wait_empty();
      load_queries(params, shared, step, stages.stage(), stages.full());
      stages.advance();
      // K and V come after the first Q tile, whose stage is free long before their room is.
      if (has_keys) return;
      has_keys = true;
      kv.wait_empty();
      const BoxCorner keys = corner_of(params, shared.read_item(items.stage()));
      kv.full().arrive_expecting(kLayout.k().bytes() + kLayout.v().bytes());
      load_boxes(shared.k(), kLayout.k(), params.k, keys, kv.full());
      load_boxes(shared.v(), kLayout.v(), params.v, keys, kv.full());
      kv.advance();
    });
  }
}

}  // namespace fmha::backward
