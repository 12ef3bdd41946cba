#pragma once

#include "attention/backward/joiner.cuh"
#include "sm90/backward/dq_sums.cuh"

// A consumer keeps dK and dV of 64 keys in registers. It computes S and dP transposed, with a key in each row, so that
// P and dS are the A operands of dV and dK as they lie. dQ sums over both consumers' keys, so dS also goes through
// shared memory. Its product comes one step late, and by then the other consumer's dS is there without a wait. One
// step:
//
//   tensor cores   | S | dP     | dV      | dQ of the step before | dK             |
//   consumer           | P      | dS      |                       | hands dQ over  |

namespace fmha::backward {

/// Its part of dQ has `kDqColumns`.
template <int kDqColumns>
class Consumer {
 public:
  FMHA_DEVICE Consumer(const Params& params, Shared shared, int consumer, int warp)
      : params_(params), shared_(shared), consumer_(consumer), warp_(warp), outlet_(shared, consumer) {}

  FMHA_DEVICE void run() {
    for (;; __syncwarp(), items_.release()) {
      items_.wait_full();
      const BackwardItem item = shared_.read_item(items_.stage());
      if (uniform(item.batch_kv_head) == kNoItem) return;
      const int q_tiles = kHasPairMask ? shared_.row(params_, items_.stage()).count(item.q_begin, item.q_end)
                                       : (item.q_end - item.q_begin) / kQueries;
      const int steps = uniform(q_tiles * params_.common.group);
      if (steps > 0) {
        take_keys(item);
        step<true>();
#pragma unroll 1
        for (int i = 1; i < steps; ++i) step<false>();
        finish_item();
      } else {
        store_keys(params_.common.dv, kOperands.hdv, decltype(dv_){}, 0);
        store_keys(params_.common.dk, kOperands.hd, decltype(dk_){}, 0);
      }
      if constexpr (kDefers) write_deferred(params_, consumer_, warp_, shared_.read_deferred(items_.stage()));
    }
  }

 private:
  using DqPart = Registers<float, kDqColumns / 2>;

  static_assert(Layout::kStages <= 4);
  /// In registers, where dK and dV leave room for it. That spares shared memory a read of V in each step.
  static constexpr bool kKeepsV = max(kOperands.hd, kOperands.hdv) <= 96;
  static constexpr int kVSteps = max(kPartSteps, ceil_div(kOperands.hdv, Operands::kStepDepth));
  /// And two steps of K, unless a feature needs the last registers.
  static constexpr bool kKeepsSomeK =
      kKeepsV && !kHasPairRules && !kOperands.softcap && !kOperands.ragged && !kOperands.window;
  static constexpr int kKSteps = 2;
  static constexpr int kOwnBarrier = 1, kBothBarrier = 3;  // named; the first is one for each consumer

  template <bool kIsFirst>
  FMHA_DEVICE void step() {
    const Step now = take_queries();
    Pairs s, dp;
    Packed p, ds;
    issue_scores(s, 0);
    issue_dp(dp, 0);
    if constexpr (kLayout.is_narrow()) {
      Pairs next_s;
      Packed first_p, first_ds;
      issue_scores(next_s, 1);
      weigh_part<2>(s, first_p, now, 0);
      issue_dv(first_p, 0, !kIsFirst);
      differentiate_part<2>(s, dp, first_ds, 0);
      issue_dp(dp, 1);
      issue_dk(first_ds, 0, !kIsFirst);
      store_ds(first_ds, 0);
      weigh_part<2>(next_s, p, now, 1);
      issue_dv(p, 1, true);
      differentiate_part<1>(next_s, dp, ds, 1);
    } else {
      weigh_part<1>(s, p, now, 0);
      issue_dv(p, 0, !kIsFirst);
      differentiate_part<1>(s, dp, ds, 0);
    }

    constexpr int kLastPart = kQueries / kPart - 1;
    DqPart dq;
    if constexpr (!kIsFirst) issue_dq(dq);
    issue_dk(ds, kLastPart, !kIsFirst || kLastPart > 0);
    store_ds(ds, kLastPart);
    if constexpr (!kIsFirst) {
      wgmma_wait<1>(dq);
      ds_read_.release();
      hand_over(dq);
    }
    wgmma_wait<0>(dk_);
    pin(dv_);
    stages_.release();
    before_ = now;
  }

  FMHA_DEVICE void finish_item() {
    DqPart dq;
    issue_dq(dq);
    wgmma_wait<0>(dq);
    ds_read_.release();
    kv_.release();
    // Later tiles wait for a part that is added. One that completes a dQ waits for them, and so comes last.
    if (!completes_dq()) outlet_.add(shared_, consumer_, warp_, dq);
    const Joiner joiner(params_.slots, shared_.read_split(items_.stage()), consumer_ * kWarpgroupWarps + warp_,
                        consumer_ * kWarpgroupThreads * (sizeof(dk_) + sizeof(dv_)), warp_);
    if (joiner.join(dk_, dv_)) {
      store_keys(params_.common.dv, kOperands.hdv, dv_, 1);
      store_keys(params_.common.dk, kOperands.hd, dk_, params_.common.scale);
    }
    if (completes_dq()) complete(dq);
  }

