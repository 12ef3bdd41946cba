// mbarriers, copies without a tensor map, and clusters.
#include "conformance/log.cuh"
#include "ptx/cluster.cuh"
#include "ptx/tma.cuh"

namespace fmha::conformance {

constexpr int kTileWords = kLogThreads * 4;
constexpr int kTileBytes = kTileWords * 4;

/// Bit p is set if a wait for parity p would pass.
FMHA_DEVICE u32 passing_parities(Mbarrier barrier) {
  u32 bits;
  asm volatile(
      "{ .reg .pred even, odd;\n"
      "  mbarrier.test_wait.parity.shared::cta.b64 even, [%1], 0;\n"
      "  mbarrier.test_wait.parity.shared::cta.b64 odd, [%1], 1;\n"
      "  selp.u32 %0, 1, 0, even; @odd or.b32 %0, %0, 2; }"
      : "=r"(bits)
      : "r"(barrier.address)
      : "memory");
  return bits;
}

#define FMHA_STEP(text)                                 \
  asm volatile(text ::"r"(barrier.address) : "memory"); \
  log.add(passing_parities(barrier))

extern "C" __global__ void mbarrier_phases(const u32*, u32* out) {
  __shared__ u64 barrier_bytes;
  if (threadIdx.x != 0) return;
  const Mbarrier barrier{shared_address(&barrier_bytes)};
  Log log(out);
  FMHA_STEP("mbarrier.init.shared::cta.b64 [%0], 3;");
  FMHA_STEP("mbarrier.arrive.shared::cta.b64 _, [%0];");
  FMHA_STEP("mbarrier.arrive.shared::cta.b64 _, [%0], 2;");
  FMHA_STEP("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 64;");
  FMHA_STEP("mbarrier.arrive.shared::cta.b64 _, [%0], 2;");
  FMHA_STEP("mbarrier.complete_tx.shared::cta.b64 [%0], 48;");
  FMHA_STEP("mbarrier.complete_tx.shared::cta.b64 [%0], 16;");
  FMHA_STEP("mbarrier.complete_tx.shared::cta.b64 [%0], 32;");  // before they are expected
  FMHA_STEP("mbarrier.arrive_drop.shared::cta.b64 _, [%0], 2;");
  FMHA_STEP("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 32;");
  FMHA_STEP("mbarrier.arrive.shared::cta.b64 _, [%0];");
  FMHA_STEP("mbarrier.inval.shared::cta.b64 [%0]; mbarrier.init.shared::cta.b64 [%0], 1;");
  FMHA_STEP("mbarrier.arrive.shared::cta.b64 _, [%0];");
}

extern "C" __global__ void cp_async(const u32* in, u32* out) {
  __shared__ __align__(16) u32 tile[kTileWords];
  __shared__ u64 barrier_bytes;
  const Mbarrier barrier{shared_address(&barrier_bytes)};
  if (threadIdx.x == 0) barrier.init(kLogThreads);
  fill_shared(tile, in + kTileWords, kTileWords);
  Log log(out);
  const SharedAddress to = shared_address(tile) + threadIdx.x * 16;
  const u32* from = in + (kLogThreads - 1 - threadIdx.x) * 4;

  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group; cp.async.wait_group 0;" ::"r"(to),
               "l"(from), "r"(threadIdx.x % 17)
               : "memory");
  __syncthreads();
  log.add_all(tile, kTileWords);
  __syncthreads();

  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %3, 0;\n"
      "  cp.async.ca.shared.global [%0], [%1 + 8], 8;\n"
      "  cp.async.ca.shared.global [%0 + 12], [%1], 4, p;\n"
      "  cp.async.mbarrier.arrive.noinc.shared.b64 [%2]; }" ::"r"(to),
      "l"(from), "r"(barrier.address), "r"(threadIdx.x % 3)
      : "memory");
  barrier.wait(0);
  log.add_all(tile, kTileWords);
}

extern "C" __global__ void bulk(const u32* in, u32* out) {
  __shared__ __align__(16) u32 tile[kTileWords];
  __shared__ u64 barrier_bytes;
  if (threadIdx.x != 0) return;
  const Mbarrier barrier{shared_address(&barrier_bytes)};
  barrier.init(1);
  asm volatile("fence.proxy.async;" ::: "memory");
  barrier.arrive_expecting(kTileBytes);
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(tile)),
               "l"(in + 4), "n"(kTileBytes), "r"(barrier.address)
               : "memory");
  barrier.wait(0);
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1 + 32], 496;\n"
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0 + 512], [%1], 512;\n"
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.min.s32 [%0 + 1024], [%1], 512;\n"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(out),
      "r"(shared_address(tile))
      : "memory");
}

FMHA_DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

/// Four blocks, each of which reads and writes its neighbour's shared memory in every way.
extern "C" __global__ void cluster(const u32* in, u32* out, const __grid_constant__ TensorMap map) {
  __shared__ __align__(1024) u32 tiles[3][kTileWords];
  __shared__ u64 barrier_bytes;
  const Mbarrier barrier{shared_address(&barrier_bytes)};
  const int rank = cluster_rank();
  const int next = (rank + 1) % 4;
  if (threadIdx.x == 0) barrier.init(2);
  fence_mbarrier_init();
  fill_shared(tiles[0], in + rank * 3 * kTileWords, 3 * kTileWords);
  sync_cluster();

  Log log(out);
  const SharedAddress own = shared_address(tiles[0]);
  log.add(own >> 24);
  log.add(in_block(own, next) - own);
  u32 word;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(word) : "r"(in_block(own, next) + threadIdx.x * 4) : "memory");
  log.add(word);

  const RemoteMbarrier remote(barrier, next);
  store_async(in_block(shared_address(tiles[1]), next) + threadIdx.x * 16, Words4{word, threadIdx.x, 1, 2}, remote);
  if (threadIdx.x == 0) {
    constexpr unsigned short kMulticastRanks = 0b1011;
    constexpr int kHalf = kTileBytes / 2;
    barrier.arrive_expecting(kTileBytes + kHalf + (kMulticastRanks >> rank & 1) * kHalf);
    remote.arrive();
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     in_block(shared_address(tiles[2]), next) + kHalf),
                 "r"(own), "n"(kHalf), "r"(remote.address)
                 : "memory");
    if (rank == 1) tma_multicast(shared_address(tiles[2]), map, {0, 3, 0, 0}, barrier, kMulticastRanks);
  }
  barrier.wait(0);
  log.add_all(tiles[1], 2 * kTileWords);
  sync_cluster();
}

}  // namespace fmha::conformance
