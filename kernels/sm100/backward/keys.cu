// dK, dV and dS of 256 keys, by a pair of CTAs on tcgen05. A key is a lane of tensor memory, so P and dS are the A
// operands of dV and dK as they lie.
//
// Two warpgroups weigh, one writes dK and dV, and the last holds the MMA warp and three loaders.
//
// Barrier       One for each   Arrivals                 Says                                   Waited for by
// own, slot     buffer         both CTAs' loaders       it is loaded; or from the MMAs, free   MMA; its loader
// stats         stage          the loader               it is loaded; or from weighers, free   weighers; the loader
// computed      tile           MMA's commit             S or dP is ready                       weighers
// first_half    tile           both CTAs' weighers      half of P or dS has overwritten it     MMA
// second_half   tile           the same                 so has the rest                        MMA
// summed        gradient       MMA's commit             the item's last product is done        writers
// drained       gradient       both CTAs' writers       it is in registers                     MMA

#include "attention/backward/joiner.cuh"
#include "sm100/backward/issuer.cuh"
#include "sm100/backward/loaders.cuh"
#include "sm100/backward/weigher.cuh"

namespace fmha::backward {

constexpr int kIssuerRegisters = 56;
constexpr int kWriterRegisters = max(kLayout.qk().columns, kLayout.v().columns) > 128 ? 184 : 136;
constexpr int kWeigherRegisters = (512 - kIssuerRegisters - kWriterRegisters) / 2;

template <bool kIsDk>
FMHA_DEVICE void write_gradient(const Params& params, const Walk& walk, const Words4& split, int warp, u32 parity) {
  constexpr int kColumns = kIsDk ? kOperands.hd : kOperands.hdv, kChunks = ceil_div(kColumns, kTmemChunkColumns);
  const Buffers buffers;
  const int before = kIsDk ? kLayout.v().columns : 0;
  const Joiner joiner(params.slots, split, (2 * Pair::rank() + kIsDk) * kWarpgroupWarps + warp,
                      Pair::rank() * params.slots.slot_bytes / Layout::kCtas + before * kSide * sizeof(float), warp);
  Registers<PackedChunk, kChunks> packed{};
  if (walk.steps > 0) {
    const TmemAddress sums = buffers.tmem().quarter_of(warp).column(kIsDk ? kDkColumn : kDvColumn);
    joiner.begin();
    buffers.signal(Buffers::kSummed, kIsDk).wait(parity);
    tcgen05_fence_after_sync();
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      Chunk chunk = load_chunk(sums.column(i * kTmemChunkColumns));
      tmem_wait_loads();
      joiner.exchange(chunk, i * kWarpgroupThreads * sizeof(Chunk));
      packed[i] = pack_chunk(chunk, kIsDk ? params.common.scale : 1);
    }
    tell_leader(buffers.signal(Buffers::kDrained, kIsDk));
    joiner.end();
  }
  if (!joiner.is_last()) return;
  const RowWriter writer(kIsDk ? params.common.dk : params.common.dv, walk.batch, walk.kv_head,
                         walk.key + warp * kWarpThreads, walk.band.keys);
#pragma unroll
  for (int i = 0; i < kChunks; ++i) writer.write(packed[i], i * kTmemChunkColumns, kColumns);
}

FMHA_DEVICE void write_items(const Params& params, int warp) {
  u32 parity = 0;
  for_each_item<KeysItem>(params, [&](const Band& band, const auto& words, u64 address) {
    const Walk walk(params, band, words);
    if constexpr (kHasDv) write_gradient<false>(params, walk, load_split(address), warp, parity);
    if constexpr (kHasDk) write_gradient<true>(params, walk, load_split(address), warp, parity);
    parity ^= walk.steps > 0;
  });
}

FMHA_DEVICE void load_or_issue(const Params& params, int warp) {
  if (warp == 0) {
    SlotLoader loader(params);
    for_each_product(params, loader);
    loader.finish();
  } else if (warp == 1) {
    load_keys_and_values(params);
  } else if (warp == 2) {
    load_stats(params);
  } else if (Pair::rank() == 0) {
    Issuer issuer;
    for_each_product(params, issuer);
  }
}

extern "C" __global__ __launch_bounds__(Layout::kKeysThreads,
                                        1) void sm100_backward_keys(const __grid_constant__ Params params) {
  const int warp = warp_index();
  sync_cluster_relaxed();  // the peer must be running before an allocation
  if (warp == 0) Pair::alloc(Buffers().tmem_slot(), kTmemColumns);
  if (warp == 1 && elect_one()) Buffers().init_barriers();
  Pair::sync();

  if (warp < kWeighingWarps) {
    setmaxnreg_inc<kWeigherRegisters>();
    Weigher(params, warp_index_afresh()).run();
  } else if (warp < kWeighingWarps + kWarpgroupWarps) {
    setmaxnreg_inc<kWriterRegisters>();
    write_items(params, warp_index_afresh() % kWarpgroupWarps);
  } else {
    setmaxnreg_dec<kIssuerRegisters>();
    load_or_issue(params, warp_index_afresh() % kWarpgroupWarps);
  }
  Pair::sync();
  if (warp_index_afresh() == 0) Pair::dealloc(Buffers().tmem(), kTmemColumns);
}

}  // namespace fmha::backward
