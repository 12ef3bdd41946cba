// A user's kernel that names everything which kernels/ptx/ offered in this release. It must compile unedited.

#include "ptx/base.cuh"
#include "ptx/cluster.cuh"
#include "ptx/descriptor.cuh"
#include "ptx/math.cuh"
#include "ptx/mbarrier.cuh"
#include "ptx/memory.cuh"
#include "ptx/mma.cuh"
#include "ptx/register_lists.cuh"
#include "ptx/tcgen05.cuh"
#include "ptx/tma.cuh"
#include "ptx/warp.cuh"
#include "ptx/wgmma.cuh"

using namespace fmha;

constexpr Element kBf16 = Element::kBf16, kFp16 = Element::kFp16, kE4m3 = Element::kE4m3;

static_assert(sizeof(i32) + sizeof(u32) + sizeof(i64) + sizeof(u64) == 24 && sizeof(TensorMap) == 128);
static_assert(kWarpThreads == 32 && kWarpgroupWarps == 4 && kWarpgroupThreads == 128 && kAllLanes == ~0u);
static_assert(kMbarrierBytes == 8 && ring_barrier_bytes(2) == 32 && kElementBytes == 2 && bytes_of(kE4m3) == 1);
static_assert(divide_up(5, 4) == 2 && align_up(5, 4) == 8 && least(1, 2) == 1 && greatest(1, 2) == 2);
static_assert(Divisor::of(7).quotient(23) == 3 && Divisor::of(7).remainder(23) == 2 && Divisor::of(7).value == 7);
static_assert(kInfinity > 1e38f && kLog2E > 1 && kLn2 < 1 && kConvertsE4m3 && kSignOfByte == 8);
static_assert(kGatherRows == 4 && kTmemChunkColumns == 32 && registers_at_launch(384) == 168);
static_assert(kPtxName<kBf16> == kPtxBf16 && kPtxName<kFp16> == kPtxFp16);
static_assert(kUmmaKind<kBf16> == kKind16Bit && kUmmaKind<kE4m3> == kKindFp8);
static_assert(kWgmmaTypes<kBf16> == kWgmmaBf16 && kWgmmaTypes<kFp16> == kWgmmaFp16 && kWgmmaTypes<kE4m3> == kWgmmaE4m3);
static_assert(kWgmmaTransposed<2, Major::kK> == kFlagOff && kWgmmaTransposed<2, Major::kMn> == kFlagOn);
static_assert(kWgmmaTransposed<1, Major::kK> == kNoFlag);
static_assert(MatrixDescriptor::mn_major(0x400, 0x4000).wgmma_bits() == 0x4000'0040'0400'0040);
static_assert(MatrixDescriptor::k_major(0x400).advanced(32).umma_bits() == 0x4000'4040'0000'0042);
static_assert(MatrixDescriptor::of_strips(0x400, 0x100).low == 0x10'0040 && MatrixDescriptor{0}.swizzled);
static_assert(InstructionDescriptor::of(kBf16, 128, 128, Major::kMn).bits == 0x08210490);
static_assert(TmemAddress{0}.column(3).quarter_of(1).bits == (32 << TmemAddress::kLaneShift | 3));
static_assert(Panels::kColumns == 64 && Panels::kRowBytes == 128 && Panels::kSwizzleRows == 8);
static_assert(Panels{16, 128}.count() == 2 && Panels{16, 128}.panel_bytes() == 2048 && Panels{16, 128}.bytes() == 4096);
static_assert(Panels::kStepColumns == 16 && Panels::kAlignmentBytes == 1024 && Panels{16, 128}.steps() == 8);
static_assert(Panels{.rows = 16, .columns = 128}.column_offset(64) == 2048 && Panels{16, 128}.offset(1, 0) == 144);

FMHA_DEVICE void use_warp(u64 global) {
  const int sum = lane_index() + lane_index_afresh() + warp_index() + uniform(1) + shuffle_xor(1, 1) + from_lane(1, 0);
  store_global(global, lanes_where(any_lane(elect_one())), u32(sum));
  named_barrier_arrive(1, 64);
  named_barrier_sync(2, 64);
  setmaxnreg_dec<240>();
  setmaxnreg_inc<248>();
}

FMHA_DEVICE void use_math(u64 global, float x) {
  u32 word = pack_pair<kBf16>(ex2(x) + lg2(x), fma_saturated(rcp(x), x, x));
  pack_e4m3_pair(word, true, x, x);
  store_global(global, fma_pairs<kFp16>(word, word, word), permute_bytes(e4m3_pair_to_fp16(word), 0x3210));
}

FMHA_DEVICE void use_memory(u64 global, SharedAddress shared) {
  const Words2 two = load_shared_two_words(shared);
  store_shared(shared, load_shared_float(shared));
  store_shared(shared, load_global_float(global), 1.0f);
  store_shared(shared, load_constant_words(global));
  store_shared(shared, reload_constant_words(global));
  store_shared(shared, load_global_floats(global));
  store_shared_zero_byte(shared);
  store_global(global, 1.0f);
  store_global(global, load_shared_word(shared) + two[0], load_constant_word(global) + two.values[1]);
  store_global(global, load_shared_words(shared));
  store_global(global, load_shared_floats(shared));
  store_global(global + cache_hint(L2Policy::kNormal), draw_ticket(global, 3), draw_ticket_ordered(global, 3));
  cp_async_16(shared, global, 16);
  cp_async_commit();
  cp_async_wait<1>();
  cp_async_wait_all();
  fence_proxy_async();
}

FMHA_DEVICE void use_barriers(Mbarrier barrier, SharedAddress shared) {
  barrier.init(1);
  fence_mbarrier_init();
  barrier.arrive();
  barrier.arrive_expecting(16);
  barrier.await_own_copies();
  barrier.wait(barrier.try_wait(0));
  cluster_arrive_relaxed();
  cluster_wait();
  sync_cluster_relaxed();
  const RemoteMbarrier remote(barrier, cluster_rank());
  remote.arrive();
  remote.arrive_expecting(16);
  store_async(in_block(shared, 0), Words4{}, remote);
  store_async(shared, Floats4{}, remote);
  store_async(remote.address + barrier.address, 1.0f, remote);
}

FMHA_DEVICE void use_tma(const TensorMap& map, Mbarrier barrier, SharedAddress shared) {
  const BoxCorner at{0, 0, 0, 0};
  prefetch_tensor_map(map);
  tma_prefetch(map, at);
  tma_load(shared, map, at, barrier);
  tma_load(shared, map, at, barrier, L2Policy::kEvictFirst);
  tma_multicast(shared, map, at, barrier, 1);
  tma_multicast(shared, map, at, barrier, 1, L2Policy::kEvictFirst);
  load_boxes(shared, Panels{16, 128}, map, at, barrier);
  load_panels(shared, Panels{16, 128}, map, at, barrier);
  tma_store(map, at, shared);
  tma_commit_stores();
  tma_wait_stores_read();
}

FMHA_DEVICE void use_mma(u64 global, SharedAddress shared) {
  Floats4 d{};
  stmatrix(shared, ldmatrix_transposed(shared));
  mma_16x8x16<kBf16>(d.values, ldmatrix(shared), ldmatrix_two(shared)[0], ldmatrix_two_transposed(shared)[1]);
  pin(d);
  store_global(global, d);
}

/// Every width from `kCount` accumulators up.
template <int kCount>
FMHA_DEVICE void use_wgmma(MatrixDescriptor matrix) {
  Registers<float, kCount> d{};
  wgmma_fence();
  wgmma<kE4m3, Major::kK>(d, matrix, matrix, false);
  wgmma<kBf16, Major::kMn>(d, Words4{}, matrix, true);
  wgmma_commit();
  wgmma_wait<0>(d);
  if constexpr (kCount < 128) use_wgmma<kCount + 8>(matrix);
}

FMHA_DEVICE void use_register_lists(Registers<float, 128>& r) {
  asm volatile("// " FMHA_SLOTS_8 : FMHA_EIGHT("+f", r, 8));
  asm volatile("// " FMHA_SLOTS_128 : FMHA_OPERANDS_128("+f", r));
}

FMHA_DEVICE void use_tcgen05(const TensorMap& map, Mbarrier barrier, SharedAddress shared, MatrixDescriptor matrix) {
  const TmemAddress tmem{load_shared_word(shared)};
  const InstructionDescriptor shape = InstructionDescriptor::of(kBf16, 64, 64, Major::kK);
  float chunk[kTmemChunkColumns];
  tma_gather(shared, map, 0, {0, 1, 2, 3}, barrier);
  tmem_alloc(shared, 64);
  tmem_relinquish_alloc_permit();
  umma<kBf16>(tmem, matrix, matrix, shape, false);
  umma<kE4m3>(tmem, tmem, matrix, shape, true);
  umma_folded(tmem, matrix, matrix, shape, true);
  umma_commit(barrier);
  tcgen05_fence_after_sync();
  tmem_load_chunk(chunk, tmem);
  tmem_wait_loads();
  tmem_store_chunk(tmem, {});
  tmem_wait_stores();
  tcgen05_fence_before_sync();
  tmem_dealloc(tmem, 64);
}

// The calls make no sense together, so the test passes a null pointer and none of them runs.
extern "C" __global__ __launch_bounds__(128, 1) void wrappers(u64 global) {
  if (global == 0) return;
  const SharedAddress shared = dynamic_shared_memory();
  const TensorMap& map = *reinterpret_cast<const TensorMap*>(global);
  const Mbarrier barrier{shared};
  use_warp(global);
  use_math(global, load_global_float(global));
  use_memory(global, shared);
  use_barriers(barrier, shared);
  use_tma(map, barrier, shared);
  use_mma(global, shared);
#if __CUDA_ARCH__ == 900
  use_wgmma<16>(MatrixDescriptor::k_major(shared));
#else
  use_tcgen05(map, barrier, shared, MatrixDescriptor::k_major(shared));
#endif
}
