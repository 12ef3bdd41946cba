// One tensor copy. A load reads `in`, and the tile is then copied to `out`; a store writes the tile to `out`.
#include "conformance/log.cuh"
#include "ptx/mbarrier.cuh"

namespace fmha::conformance {

#define FMHA_COPY(before, coordinates, after)                                                                          \
  asm volatile(before "[%1, {" coordinates "}]" after ::"r"(tile), "l"(&params.map), "r"(barrier.address), "r"(at[0]), \
               "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])                                                          \
               : "memory")

#define FMHA_TENSOR_COPY(rank, coordinates)                                                                            \
  if (params.action == TmaAction::kLoad)                                                                               \
    FMHA_COPY("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], ", coordinates, \
              ", [%2];");                                                                                              \
  else if (params.action == TmaAction::kStore)                                                                         \
    FMHA_COPY("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group ", coordinates, ", [%0];");                 \
  else                                                                                                                 \
    FMHA_COPY("cp.reduce.async.bulk.tensor." rank ".global.shared::cta.add.bulk_group ", coordinates, ", [%0];");      \
  break

FMHA_DEVICE void copy_box(const TmaParams& params, SharedAddress tile, Mbarrier barrier) {
  const i32* at = params.corner;
  switch (params.rank) {
    case 1: FMHA_TENSOR_COPY("1d", "%3");
    case 2: FMHA_TENSOR_COPY("2d", "%3, %4");
    case 3: FMHA_TENSOR_COPY("3d", "%3, %4, %5");
    case 4: FMHA_TENSOR_COPY("4d", "%3, %4, %5, %6");
    case 5: FMHA_TENSOR_COPY("5d", "%3, %4, %5, %6, %7");
  }
}

extern "C" __global__ void tma(const u32* in, u32* out, const __grid_constant__ TmaParams params) {
  constexpr int kWords = kTmaTileBytes / 4;
  __shared__ __align__(1024) u32 tile[kWords];
  __shared__ u64 barrier_bytes;
  const Mbarrier barrier{shared_address(&barrier_bytes)};
  if (threadIdx.x == 0) barrier.init(1);
  fill_shared(tile, in, kWords);

  if (threadIdx.x == 0) {
    if (params.action == TmaAction::kLoad) barrier.arrive_expecting(params.box_bytes);
    copy_box(params, shared_address(tile) + params.tile_offset, barrier);
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
  if (params.action != TmaAction::kLoad) return;
  barrier.wait(0);
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) out[i] = tile[i];
}

}  // namespace fmha::conformance
