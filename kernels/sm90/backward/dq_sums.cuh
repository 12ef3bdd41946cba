#pragma once

#include "attention/store_rows.cuh"
#include "ptx/bulk.cuh"
#include "ptx/tma.cuh"
#include "sm90/backward/shared.cuh"

// The KV tiles of a head add to a tile's dQ through fp32 sums. The first stores its part, the next ones add theirs, and
// the last loads the total and writes dQ. So nothing has to clear the sums before the kernel, or to convert them after
// it. A counter for each part says how many have been there. In a deterministic run, each waits for all those before
// it. An item waits only for items that were drawn before it, which are running or done.
//
// In a short launch those waits take longer than two more passes over the sums would. With kHasDqPass, no one waits.

namespace fmha::backward {

/// Of a part of dQ that starts at `column`, in whole groups of 8. The others lie at its end, and are not moved.
FMHA_DEVICE constexpr int used_columns(int column) { return align_up(min(max(kOperands.hd - column, 1), kPart), 8); }

FMHA_DEVICE int used_bytes(int consumer) {
  return (kLayout.is_narrow() || consumer == 0 ? used_columns(0) : used_columns(kPart)) * kPart * sizeof(float);
}

/// What the watcher tells an adder.
struct Turn {
  static constexpr u32 kNoPart = ~0u;

  u32 part;  ///< among the sums and among the counters
  u32 number_and_last;

  FMHA_DEVICE u32 number() const { return number_and_last / 2; }
  FMHA_DEVICE bool is_last() const { return number_and_last % 2; }
};

FMHA_DEVICE u32 first_part_of(const Params& params, int batch_head, int query) {
  return u32(params.common.stats.block_index(batch_head, query)) / (kQueries / RowStats::kQueries) * Layout::kConsumers;
}

/// The consumers share a tile's dQ by its queries if heads are narrow, and else by its columns.
template <int kCount>
FMHA_DEVICE void store_dq(const Params& params, int consumer, int warp, const Registers<float, kCount>& dq,
                          int batch_head, int query, int queries) {
  const int column = kLayout.is_narrow() ? 0 : consumer * kPart;
  GlobalTensor to = params.common.dq;
  to.address += column * kElementBytes;
  store_gradient(to, params.heads.quotient(batch_head), params.heads.remainder(batch_head),
                 query + (kLayout.is_narrow() ? consumer * kPart : 0) + warp * QuadLayout::kWarpRows, queries,
                 kOperands.hd - column, dq, params.common.scale);
}

/// Under a causal mask an item ends with the last turn at a Q tile, and would wait there for the slowest of those that
/// run beside it. So with narrow heads it defers, and an item that ends much later writes that dQ.
FMHA_DEVICE void write_deferred(const Params& params, int consumer, int warp, const BackwardItem& tile) {
#pragma unroll 1
  for (int query = uniform(tile.q_begin); query < uniform(tile.q_end); query += kQueries)
#pragma unroll 1
    for (int member = 0; member < params.common.group; ++member) {
      const int batch_head = tile.batch_kv_head * params.common.group + member;
      const u64 part = first_part_of(params, batch_head, query) + consumer;
      while (any_lane(load_acquire(params.common.turns + part * sizeof(u32)) <= turn_in_range(tile, query))) {
      }
      Registers<float, used_columns(0) / 2> dq{};
      add_fragment(dq, params.common.sums + part * Layout::kSumBytes, warp);
      store_dq(params, consumer, warp, dq, batch_head, query, tile.band.queries);
    }
}

/// The thread that polls the counters, ahead of the adders. They would fall behind if they waited for the L2 here too.
FMHA_DEVICE void watch_turns(const Params& params, Shared shared) {
  auto turns = shared.turn_ring(0);
  const auto tell_adders = [&](Turn turn) {
#pragma unroll 1
    for (int consumer = 0; consumer < Layout::kConsumers; ++consumer, turn.part += turn.part != Turn::kNoPart) {
      const u32 least = kIsDeterministic || turn.is_last() ? turn.number() : min(turn.number(), 1u);
      while (!kHasDqPass && least > 0 && load_acquire(params.common.turns + u64{turn.part} * sizeof(u32)) < least) {
      }
      turns.beside(consumer).wait_empty();
      store_shared(shared.turn(consumer, turns.stage()), __uint_as_float(turn.part),
                   __uint_as_float(turn.number_and_last));
      turns.beside(consumer).full().arrive();
    }
    turns.advance();
  };
  for (auto items = shared.item_ring();; items.advance()) {
    items.wait_full();
    if (shared.read_item(items.stage()).batch_kv_head == kNoItem) return tell_adders({Turn::kNoPart, 0});
    for_each_step(params, shared, items.stage(), [&](const BackwardItem& item, int query, int batch_head) {
      const Turn turn{first_part_of(params, batch_head, query),
                      2 * u32(shared.turn_of(params, items.stage(), item, query)) +
                          shared.completes(params, items.stage(), item, query)};
      if (turn.number() > 0 || !turn.is_last()) tell_adders(turn);
    });
    items.empty().arrive();
  }
}

/// The thread that moves one consumer's parts between shared memory and the sums.
FMHA_DEVICE void add_parts(const Params& params, Shared shared, int consumer) {
  auto turns = shared.turn_ring(consumer);
  for (auto buffer = shared.sum_ring(consumer);; buffer.advance(), turns.advance()) {
    turns.wait_full();
    const Words2 words = load_shared_two_words(shared.turn(consumer, turns.stage()));
    const Turn turn{words[0], words[1]};
    if (turn.part == Turn::kNoPart) return bulk_wait_stores();
    turns.empty().arrive();
    fence_proxy_async_global();
    const u64 sum = params.common.sums + u64{turn.part} * Layout::kSumBytes;
    if (turn.is_last()) {
      shared.sum_loaded(consumer).arrive_expecting(used_bytes(consumer));
      bulk_load(shared.sums(consumer), sum, used_bytes(consumer), shared.sum_loaded(consumer));
      buffer.wait_full();
      buffer.empty().arrive();
      continue;
    }
    buffer.wait_full();
    if (!kHasDqPass && turn.number() == 0)
      bulk_store(sum, shared.sums(consumer), used_bytes(consumer));
    else
      bulk_add_floats(sum, shared.sums(consumer), used_bytes(consumer));
    tma_commit_stores();
    tma_wait_stores_read();
    buffer.empty().arrive();
    if constexpr (kHasDqPass) continue;
    bulk_wait_stores();
    fence_proxy_async_global();
    add_release(params.common.turns + u64{turn.part} * sizeof(u32), 1);
  }
}

/// A consumer's end of this.
class DqOutlet {
 public:
  FMHA_DEVICE DqOutlet(Shared shared, int consumer) : buffer_(shared.sum_ring(consumer)) {}

