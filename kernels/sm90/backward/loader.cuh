#pragma once

#include "ptx/bulk.cuh"
#include "ptx/tma.cuh"
#include "sm90/backward/shared.cuh"

namespace fmha::backward {

FMHA_DEVICE Step describe_step(const BackwardItem& item, int query, int batch_head) {
  const Band& band = item.band;
  u32 flags = (turn_of(item, query) == 0 ? Step::kFirst : 0) | (has_last_turn(item, query) ? Step::kLast : 0) |
              (query + kQueries > band.queries ? Step::kPadded : 0);
#pragma unroll
  for (int consumer = 0; consumer < Layout::kConsumers; ++consumer) {
    const int key = item.key + consumer * kPart;
    if (key + kPart > band.key_end(query) || key < band.key_begin(query + kQueries - 1))
      flags |= Step::kMasked << consumer;
  }
  return {query | flags, batch_head};
}

FMHA_DEVICE BoxCorner corner_of(const Params& params, const BackwardItem& item) {
  return {0, item.key, params.kv_heads.remainder(item.batch_kv_head), params.kv_heads.quotient(item.batch_kv_head)};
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
  bulk_load(shared.stats(stage), params.common.stats.block(step.batch_head, step.query()), kLayout.stats_bytes(), full);
}

/// The thread that draws the CTA's items, and loads all that they need.
FMHA_DEVICE void load_items(const Params& params, Shared shared) {
  auto items = shared.item_ring();
  auto kv = shared.kv_ring();
  auto stages = shared.q_ring();
  for (;; items.advance()) {
    const u32 ticket = draw_ticket(params.tickets, ~0u);
    const u64 entry = params.items + min(ticket, params.item_count - 1) * sizeof(BackwardItem);
    const Words4 band = load_constant_words(entry);
    Words4 rest = load_constant_words(entry + sizeof(Band));
    if (ticket >= params.item_count) rest[0] = u32(kNoItem);
    items.wait_empty();
    store_shared(shared.item(items.stage()), band);
    store_shared(shared.item(items.stage()) + sizeof(Band), rest);
    items.full().arrive();
    if (ticket >= params.item_count) return;

    bool has_keys = false;
    for_each_step(params, shared, items.stage(), [&](const BackwardItem& item, int query, int batch_head) {
      const Step step = describe_step(item, query, batch_head);
      if (!has_keys) prefetch_keys(params, item);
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
