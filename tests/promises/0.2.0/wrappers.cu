// A user's kernel that names everything which this release added to kernels/ptx/. It must compile unedited.

#include "ptx/bulk.cuh"
#include "ptx/cluster.cuh"
#include "ptx/cta_group.cuh"
#include "ptx/dependent_launch.cuh"
#include "ptx/descriptor.cuh"
#include "ptx/float_pair.cuh"
#include "ptx/folded.cuh"
#include "ptx/math.cuh"
#include "ptx/memory.cuh"
#include "ptx/narrow.cuh"
#include "ptx/reduce.cuh"
#include "ptx/tcgen05.cuh"
#include "ptx/tcgen05_narrow.cuh"
#include "ptx/tcgen05_scaled.cuh"
#include "ptx/warp.cuh"
#include "ptx/wgmma.cuh"

using namespace fmha;

constexpr Element kBf16 = Element::kBf16;
constexpr InstructionDescriptor kShape =
    with_major_of_a(InstructionDescriptor::of(kBf16, 128, 128, Major::kK), Major::kMn);

FMHA_DEVICE void use_memory(u64 global, SharedAddress shared, Mbarrier barrier) {
  launch_dependents();
  wait_for_earlier_launch();
  bulk_load(in_cta(shared, 0), global, 16, barrier);
  bulk_store(global, shared, 16);
  bulk_add_floats(global, shared, 16);
  bulk_wait_stores();
  fence_proxy_async_global();
  add_release(global, load_acquire(global) + load_constant_two_words(global)[0] + load_early<2>(global)[0]);
  store_release(global, warp_index_afresh() + named_barrier_any(1, 64, true));
  cp_async_small<8>(shared, global, 8);
}

FMHA_DEVICE void use_halves(u64 global, SharedAddress shared) {
  const u32 word = select_bits(1, repeat_half(load_shared_half(shared), true), e4m3_word_to_fp16(1)[0]);
  store_shared_half(shared, multiply_pairs<kBf16>(word, word));
  store_global_half(global, word);
  store_global(global, unpack_fp16(word, true));
}

#if __CUDA_ARCH__ == 900
FMHA_DEVICE void use_wgmma(MatrixDescriptor matrix) {
  Registers<float, 32> sums{};
  wgmma<kBf16, Major::kK, Major::kMn>(sums, matrix, matrix, true);
}
#else
FMHA_DEVICE void use_blackwell_math(u64 global, float x) {
  const FloatPair pair = FloatPair::both(max_over_warp(x));
  const auto [first, second] = fma(pair + pair, pair - pair, on_pairs<kPtxAdd>(pair * pair, pair));
  store_global(global, first + second);
  store_global(global, e2m1_word_to_fp16(1));
}

FMHA_DEVICE void use_tcgen05(const TensorMap& map, Mbarrier barrier, SharedAddress shared, MatrixDescriptor matrix) {
  using Group = CtaGroup<1>;
  const TmemAddress tmem{0};
  Group::alloc(shared, 64);
  Group::load(shared, map, {Group::rank(), 0, 0, 0}, barrier);
  Group::mma<kBf16>(tmem, matrix.umma_bits(512), matrix.narrow_umma_bits(), kShape, true);
  Group::mma<kBf16>(tmem, tmem, describe_half_panel(shared), kShape, true);
  Group::commit(barrier);
  Group::arrive_at_leader(barrier);
  Group::sync();
  umma_commit(barrier, 1);

  Folded<1>::load(shared, map, 0, 0, barrier.address);
  Folded<1>::gather(shared, map, 0, Words4{}, barrier.address);
  Folded<1>::copy(tmem, matrix.umma_bits());
  Folded<1>::mma(tmem, matrix, matrix, kShape, true);
  Folded<1>::mma(tmem, tmem, matrix.umma_bits(), kShape, true);

  const ScaledDescriptor scaled = ScaledDescriptor::of(128, 128, Major::kK, 0);
  tmem_copy_to_quarters(tmem, shared);
  umma_scaled(tmem, matrix, matrix, scaled, tmem, tmem, true);
  umma_scaled(tmem, tmem, matrix, scaled, tmem, tmem, true);

  Registers<float, 8> columns;
  tmem_load<8>(columns, tmem);
  tmem_store<8>(tmem, columns);
  tmem_store_quads(tmem, 0, {});
  Group::dealloc(tmem, 64);
}
#endif

// The calls make no sense together, so the test passes a null pointer and none of them runs.
extern "C" __global__ __launch_bounds__(128, 1) void wrappers(u64 global) {
  if (global == 0) return;
  const SharedAddress shared = dynamic_shared_memory();
  const Mbarrier barrier{shared};
  use_memory(global, shared, barrier);
  use_halves(global, shared);
#if __CUDA_ARCH__ == 900
  use_wgmma(MatrixDescriptor::k_major(shared));
#else
  use_blackwell_math(global, load_global_float(global));
  use_tcgen05(*reinterpret_cast<const TensorMap*>(global), barrier, shared, MatrixDescriptor::k_major(shared));
#endif
}