  template <int kCount>
  FMHA_DEVICE void add(Shared shared, int consumer, int warp, const Registers<float, kCount>& dq) {
    const SharedAddress own = own_sums(shared, consumer, warp);
    buffer_.wait_empty();
#pragma unroll
    for (int i = 0; i < kCount; i += 4)
      if (i / 4 * kStride < used_bytes(consumer))
        store_shared(own + i / 4 * kStride, Floats4{dq[i], dq[i + 1], dq[i + 2], dq[i + 3]});
    fence_proxy_async();
    pass_buffer();
  }

  /// In its place, for the last turn.
  template <int kCount>
  FMHA_DEVICE void complete(const Params& params, Shared shared, int consumer, int warp, Registers<float, kCount>& dq,
                            Step step, SharedAddress item) {
    const SharedAddress own = own_sums(shared, consumer, warp);
    if (!step.is(Step::kFirst)) {
      shared.sum_loaded(consumer).wait(loaded_parity_);
      loaded_parity_ ^= 1;
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        if (i / 4 * kStride >= used_bytes(consumer)) continue;
        const Floats4 earlier = load_shared_floats(own + i / 4 * kStride);
#pragma unroll
        for (int j = 0; j < 4; ++j) dq[i + j] += earlier[j];
      }
      buffer_.wait_empty();  // passes at once, and keeps this end in step with the barrier's phases
      pass_buffer();
    }
    store_dq(params, consumer, warp, dq, step.batch_head, step.query(), load_shared_word(item));
  }

 private:
  static constexpr int kStride = kWarpgroupThreads * sizeof(Floats4);

  /// The sums keep the order of the registers, which no one else reads.
  FMHA_DEVICE static SharedAddress own_sums(Shared shared, int consumer, int warp) {
    return shared.sums(consumer) + (warp * kWarpThreads + lane_index_afresh()) * sizeof(Floats4);
  }

  FMHA_DEVICE void pass_buffer() {
    __syncwarp();
    if (lane_index() == 0) buffer_.full().arrive();
    buffer_.advance();
  }

  Ring<1> buffer_;
  u32 loaded_parity_ = 0;
};

}  // namespace fmha::backward
