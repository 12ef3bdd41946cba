#pragma once

#include "attention/store_rows.cuh"
#include "ptx/bulk.cuh"
#include "ptx/tma.cuh"
#include "sm90/backward/shared.cuh"

// The KV tiles of a head add to a tile's dQ in the order of their keys, so the result repeats bit for bit. The first
// stores its fp32 sum, the next ones add theirs, and the last loads the total and writes dQ. So nothing has to clear
// the sums before the kernel, or to convert them after it. A counter for each part says whose turn it is. An item waits
// only for items that were drawn before it, which are running or done.

namespace fmha::backward {

using DqPart = Registers<float, kPart / 2>;

/// Calls `visit(item, query, batch_head)` for each step of the CTA, in one thread.
template <class Visit>
FMHA_DEVICE void follow_steps(const Params& params, Shared shared, Visit visit) {
  for (auto items = shared.item_ring();; items.advance()) {
    items.wait_full();
    if (shared.read_item(items.stage()).batch_kv_head == kNoItem) return;
    for_each_step(params, shared, items.stage(), visit);
    items.empty().arrive();
  }
}

/// The thread that polls the counters, ahead of the adders. They would fall behind if they waited for the L2 here too.
FMHA_DEVICE void watch_turns(const Params& params, Shared shared) {
  auto turns = shared.turn_ring(0);
  follow_steps(params, shared, [&](const BackwardItem& item, int query, int batch_head) {
    const int turn = turn_of(item, query);
    if (turn == 0) return;
#pragma unroll
    for (int consumer = 0; consumer < Layout::kConsumers; ++consumer) {
      while (load_acquire(params.common.turns + part_index(params, batch_head, query, consumer) * sizeof(u32)) !=
             turn) {
      }
      turns.beside(consumer).wait_empty();
      turns.beside(consumer).full().arrive();
    }
    turns.advance();
  });
}

/// The thread that moves one consumer's parts between shared memory and the sums.
FMHA_DEVICE void add_parts(const Params& params, Shared shared, int consumer) {
  auto turns = shared.turn_ring(consumer);
  auto buffer = shared.sum_ring(consumer);
  follow_steps(params, shared, [&](const BackwardItem& item, int query, int batch_head) {
    const int turn = turn_of(item, query);
    const bool is_last = has_last_turn(item, query);
    if (turn == 0 && is_last) return;
    if (turn > 0) {
      turns.wait_full();
      turns.empty().arrive();
      turns.advance();
      fence_proxy_async_global();
    }
    const i64 part = part_index(params, batch_head, query, consumer);
    const u64 sum = params.sums + part * Layout::kSumBytes;
    if (is_last) {
      shared.sum_loaded(consumer).arrive_expecting(Layout::kSumBytes);
      bulk_load(shared.sums(consumer), sum, Layout::kSumBytes, shared.sum_loaded(consumer));
    }
    buffer.wait_full();
    if (!is_last) {
      if (turn == 0)
        bulk_store(sum, shared.sums(consumer), Layout::kSumBytes);
      else
        bulk_add_floats(sum, shared.sums(consumer), Layout::kSumBytes);
      tma_commit_stores();
      tma_wait_stores_read();
    }
    buffer.empty().arrive();
    buffer.advance();
    if (is_last) return;
    bulk_wait_stores();
    fence_proxy_async_global();
    store_release(params.common.turns + part * sizeof(u32), turn + 1);
  });
}

/// A consumer's end of this.
class DqOutlet {
 public:
  FMHA_DEVICE DqOutlet(Shared shared, int consumer) : buffer_(shared.sum_ring(consumer)) {}

  FMHA_DEVICE void hand_over(const Params& params, Shared shared, int consumer, int warp, DqPart& dq, Step step,
                             SharedAddress item) {
    // The sums keep the order of the registers, which no one else reads.
    const SharedAddress own = shared.sums(consumer) + (warp * kWarpThreads + lane_index_afresh()) * sizeof(Floats4);
    constexpr int kStride = kWarpgroupThreads * sizeof(Floats4);
    if (!step.is(Step::kLast)) {
      buffer_.wait_empty();
#pragma unroll
      for (int i = 0; i < kPart / 2; i += 4)
        store_shared(own + i / 4 * kStride, Floats4{dq[i], dq[i + 1], dq[i + 2], dq[i + 3]});
      fence_proxy_async();
      return pass_buffer();
    }
    if (!step.is(Step::kFirst)) {
      shared.sum_loaded(consumer).wait(loaded_parity_);
      loaded_parity_ ^= 1;
#pragma unroll
      for (int i = 0; i < kPart / 2; i += 4) {
        const Floats4 earlier = load_shared_floats(own + i / 4 * kStride);
#pragma unroll
        for (int j = 0; j < 4; ++j) dq[i + j] += earlier[j];
      }
      buffer_.wait_empty();  // passes at once, and keeps this end in step with the barrier's phases
      pass_buffer();
    }
    const int column = kLayout.is_narrow() ? 0 : consumer * kPart;
    const int first_query = step.query() + (kLayout.is_narrow() ? consumer * kPart : 0) + warp * QuadLayout::kWarpRows;
    const int queries = load_shared_word(item);
    const int batch = params.heads.quotient(step.batch_head), head = params.heads.remainder(step.batch_head);
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const int query = first_query + QuadLayout::row_in_warp(row, lane_index_afresh());
      store_row<kElement>(params.common.dq.row_address(batch, head, query) + column * kElementBytes,
                          query < queries ? kOperands.hd - column : 0, dq, row, params.common.scale);
    }
  }

 private:
  FMHA_DEVICE void pass_buffer() {
    __syncwarp();
    if (lane_index() == 0) buffer_.full().arrive();
    buffer_.advance();
  }

  Ring<1> buffer_;
  u32 loaded_parity_ = 0;
};

}  // namespace fmha::backward
