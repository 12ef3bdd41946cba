#pragma once

#include "ptx/wgmma.cuh"
#include "sm90/backward/dq_sums.cuh"

// A consumer keeps dK and dV of 64 keys in registers. It computes S and dP transposed, with a key in each row, so that
// P and dS are the A operands of dV and dK as they lie. dQ sums over both consumers' keys, so dS also goes through
// shared memory. Its product comes one step late, and by then the other consumer's dS is there without a wait. One
// step:
//
//   tensor cores   | S | dP     | dV      | dQ of the step before | dK             |
//   consumer           | P      | dS      |                       | hands dQ over  |

namespace fmha::backward {

class Consumer {
 public:
  FMHA_DEVICE Consumer(const Params& params, Shared shared, int consumer, int warp)
      : params_(params), shared_(shared), consumer_(consumer), warp_(warp), outlet_(shared, consumer) {}

  FMHA_DEVICE void run() {
    for (;; __syncwarp(), items_.release()) {
      items_.wait_full();
      const BackwardItem item = shared_.read_item(items_.stage());
      if (uniform(item.batch_kv_head) == kNoItem) return;
      const int steps = uniform((item.q_end - item.q_begin) / kQueries * params_.common.group);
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
    }
  }

 private:
  static_assert(Layout::kStages <= 4);
  static constexpr int kPartSteps = kPart / Operands::kStepDepth;
  static constexpr int kPartBytes = kPart * Panels::kRowBytes;  // of a panel
  static constexpr int kOwnBarrier = 1, kBothBarrier = 3;       // named; the first is one for each consumer
  using Pairs = Registers<float, kPart / 2>;
  using Packed = Registers<Words4, kPartSteps>;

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
      wgmma_wait<2>(s);
      weigh(s, first_p, now, 0);
      issue_dv(first_p, 0, !kIsFirst);
      wgmma_wait<2>(dp);
      differentiate(s, dp, first_ds, 0);
      issue_dp(dp, 1);
      issue_dk(first_ds, 0, !kIsFirst);
      store_ds(first_ds, 0);
      wgmma_wait<2>(next_s);
      weigh(next_s, p, now, 1);
      issue_dv(p, 1, true);
      wgmma_wait<1>(dp);
      differentiate(next_s, dp, ds, 1);
    } else {
      wgmma_wait<1>(s);
      weigh(s, p, now, 0);
      issue_dv(p, 0, !kIsFirst);
      wgmma_wait<1>(dp);
      differentiate(s, dp, ds, 0);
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
    hand_over(dq);
    store_keys(params_.common.dv, kOperands.hdv, dv_, 1);
    store_keys(params_.common.dk, kOperands.hd, dk_, params_.common.scale);
  }

  /// Turns rows [begin, end) of a matrix into zeros. Memory that no query uses may hold NaN, and 0 times that is NaN.
  FMHA_DEVICE void clear_rows(SharedAddress start, Panels matrix, int begin, int end, int thread, int threads) const {
    constexpr int kChunks = Panels::kRowBytes / sizeof(Words4);
#pragma unroll 1
    for (int chunk = begin * kChunks + thread; chunk < end * kChunks; chunk += threads)
#pragma unroll
      for (int panel = 0; panel < matrix.count(); ++panel)
        store_shared(start + panel * matrix.panel_bytes() + chunk * sizeof(Words4), Words4{});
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
    if constexpr (kLayout.is_narrow()) {
#pragma unroll
      for (int i = 0; i < kPartSteps; ++i) {
        k_[i] = ldmatrix(own_square(shared_.k(), i));
        v_[i] = ldmatrix(own_square(shared_.v(), i));
      }
      __syncwarp();
    }
  }

  /// This lane's row of the i-th 16 by 16 square of its warp's keys.
  FMHA_DEVICE SharedAddress own_square(SharedAddress panel, int i) const {
    const int lane = lane_index();
    const int row = consumer_ * kPart + warp_ * QuadLayout::kWarpRows + lane % 16;
    return (panel + kLayout.ds().offset(row, lane / 16 * 8)) ^ (i * 16 * kElementBytes);
  }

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

