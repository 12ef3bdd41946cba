// out[64][8] = in[0:64] in[64:72]^T + 1. One warp loads by TMA, and a warpgroup multiplies and stores.
#include "plant.cuh"

constexpr int kTiles = 6;
constexpr int kStages = 2;
constexpr int kRowBytes = 128;
constexpr int kStageBytes = 72 * kRowBytes;

struct Shared {
  alignas(1024) char stages[kStages][kStageBytes];
  float result[64][8];
  u64 full[kStages];
  u64 empty[kStages];
};

FMHA_DEVICE Mbarrier barrier_at(u64& bytes) { return {address_of(&bytes)}; }

FMHA_DEVICE void load_tile(u32 to, const TensorMap& map, int column, Mbarrier full) {
  if (PLANTED(wrong_rank))
    asm volatile(
        "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];" ::"r"(to),
        "l"(&map), "r"(column), "r"(full.address)
        : "memory");
  else
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, 0}], [%3];" ::"r"(
            to),
        "l"(&map), "r"(column), "r"(full.address)
        : "memory");
}

FMHA_DEVICE u64 descriptor(u32 address) {
  const u64 stride = PLANTED(stride_too_large) ? 16384 : 1024;
  const u64 version = PLANTED(blackwell_descriptor) ? 1 : 0;
  return address / 16 | stride / 16 << 32 | version << 46 | u64{1} << 62;
}

FMHA_DEVICE void multiply(float (&d)[4], u32 a, u32 b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "l"(descriptor(a)), "l"(descriptor(b)));
}

FMHA_DEVICE void wait_for_products(float (&d)[4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
}

FMHA_DEVICE void store_result(float* to, u32 from) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 2048;" ::"l"(to), "r"(from) : "memory");
}

FMHA_DEVICE void produce(Shared& shared, const TensorMap& map) {
  const int bytes = kStageBytes + (PLANTED(too_many_bytes) ? 1024 : PLANTED(too_few_bytes) ? -1024 : 0);
  for (int tile = 0; tile < kTiles; ++tile) {
    const Mbarrier full = barrier_at(shared.full[tile % kStages]);
    const Mbarrier empty = barrier_at(shared.empty[tile % kStages]);
    const u32 parity = (tile / kStages + (PLANTED(producer_waits_first) ? 0 : 1)) % 2;
    const u32 to = address_of(shared.stages[tile % kStages]) + (PLANTED(tile_misaligned) ? 64 : 0);
    const int column = tile * 64 + (PLANTED(box_misaligned) ? 3 : 0);

    empty.wait(parity);            // site: producer_waits_first
    full.arrive_expecting(bytes);  // other: too_many_bytes too_few_bytes
    // site: tile_misaligned box_misaligned wrong_rank map_on_stack
    // other: early_release no_full_wait stale_phase one_warp_skips_wait
    load_tile(to, map, column, full);
  }
}

FMHA_DEVICE void consume(Shared& shared, float (&d)[4]) {
  for (int tile = 0; tile < kTiles; ++tile) {
    const Mbarrier full = barrier_at(shared.full[tile % kStages]);
    const Mbarrier empty = barrier_at(shared.empty[tile % kStages]);
    const u32 a = address_of(shared.stages[tile % kStages]);
    const u32 parity = PLANTED(stale_phase) ? 0 : tile / kStages % 2;
    const bool is_last = tile == kTiles - 1;
    const bool skips_wait = is_last && (PLANTED(no_full_wait) || (PLANTED(one_warp_skips_wait) && threadIdx.x >= 96));

    // site: too_many_bytes too_few_bytes producer_counted init_not_published
    if (!skips_wait) full.wait(parity);
    if (!PLANTED(no_wgmma_fence)) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < kRowBytes; k += 32) {
      // site: early_release no_full_wait stale_phase no_wgmma_fence stride_too_large blackwell_descriptor
      // site: one_warp_skips_wait
      // other: no_wgmma_wait
      multiply(d, a + k, a + 64 * kRowBytes + k);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (PLANTED(early_release)) empty.arrive();
    if (!(PLANTED(no_wgmma_wait) && is_last)) wait_for_products(d);
    if (!PLANTED(early_release)) empty.arrive();  // site: warps_counted
  }
}

FMHA_DEVICE void finish(Shared& shared, const float (&d)[4], float* out) {
  float* corner = &shared.result[threadIdx.x / 32 * 16 + lane_index() / 4][lane_index() % 4 * 2];
  for (int i = 0; i < 4; ++i) {
    // site: no_wgmma_wait
    // other: no_proxy_fence no_epilogue_barrier
    corner[i / 2 * 64 + i % 2] = d[i];
  }
  if (!PLANTED(no_proxy_fence)) asm volatile("fence.proxy.async;" ::: "memory");
  const int threads = PLANTED(warp_missing) ? 160 : 128;
  if (!PLANTED(no_epilogue_barrier)) named_barrier_sync(1, threads);  // site: warp_missing
  if (threadIdx.x != 0) return;

  // site: no_proxy_fence no_epilogue_barrier no_store_wait accumulator_unset
  store_result(out, address_of(shared.result));
  asm volatile("cp.async.bulk.commit_group;");
  if (!PLANTED(no_store_wait)) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

extern "C" __global__ void pipeline(const u32* in, float* out, const __grid_constant__ TensorMap map) {
  __shared__ Shared shared;
  if (threadIdx.x == 128) {
    for (int stage = 0; stage < kStages; ++stage) {
      barrier_at(shared.full[stage]).init(PLANTED(producer_counted) ? 32 : 1);
      barrier_at(shared.empty[stage]).init(PLANTED(warps_counted) ? 4 : 128);
    }
  }
  if (!PLANTED(init_not_published)) __syncthreads();

  if (threadIdx.x == 128) {
    const TensorMap copy = map;
    produce(shared, PLANTED(map_on_stack) ? copy : map);
  } else if (threadIdx.x < 128) {
    float d[4];
    for (float& value : d)
      if (!PLANTED(accumulator_unset)) value = in[0] == ~0u ? 2.0f : 1.0f;
    consume(shared, d);
    finish(shared, d, out);
  }
}
