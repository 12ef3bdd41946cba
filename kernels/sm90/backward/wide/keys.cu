// dK, dV and dS of 64 keys above head dim 128, where one gradient fills a warpgroup's registers.
//
// The first warpgroup computes S and P, and sums dV. The second computes dP, takes P from the first, sums dK, and
// stores dS. Each does its arithmetic while the other's two products run. The two CTAs of a pair share Q and dO.
//
// Barrier   Filled by                    Released by                  When
// k, v      the loader                   each warp that reads it      the item's last S or dP has finished
// q, do     the loaders of both CTAs     each consumer warp of both   its product with that stage has finished
// weights   each warp of the first       each warp of the second      it has read P

#include "attention/backward/joiner.cuh"
#include "sm90/backward/wide/common.cuh"

namespace fmha::backward {

using Walk = KeysWalk<Layout::kSide>;
constexpr int kQStages = kLayout.q_stages();

struct Shared {
  SharedAddress start = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress barriers(int stages) const {
    return start + kLayout.barriers_offset() + ring_barrier_bytes(stages);
  }
  FMHA_DEVICE auto own_ring(bool of_v) const { return Ring<1>(barriers(of_v)); }
  FMHA_DEVICE auto q_ring() const { return Ring<kQStages>(barriers(2)); }
  FMHA_DEVICE auto do_ring() const { return Ring<Layout::kDoStages>(barriers(2 + kQStages)); }
  FMHA_DEVICE auto weight_ring() const {
    return Ring<Layout::kWeightStages>(barriers(2 + kQStages + Layout::kDoStages));
  }
  FMHA_DEVICE Mbarrier loaded() const { return {barriers(2 + kQStages + Layout::kDoStages + Layout::kWeightStages)}; }

  FMHA_DEVICE SharedAddress own(bool of_v) const { return start + (of_v ? kLayout.v_offset() : 0); }
  FMHA_DEVICE SharedAddress q(int stage) const { return start + kLayout.q_offset() + stage * kLayout.qk().bytes(); }
  FMHA_DEVICE SharedAddress d_o(int stage) const { return start + kLayout.do_offset() + stage * kLayout.v().bytes(); }
  FMHA_DEVICE SharedAddress stats(int stage) const { return start + kLayout.stats_offset() + stage * RowStats::kBytes; }

  FMHA_DEVICE void init_barriers() const {
    own_ring(false).init(kWarpgroupWarps);
    own_ring(true).init(kWarpgroupWarps);
    q_ring().init(Layout::kCtas * kConsumerWarps);
    do_ring().init(Layout::kCtas * kConsumerWarps);
    weight_ring().init(kWarpgroupWarps, kWarpgroupWarps);
    loaded().init(1);
  }
};

/// A stage is free only a moment before it is needed again, which is too short for a miss in the L2.
FMHA_DEVICE void prefetch_next(const Params& params, Walk walk) {
  walk.next(params);
  BoxCorner at{0, walk.query, walk.head(params), walk.batch};
  for (at[0] = cluster_rank() * Panels::kColumns; at[0] < kOperands.hd; at[0] += Layout::kCtas * Panels::kColumns) {
    tma_prefetch(params.q, at);
    tma_prefetch(params.d_o, at);
  }
}

FMHA_DEVICE void load_items(const Params& params, Shared shared) {
  RowLoader loader(shared.loaded());
  auto own = shared.own_ring(false);
  auto q = shared.q_ring();
  auto d_o = shared.do_ring();
  for_each_item<KeysItem>(params, [&](const Band& band, const auto& words, u64) {
    Walk walk(params, band, words);
    const auto load_own = [&](bool of_v) {
      own.beside(of_v).wait_empty();
      loader.load<false>(shared.own(of_v), of_v ? kLayout.v() : kLayout.qk(), of_v ? params.v : params.k,
                         {0, walk.key, walk.kv_head, walk.batch}, band.seen_begin(), band.seen_end(),
                         own.beside(of_v).full());
    };
#pragma unroll 1
    for (bool is_first = true; walk.steps > 0; is_first = false, walk.next(params), q.advance(), d_o.advance()) {
      const int head = walk.head(params);
      const BoxCorner rows{0, walk.query, head, walk.batch};
      const int end = kOperands.ragged ? band.queries : walk.query + kPart;  // else TMA gives zeros past the end
      if (is_first) load_own(false);
      q.wait_empty();
      loader.load<true>(shared.q(q.stage()), kLayout.qk(), params.q, rows, 0, end, q.full(), RowStats::kBytes);
      if (elect_one())
        bulk_load(shared.stats(q.stage()),
                  params.common.stats.block(walk.batch * params.heads.value + head, walk.query), RowStats::kBytes,
                  q.full());
      d_o.wait_empty();
      loader.load<true>(shared.d_o(d_o.stage()), kLayout.v(), params.d_o, rows, 0, end, d_o.full());
      if (is_first) {
        load_own(true);
        own.advance();
      }
      if (walk.steps > 1 && elect_one()) prefetch_next(params, walk);
    }
  });
}

/// The first warpgroup, or with `kOfDk` the second.
template <bool kOfDk>
class Consumer {
 public:
  FMHA_DEVICE Consumer(const Params& params, Shared shared, int warp)
      : params_(params), shared_(shared), row_of_warp_(warp * QuadLayout::kWarpRows) {}