  /// pairs = the consumer's rows of `keys`, times one part of `queries` transposed.
  template <int kColumns>
  FMHA_DEVICE void issue_pairs(Pairs& pairs, SharedAddress keys, Panels key_panels, const Packed& key_registers,
                               SharedAddress queries, Panels query_panels, int part) const {
    // The quotient is 0. It keeps ptxas from lifting all the descriptors out of the loop, where they would spill.
    const auto a = MatrixDescriptor::k_major(keys + (consumer_ + u32(stages_.stage()) / 4) * kPartBytes);
    const auto b = MatrixDescriptor::k_major(queries + part * kPartBytes);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < ceil_div(kColumns, Operands::kStepDepth); ++i) {
      if constexpr (kLayout.is_narrow())
        wgmma<kElement, Major::kK>(pairs, key_registers[i], step_along_rows(b, query_panels, i), i > 0);
      else
        wgmma<kElement, Major::kK>(pairs, step_along_rows(a, key_panels, i), step_along_rows(b, query_panels, i),
                                   i > 0);
    }
    wgmma_commit();
  }

  FMHA_DEVICE void issue_scores(Pairs& s, int part) const {
    issue_pairs<kOperands.hd>(s, shared_.k(), kLayout.k(), k_, shared_.q(stages_.stage()), kLayout.q(), part);
  }

  FMHA_DEVICE void issue_dp(Pairs& dp, int part) const {
    issue_pairs<kOperands.hdv>(dp, shared_.v(), kLayout.v(), v_, shared_.d_o(stages_.stage()), kLayout.d_o(), part);
  }

  /// sums += weights times one part of `queries`.
  template <int kCount>
  FMHA_DEVICE void issue_sums(Registers<float, kCount>& sums, const Packed& weights, SharedAddress queries,
                              Panels panels, int part, bool accumulates) const {
    const auto b = MatrixDescriptor::mn_major(queries + part * kPartBytes, panels.panel_bytes());
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i)
      wgmma<kElement, Major::kMn>(sums, weights[i], b.advanced(i * kPartBytes / kPartSteps), accumulates || i > 0);
    wgmma_commit();
  }

  FMHA_DEVICE void issue_dv(const Packed& p, int part, bool accumulates) {
    issue_sums(dv_, p, shared_.d_o(stages_.stage()), kLayout.d_o(), part, accumulates);
  }

  FMHA_DEVICE void issue_dk(const Packed& ds, int part, bool accumulates) {
    issue_sums(dk_, ds, shared_.q(stages_.stage()), kLayout.q(), part, accumulates);
  }

  /// The consumers share a tile's dQ by its queries if heads are narrow, and else by its columns.
  FMHA_DEVICE void issue_dq(DqPart& dq) {
    constexpr int kPanelBytes = Layout::kKeys * Panels::kRowBytes;
    const auto a = MatrixDescriptor::mn_major(
        shared_.ds(ds_read_.stage()) + (kLayout.is_narrow() ? consumer_ * kPanelBytes : 0), kPanelBytes);
    const auto b =
        MatrixDescriptor::mn_major(shared_.k() + (kLayout.is_narrow() ? 0 : consumer_ * kPanelBytes), kPanelBytes);
    ds_read_.wait_full();
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < Layout::kKeys; key += Operands::kStepDepth)
      wgmma<kElement, Major::kMn, Major::kMn>(dq, a.advanced(key * Panels::kRowBytes),
                                              b.advanced(key * Panels::kRowBytes), key > 0);
    wgmma_commit();
  }

  /// Of the four queries that this thread has in the i-th 16 of a part.
  FMHA_DEVICE Floats4 stats(int part, int i, int half) const {
    return load_shared_floats(shared_.stats(stages_.stage()) + part * RowStats::kBytes + half * RowStats::kHalfBytes +
                              RowStats::offset(i * 16 + QuadLayout::first_column()));
  }
  static constexpr int stat_of(int index) { return index / 4 % 2 * 2 + index % 2; }

  /// Packs P, and leaves in `s` what dP - D is to be multiplied by.
  FMHA_DEVICE void weigh(Pairs& s, Packed& p, Step step, int part) const {
    if (step.is(Step::kMasked << consumer_))
      weigh_as<true>(s, p, step, part);
    else
      weigh_as<false>(s, p, step, part);
  }

  template <bool kIsMasked>
  FMHA_DEVICE void weigh_as(Pairs& s, Packed& p, Step step, int part) const {
    PerRow<QuadLayout, int> begin{}, end{};  // the columns that each row's key is visible in
    if constexpr (kIsMasked) {
      const BackwardItem item = shared_.read_item(items_.stage());
      const int first = step.query() + part * kPart + QuadLayout::first_column();
#pragma unroll
      for (int row = 0; row < QuadLayout::kRows; ++row) {
        const int key = own_key(item, row);
        begin[row] = key < item.band.keys ? item.band.query_begin(key) - first : kPart;
        end[row] = item.band.query_end(key) - first;
      }
    }
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i) {
      const Floats4 lse = stats(part, i, 0);
#pragma unroll
      for (int index = 8 * i; index < 8 * i + 8; index += 2) {
        Weight pair[2];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const int row = QuadLayout::row_of(index), column = QuadLayout::column_of(index + j);
          const bool is_visible = !kIsMasked || (column >= begin[row] && (!kOperands.window || column < end[row]));
          pair[j] = weight_of(params_.common, s[index + j], lse[stat_of(index + j)], is_visible);
          s[index + j] = pair[j].sloped;
        }
        set_pair<kElement>(p, index, pair[0].p, pair[1].p);
      }
    }
  }

  FMHA_DEVICE void differentiate(const Pairs& s, const Pairs& dp, Packed& ds, int part) const {
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i) {
      const Floats4 d = stats(part, i, 1);
#pragma unroll
      for (int index = 8 * i; index < 8 * i + 8; index += 2)
        set_pair<kElement>(ds, index, s[index] * (dp[index] - d[stat_of(index)]),
                           s[index + 1] * (dp[index + 1] - d[stat_of(index + 1)]));
    }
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

  FMHA_DEVICE void hand_over(DqPart& dq) {
    outlet_.hand_over(params_, shared_, consumer_, warp_, dq, before_, shared_.item(items_.stage()));
  }

  FMHA_DEVICE int own_key(const BackwardItem& item, int row) const {
    return item.key + consumer_ * kPart + warp_ * QuadLayout::kWarpRows +
           QuadLayout::row_in_warp(row, lane_index_afresh());
  }

  template <int kCount>
  FMHA_DEVICE void store_keys(const GlobalTensor& to, int columns, const Registers<float, kCount>& sums,
                              float factor) const {
    const BackwardItem item = shared_.read_item(items_.stage());
    const int batch = params_.kv_heads.quotient(item.batch_kv_head),
              head = params_.kv_heads.remainder(item.batch_kv_head);
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const int key = own_key(item, row);
      store_row<kElement>(to.row_address(batch, head, key), key < item.band.keys ? columns : 0, sums, row, factor);
    }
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
  Step before_;   ///< whose dQ is still to come
  Packed k_, v_;  ///< only if heads are narrow
  Registers<float, kLayout.qk_columns() / 2> dk_;
  Registers<float, kLayout.v_columns() / 2> dv_;
};

}  // namespace fmha::backward