  FMHA_DEVICE int thread_in_consumer() const { return warp_ * kWarpThreads + lane_index_afresh(); }

  FMHA_DEVICE void take_keys(const BackwardItem& item) {
    kv_.wait_full();
    const int own = consumer_ * kPart;
    const int begin = min(max(item.band.seen_begin() - item.key, own), own + kPart);
    const int end = min(max(item.band.seen_end() - item.key, begin), own + kPart);
    if (uniform(end - begin) < kPart) {
#pragma unroll 1
      for (int side = 0; side < 2; ++side) {
        const int from = side == 0 ? own : end, to = side == 0 ? begin : own + kPart;
        clear_rows(shared_.k(), kLayout.k(), from, to, thread_in_consumer(), kWarpgroupThreads);
        clear_rows(shared_.v(), kLayout.v(), from, to, thread_in_consumer(), kWarpgroupThreads);
      }
      fence_proxy_async();
      named_barrier_sync(kOwnBarrier + consumer_, kWarpgroupThreads);
    }
    if constexpr (kKeepsV) {
#pragma unroll
      for (int i = 0; i < kVSteps; ++i)
        v_[i] = ldmatrix(own_square(shared_.v() + i / kPartSteps * kLayout.v().panel_bytes(), i % kPartSteps));
#pragma unroll
      for (int i = 0; kKeepsSomeK && i < kKSteps; ++i) k_[i] = ldmatrix(own_square(shared_.k(), i));
      __syncwarp();
    }
  }

  FMHA_DEVICE int row_of_warp() const { return consumer_ * kPart + warp_ * QuadLayout::kWarpRows; }
  FMHA_DEVICE SharedAddress own_square(SharedAddress panel, int i) const { return square_of(panel, row_of_warp(), i); }

  FMHA_DEVICE Step take_queries() {
    stages_.wait_full();
    const Words2 words = load_shared_two_words(shared_.step(stages_.stage()));
    const Step step{u32(uniform(words[0])), uniform(words[1])};
    if (kOperands.ragged && step.is(Step::kPadded)) {
      const int begin = load_shared_word(shared_.item(items_.stage())) - step.query();
      const int thread = consumer_ * kWarpgroupThreads + thread_in_consumer();
      clear_rows(shared_.q(stages_.stage()), kLayout.q(), begin, kQueries, thread, kConsumerWarps * kWarpThreads);
      clear_rows(shared_.d_o(stages_.stage()), kLayout.d_o(), begin, kQueries, thread, kConsumerWarps * kWarpThreads);
      fence_proxy_async();
      named_barrier_sync(kBothBarrier, kConsumerWarps * kWarpThreads);
    }
    return step;
  }

  /// It keeps ptxas from lifting all the descriptors out of the loop, where they would spill.
  FMHA_DEVICE u32 zero() const { return u32(stages_.stage()) / 4; }

  /// pairs = the consumer's rows of `keys`, times one part of `queries` transposed. The first `kHeld` steps are in
  /// registers.
  template <int kColumns, int kHeld, int kCount>
  FMHA_DEVICE void issue_pairs(Pairs& pairs, const Registers<Words4, kCount>& held, SharedAddress keys,
                               Panels key_panels, SharedAddress queries, Panels query_panels, int part) const {
    const auto a = MatrixDescriptor::k_major(keys + (consumer_ + zero()) * kPartBytes);
    const auto b = MatrixDescriptor::k_major(queries + part * kPartBytes);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < ceil_div(kColumns, Operands::kStepDepth); ++i) {
      if (i < kHeld)
        wgmma<kElement, Major::kK>(pairs, held[i], step_along_rows(b, query_panels, i), i > 0);
      else
        wgmma<kElement, Major::kK>(pairs, step_along_rows(a, key_panels, i), step_along_rows(b, query_panels, i),
                                   i > 0);
    }
    wgmma_commit();
  }

  FMHA_DEVICE void issue_scores(Pairs& s, int part) const {
    issue_pairs<kOperands.hd, kKeepsSomeK ? kKSteps : 0>(s, k_, shared_.k(), kLayout.k(), shared_.q(stages_.stage()),
                                                         kLayout.q(), part);
  }

  FMHA_DEVICE void issue_dp(Pairs& dp, int part) const {
    issue_pairs<kOperands.hdv, kKeepsV ? kVSteps : 0>(dp, v_, shared_.v(), kLayout.v(), shared_.d_o(stages_.stage()),
                                                      kLayout.d_o(), part);
  }

  FMHA_DEVICE void issue_dv(const Packed& p, int part, bool accumulates) {
    issue_sums(dv_, p, shared_.d_o(stages_.stage()) + part * kPartBytes, kLayout.d_o(), accumulates);
  }

  FMHA_DEVICE void issue_dk(const Packed& ds, int part, bool accumulates) {
    issue_sums(dk_, ds, shared_.q(stages_.stage()) + part * kPartBytes, kLayout.q(), accumulates);
  }