  FMHA_DEVICE void run() {
    for_each_item<KeysItem>(params_, [&](const Band& band, const auto& words, u64 address) {
      Walk walk(params_, band, words);
      Sums sums{};
      if (walk.steps > 0) sum(walk, load_split(address)[3] + cluster_rank(), sums);
      const int warp = row_of_warp_ / QuadLayout::kWarpRows, before = kOfDk ? kLayout.v().columns : 0;
      const Joiner joiner(params_.slots, load_split(address), (2 * cluster_rank() + kOfDk) * kWarpgroupWarps + warp,
                          cluster_rank() * params_.slots.slot_bytes / Layout::kCtas + before * kPart * sizeof(float),
                          warp);
      if (!joiner.join(sums)) return;
      store_gradient(kOfDk ? params_.common.dk : params_.common.dv, walk.batch, walk.kv_head, walk.key + row_of_warp_,
                     band.keys, kOfDk ? kOperands.hd : kOperands.hdv, sums, kOfDk ? params_.common.scale : 1);
    });
    if (kOfDk && lane_index() == 0) bulk_wait_stores();
  }

 private:
  static constexpr Panels own_panels() { return kOfDk ? kLayout.v() : kLayout.qk(); }
  static constexpr Panels summed_panels() { return kOfDk ? kLayout.qk() : kLayout.v(); }
  static constexpr int kSteps = ceil_div(kOfDk ? kOperands.hdv : kOperands.hd, Operands::kStepDepth);
  /// Of K or V, in registers. Shared memory cannot feed both operands of every product.
  static constexpr int kHeldSteps = min(kSteps, summed_panels().columns < 256 ? 12 : 6);
  /// P goes to the second warpgroup in 16 bits. In fp16 it is lifted clear of the subnormals on its way.
  static constexpr float kLift = kElement == Element::kFp16 ? 1 << 14 : 1;
  using Sums = Registers<float, summed_panels().columns / 2>;

  FMHA_DEVICE void sum(Walk& walk, u32 block, Sums& sums) {
    own_.wait_full();
#pragma unroll
    for (int i = 0; i < kHeldSteps; ++i)
      held_[i] = ldmatrix(square_of(shared_.own(kOfDk) + i / kPartSteps * kPartBytes, row_of_warp_, i % kPartSteps));
    Pairs pairs;
    Packed weights;
    issue_pairs(pairs);
    finish_pairs(pairs, weights, walk);
#pragma unroll 1
    for (; walk.steps > 0; block += Layout::kCtas) {
      issue_sum(sums, weights);
      issue_pairs(pairs);
      store_ds(weights, block);
      finish_sum<1>(sums);
      finish_pairs(pairs, weights, walk);
    }
    issue_sum(sums, weights);
    store_ds(weights, block);
    finish_sum<0>(sums);
  }

  /// S or dP.
  FMHA_DEVICE void issue_pairs(Pairs& pairs) {
    const int stage = kOfDk ? do_.stage() : q_.stage();
    // The quotient is 0. It keeps ptxas from lifting all the descriptors out of the loop, where they would spill.
    const auto a = MatrixDescriptor::k_major(shared_.own(kOfDk) + u32(stage) / 4 * kPartBytes);
    const auto b = MatrixDescriptor::k_major(kOfDk ? shared_.d_o(stage) : shared_.q(stage));
    kOfDk ? do_.wait_full() : q_.wait_full();
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      if (i < kHeldSteps)
        wgmma<kElement, Major::kK>(pairs, held_[i], step_along_rows(b, own_panels(), i), i > 0);
      else
        wgmma<kElement, Major::kK>(pairs, step_along_rows(a, own_panels(), i), step_along_rows(b, own_panels(), i),
                                   true);
    }
    wgmma_commit();
  }

