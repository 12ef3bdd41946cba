// The two products on Blackwell, for 128 rows, with P in tensor memory. Each mistake here breaks no rule.
#include "ptx/tcgen05.cuh"
#include "two_products.cuh"

constexpr u32 kScores = 0;
constexpr u32 kProbs = 64;
constexpr u32 kOutput = 128;
constexpr u32 kNextScores = PLANTED(scores_over_output) ? 96 : kScores;
constexpr u64 kSwizzle128 = 0x4000'4000ull << 32, kSwizzle64 = 0x8000'4000ull << 32, kNoSwizzle = 0x4000ull << 32;
constexpr u32 kScoresShape = InstructionDescriptor::of(Element::kBf16, 128, 64, Major::kK).bits;
constexpr u32 kOutputShape =
    InstructionDescriptor::of(Element::kBf16, 128, 128, PLANTED(v_is_k_major) ? Major::kK : Major::kMn).bits;

FMHA_DEVICE void multiply(u32 d, u64 a, u64 b, u32 shape, int adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }" ::"r"(d),
      "l"(a), "l"(b), "r"(shape), "r"(adds));
}

FMHA_DEVICE void multiply(u32 d, u32 a, u64 b, int adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], [%1], %2, %3, p; }" ::"r"(d),
      "r"(a), "l"(b), "n"(kOutputShape), "r"(adds));
}

FMHA_DEVICE u64 describe_q(u32 q, int step) {
  const u64 mode = PLANTED(other_swizzle) ? kSwizzle64 : PLANTED(no_swizzle) ? kNoSwizzle : kSwizzle128;
  const u32 stride = PLANTED(stride_divided_twice) ? kGroupBytes / 16 : kGroupBytes;
  return mode | offsets(q + (PLANTED(q_does_not_advance) ? 0 : 32 * step), 16, stride);
}

FMHA_DEVICE u64 describe_v(u32 v, int step) {
  const u32 start = v + step * (PLANTED(v_advances_along_rows) ? 32 : 2 * kGroupBytes);
  if (PLANTED(offsets_swapped)) return kSwizzle128 | offsets(start, kGroupBytes, kBoxBytes);
  return kSwizzle128 | offsets(start, kBoxBytes, kGroupBytes);
}

FMHA_DEVICE void meet() {
  tcgen05_fence_before_sync();
  __syncthreads();
  tcgen05_fence_after_sync();
}

extern "C" __global__ void tmem_flow(const u32*, float* out, const __grid_constant__ TensorMap map) {
  __shared__ __align__(1024) char tiles[5][kBoxBytes];
  __shared__ u64 barriers[2];
  __shared__ u32 slot;
  const Mbarrier full{address_of(barriers)}, done{address_of(barriers + 1)};
  const u32 v = address_of(tiles[0]), q = address_of(tiles[2]), k = address_of(tiles[4]);
  if (threadIdx.x < 32) tmem_alloc(address_of(&slot), 256);
  if (threadIdx.x == 0) full.init(1), done.init(1);
  meet();
  const u32 base = slot;
  const TmemAddress own = TmemAddress{base}.quarter_of(threadIdx.x / 32);

  if (threadIdx.x == 0) {
    full.arrive_expecting(sizeof tiles);
    // site: q_does_not_advance
    // other: other_swizzle no_swizzle stride_divided_twice
    for (int i = 0; i < 2; ++i) load_box(q + i * kBoxBytes, map, 64 * i, 0, full);
    load_box(k, map, 0, 0, full);  // other: q_read_as_fp16
    // site: v_is_k_major
    // other: offsets_swapped v_advances_along_rows
    for (int i = 0; i < 2; ++i) load_box(v + i * kBoxBytes, map, 0, 64 * i, full);
    full.wait(0);
    const u32 shape = kScoresShape - (PLANTED(q_read_as_fp16) ? 0x480 : 0);
    for (int step = 0; step < kSteps; ++step) {
      // site: other_swizzle no_swizzle stride_divided_twice q_read_as_fp16
      // other: q_does_not_advance
      multiply(base + kScores, describe_q(q, step), kSwizzle128 | offsets(k + 32 * step, 16, kGroupBytes), shape, step);
    }
    umma_commit(done);
  }
  __syncwarp();
  done.wait(0);
  meet();

  Registers<float, 64> row;
  for (int column = 0; column < 64; column += 32) tmem_load_chunk(&row[column], own.column(kScores + column));
  tmem_wait_loads();
  Registers<u32, 32> words;
  for (int i = 0; i < 32; ++i)
    words[i] = PLANTED(p_unpacked)  ? __float_as_uint(row[i])
               : PLANTED(p_as_fp16) ? to_fp16(row[2 * i], row[2 * i + 1])
                                    : to_bf16(row[2 * i], row[2 * i + 1]);
  // site: p_at_other_columns p_at_fresh_columns p_does_not_advance
  // other: p_unpacked p_as_fp16
  tmem_store_chunk(own.column(kProbs), words);
  tmem_wait_stores();
  meet();

  if (threadIdx.x == 0) {
    const u32 probs = base + (PLANTED(p_at_other_columns) ? kScores : PLANTED(p_at_fresh_columns) ? 96 : kProbs);
    for (int step = 0; step < kSteps; ++step) {
      const u32 a = probs + (PLANTED(p_does_not_advance) ? 0 : 8 * step);
      // site: p_unpacked p_as_fp16 offsets_swapped v_advances_along_rows scores_over_output
      // other: p_at_other_columns p_at_fresh_columns p_does_not_advance v_is_k_major
      multiply(base + kOutput, a, describe_v(v, step), step);
      // A pipeline would start on its next scores here, and this one drops them.
      // other: scores_over_output
      if (step == 2) multiply(base + kNextScores, describe_q(q, 0), describe_q(k, 0), kScoresShape, 0);
    }
    umma_commit(done);
  }
  __syncwarp();
  done.wait(1);
  meet();

  for (int column = 0; column < 128; column += 32) {
    tmem_load_chunk(&row[0], own.column(kOutput + column));
    tmem_wait_loads();
    for (int i = 0; i < 32; ++i) out[threadIdx.x * 128 + column + i] = row[i];
  }
  meet();
  if (threadIdx.x < 32) tmem_dealloc({base}, 256);
}
