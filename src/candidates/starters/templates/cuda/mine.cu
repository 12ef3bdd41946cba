// An attention kernel to start from: right, short and slow. A warp takes one query of one head through its keys.
// Under a manifest it may include fmha-bench's PTX wrappers, such as "ptx/wgmma.cuh".

#ifndef IS_FP16
#define IS_FP16 0
#endif

using Element = unsigned short;  // the bits of a bf16 or an fp16

template <class T>
struct Tensor {
  T* data;
  long long batch_stride, token_stride, head_stride;

  __device__ T* row(int batch, int token, int head) const {
    return data + batch * batch_stride + token * token_stride + head * head_stride;
  }
};

struct Params {
  Tensor<const Element> q, k, v;
  Tensor<Element> o;
  Tensor<float> lse;
  int sq, sk, hd, hdv;
  int group;     // query heads for each KV head
  int diagonal;  // query i sees the keys up to i + diagonal
  float scale;
};

constexpr int kLanes = 32;
constexpr int kColumnsPerLane = 256 / kLanes;

__device__ inline float widen(Element x) {
  float wide = __uint_as_float(static_cast<unsigned>(x) << 16);
  if (IS_FP16) asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

__device__ inline Element narrow(float x) {
  Element rounded;
  if (IS_FP16)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(x));
  else
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(x));
  return rounded;
}

__device__ inline float warp_dot(const Element* a, const Element* b, int size) {
  float sum = 0;
  for (int i = threadIdx.x; i < size; i += kLanes) sum += widen(a[i]) * widen(b[i]);
  for (int lanes = kLanes / 2; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(0xffffffff, sum, lanes);
  return sum;
}

extern "C" __global__ void attention(const Params p) {
  const int query = blockIdx.x * blockDim.y + threadIdx.y;
  const int head = blockIdx.y, kv_head = head / p.group, batch = blockIdx.z;
  if (query >= p.sq) return;

  float maximum = -1e30f, sum = 0, output[kColumnsPerLane] = {};
  for (int key = 0; key < min(query + p.diagonal + 1, p.sk); ++key) {
    const float score = p.scale * warp_dot(p.q.row(batch, query, head), p.k.row(batch, key, kv_head), p.hd);
    const float new_maximum = fmaxf(maximum, score);
    const float correction = __expf(maximum - new_maximum), weight = __expf(score - new_maximum);
    maximum = new_maximum;
    sum = sum * correction + weight;
    const Element* values = p.v.row(batch, key, kv_head);
    for (int i = 0; i < kColumnsPerLane; ++i)
      if (const int column = i * kLanes + threadIdx.x; column < p.hdv)
        output[i] = output[i] * correction + weight * widen(values[column]);
  }

  // A query that sees no key gives O = 0 and LSE = -inf.
  for (int i = 0; i < kColumnsPerLane; ++i)
    if (const int column = i * kLanes + threadIdx.x; column < p.hdv)
      p.o.row(batch, query, head)[column] = narrow(sum > 0 ? output[i] / sum : 0);
  if (threadIdx.x == 0) *p.lse.row(batch, query, head) = maximum + logf(sum);
}