  FMHA_DEVICE void issue_dq(DqPart& dq) {
    constexpr int kPanelBytes = Layout::kKeys * Panels::kRowBytes;
    const auto a = MatrixDescriptor::mn_major(
        shared_.ds(ds_read_.stage()) + (kLayout.is_narrow() ? consumer_ * kPanelBytes : 0), kPanelBytes);
    const auto b = MatrixDescriptor::mn_major(
        shared_.k() + ((kLayout.is_narrow() ? 0 : consumer_) + zero()) * kPanelBytes, kPanelBytes);
    ds_read_.wait_full();
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < Layout::kKeys; key += Operands::kStepDepth)
      wgmma<kElement, Major::kMn, Major::kMn>(dq, a.advanced(key * Panels::kRowBytes),
                                              b.advanced(key * Panels::kRowBytes), key > 0);
    wgmma_commit();
  }

  FMHA_DEVICE SharedAddress stats(int part) const { return shared_.stats(stages_.stage()) + part * RowStats::kBytes; }

  FMHA_DEVICE ThreadPairs own_pairs(Step step, int part) const {
    const BackwardItem item = kHasPairMask || kAlibiHeads > 0 ? shared_.read_item(items_.stage()) : BackwardItem{};
    return thread_pairs(params_.pairs, item.band, params_.heads.quotient(step.batch_head),
                        params_.heads.remainder(step.batch_head), item.key + row_of_warp(),
                        step.query() + part * kPart);
  }

  /// These two wait until only `kPending` batches of MMAs are in flight.
  template <int kPending>
  FMHA_DEVICE void weigh_part(Pairs& s, Packed& p, Step step, int part) const {
    const u32 shown = kHasPairMask && step.is(Step::kMasked << consumer_) ? shown_pairs(own_pairs(step, part)) : 0;
    const ColumnStats lse(stats(part));
    wgmma_wait<kPending>(s);
    cap(params_.common, s);
    if (step.is(Step::kMasked << consumer_)) {
      const BackwardItem item = shared_.read_item(items_.stage());
      mask(s, item.band, item.key + row_of_warp(), step.query() + part * kPart);
      if constexpr (kHasPairMask) mask_pairs(s, shown);
    }
    weigh(params_.common, s, p, lse, own_pairs(step, part));
  }

  template <int kPending>
  FMHA_DEVICE void differentiate_part(const Pairs& s, Pairs& dp, Packed& ds, int part) const {
    wgmma_wait<kPending>(dp);
    const ColumnStats d(stats(part) + RowStats::kHalfBytes);
    differentiate(s, dp, ds, d);
  }

  FMHA_DEVICE void store_ds(const Packed& ds, int part) {
    if (part == 0) ds_written_.wait_empty();
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i)
      stmatrix(own_square(shared_.ds(ds_written_.stage()) + part * kLayout.ds().panel_bytes(), i), ds[i]);
    if (part < kQueries / kPart - 1) return;
    fence_proxy_async();
    __syncwarp();
    if (lane_index() == 0) ds_written_.full().arrive();
    ds_written_.advance();
  }

  FMHA_DEVICE bool completes_dq() const { return !kHasDqPass && before_.is(Step::kLast); }

  FMHA_DEVICE void hand_over(DqPart& dq) {
    if (completes_dq())
      complete(dq);
    else
      outlet_.add(shared_, consumer_, warp_, dq);
  }

  FMHA_DEVICE void complete(DqPart& dq) {
    outlet_.complete(params_, shared_, consumer_, warp_, dq, before_, shared_.item(items_.stage()));
  }

  template <int kCount>
  FMHA_DEVICE void store_keys(const GlobalTensor& to, int columns, const Registers<float, kCount>& sums,
                              float factor) const {
    const BackwardItem item = shared_.read_item(items_.stage());
    store_gradient(to, params_.kv_heads.quotient(item.batch_kv_head), kv_head_of(params_, item),
                   item.key + row_of_warp(), item.band.keys, columns, sums, factor);
  }

  const Params& params_;
  Shared shared_;
  int consumer_;
  int warp_;
  DqOutlet outlet_;
  Ring<Layout::kItemStages> items_ = shared_.item_ring();
  Ring<1> kv_ = shared_.kv_ring();
  Ring<Layout::kStages> stages_ = shared_.q_ring();
  Ring<Layout::kDsStages> ds_written_ = shared_.ds_ring();
  Ring<Layout::kDsStages> ds_read_ = shared_.ds_ring();
  Step before_;                   ///< whose dQ is still to come
  Registers<Words4, kKSteps> k_;  ///< only if kKeepsSomeK
  Registers<Words4, kVSteps> v_;  ///< only if kKeepsV
  Registers<float, align_up(max(kOperands.hd, 32), 16) / 2> dk_;
  Registers<float, align_up(max(kOperands.hdv, 32), 16) / 2> dv_;
};

}  // namespace fmha::backward
