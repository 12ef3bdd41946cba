// A library whose one warp computes the transposes of S and O, for 8 queries and 16 keys at head dim 16.

#include <cuda_bf16.h>

#include "fmha_bench.h"

namespace {

constexpr int kQueries = 8, kSide = 16;
using Element = __nv_bfloat16;

struct Matrix {
  const Element* data;
  int row_stride, depth_stride;

  __device__ unsigned pair(int row, int k) const {
    const Element* first = data + row * row_stride + k * depth_stride;
    return __bfloat16_as_ushort(first[0]) | __bfloat16_as_ushort(first[depth_stride]) << 16;
  }
};

/// d = a b^T
__device__ void multiply(Matrix a, Matrix b, float (*d)[kQueries]) {
  const int row = threadIdx.x / 4, k = threadIdx.x % 4 * 2;
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10};"
      : "=f"(d[row][k]), "=f"(d[row][k + 1]), "=f"(d[row + 8][k]), "=f"(d[row + 8][k + 1])
      : "r"(a.pair(row, k)), "r"(a.pair(row + 8, k)), "r"(a.pair(row, k + 8)), "r"(a.pair(row + 8, k + 8)),
        "r"(b.pair(row, k)), "r"(b.pair(row, k + 8)), "f"(0.0f));
  __syncwarp();
}

__global__ void attention(const Element* q, const Element* k, const Element* v, Element* o, float scale) {
  __shared__ float scores[kSide][kQueries], output[kSide][kQueries];
  __shared__ Element weights[kQueries][kSide];
  const int query = threadIdx.x;
  multiply({k, kSide, 1}, {q, kSide, 1}, scores);
  float sum = 0;
  for (int key = 0; key < kSide && query < kQueries; ++key) {
    weights[query][key] = __expf(scale * scores[key][query]);
    sum += float(weights[query][key]);
  }
  __syncwarp();
#ifdef V_BY_ROWS
  multiply({v, kSide, 1}, {weights[0], kSide, 1}, output);
#else
  multiply({v, 1, kSide}, {weights[0], kSide, 1}, output);
#endif
  for (int column = 0; column < kSide && query < kQueries; ++column)
    o[query * kSide + column] = output[column][query] / sum;
}

int32_t run(const FmhaProblem* problem, const FmhaBuffers* buffers, FmhaState*) {
  const auto elements = [](const FmhaTensor& tensor) { return static_cast<Element*>(tensor.data); };
  attention<<<1, 32, 0, static_cast<cudaStream_t>(buffers->stream)>>>(
      elements(buffers->q), elements(buffers->k), elements(buffers->v), elements(buffers->o), problem->scale);
  return cudaGetLastError() == cudaSuccess ? FMHA_OK : FMHA_ERROR;
}

}  // namespace

const FmhaPlugin* fmha_plugin() {
  static const FmhaPlugin plugin{FMHA_ABI_VERSION, R"({"supports": ["bf16"], "lse": "none"})", nullptr, run, nullptr};
  return &plugin;
}