  /// Turns them into P or dS, and moves on to the next step.
  FMHA_DEVICE void finish_pairs(Pairs& pairs, Packed& weights, Walk& walk) {
    const auto own_pairs = [&] {
      return thread_pairs(params_.pairs, walk.band, walk.batch, walk.head(params_), walk.key + row_of_warp_,
                          walk.query);
    };
    const bool has_hidden_pair =
        !kOfDk && kHasPairMask && uniform(walk.row(params_).has_hidden_pair(walk.query, walk.key));
    const u32 shown = has_hidden_pair ? shown_pairs(own_pairs()) : 0;
    if (kOfDk) q_.wait_full();
    const ColumnStats stats(shared_.stats(q_.stage()) + (kOfDk ? RowStats::kHalfBytes : 0));
    wgmma_wait<0>(pairs);
    if (walk.steps == 1) own_.release();
    if constexpr (kOfDk) {
      do_.release<Layout::kCtas>();
      differentiate(take_weights(), pairs, weights, stats);
    } else {
      cap(params_.common, pairs);
      if (needs_mask(walk.band, walk.key, walk.query, kPart))
        mask(pairs, walk.band, walk.key + row_of_warp_, walk.query);
      if (has_hidden_pair) mask_pairs(pairs, shown);
      weigh(params_.common, pairs, weights, stats, own_pairs());
      pass_weights(pairs, weights);
      q_.release<Layout::kCtas>();
    }
    walk.next(params_);
  }

  /// dV or dK.
  FMHA_DEVICE void issue_sum(Sums& sums, const Packed& weights) {
    if (!kOfDk) do_.wait_full();
    issue_sums(sums, weights, kOfDk ? shared_.q(q_.stage()) : shared_.d_o(do_.stage()), summed_panels(), true);
  }

  template <int kPending>
  FMHA_DEVICE void finish_sum(Sums& sums) {
    wgmma_wait<kPending>(sums);
    kOfDk ? q_.release<Layout::kCtas>() : do_.release<Layout::kCtas>();
  }

  /// Both warpgroups have the same layout, so each thread has words of its own.
  FMHA_DEVICE SharedAddress own_weights(int i) const {
    return shared_.start + kLayout.weights_offset() + weights_.stage() * Layout::kBlockBytes +
           row_of_warp_ * Panels::kRowBytes + (i * kWarpThreads + lane_index()) * sizeof(Words4);
  }

  FMHA_DEVICE void pass_weights(const Pairs& sloped, Packed passed) {
#pragma unroll
    for (int i = 0; (kOperands.softcap || kLift != 1) && i < kPart / 2; i += 2)
      set_pair<kElement>(passed, i, sloped[i] * kLift, sloped[i + 1] * kLift);
    weights_.wait_empty();
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i) store_shared(own_weights(i), passed[i]);
    __syncwarp();
    if (lane_index() == 0) weights_.full().arrive();
    weights_.advance();
  }

  FMHA_DEVICE Pairs take_weights() {
    Packed passed;
    weights_.wait_full();
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i) passed[i] = load_shared_words(own_weights(i));
    __syncwarp();
    weights_.release();
    Pairs sloped;
#pragma unroll
    for (int i = 0; i < kPart / 2; ++i) sloped[i] = unpack(passed[i / 8][i / 2 % 4], i % 2) * (1 / kLift);
    return sloped;
  }

  /// Each warp stores its own rows of the block, as they lie in shared memory.
  FMHA_DEVICE void store_ds(const Packed& ds, u32 block) const {
    if constexpr (!kOfDk) return;
    const SharedAddress staging = shared_.start + kLayout.ds_offset();
    const int offset = row_of_warp_ * Panels::kRowBytes;
    if (lane_index() == 0) tma_wait_stores_read();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i) stmatrix(square_of(staging, row_of_warp_, i), ds[i]);
    fence_proxy_async();
    __syncwarp();
    if (lane_index() == 0) {
      bulk_store(params_.blocks + u64{block} * Layout::kBlockBytes + offset, staging + offset,
                 Layout::kBlockBytes / kWarpgroupWarps);
      tma_commit_stores();
    }
    __syncwarp();
  }

  const Params& params_;
  Shared shared_;
  int row_of_warp_;
  Ring<1> own_ = shared_.own_ring(kOfDk);
  Ring<kQStages> q_ = shared_.q_ring();
  Ring<Layout::kDoStages> do_ = shared_.do_ring();
  Ring<Layout::kWeightStages> weights_ = shared_.weight_ring();
  Registers<Words4, kHeldSteps> held_;
};

extern "C" __global__ __launch_bounds__(Layout::kThreads,
                                        1) void sm90_backward_keys(const __grid_constant__ Params params) {
  const Shared shared;
  run_roles([&] { shared.init_barriers(); }, [&] { load_items(params, shared); },
            [&](int consumer, int warp) {
              consumer == 0 ? Consumer<false>(params, shared, warp).run() : Consumer<true>(params, shared, warp).run();
            });
}

}  // namespace fmha::backward
