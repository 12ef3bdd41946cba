// A test as people write them: it transposes a matrix through TMA and shared memory, adds a constant, and checks the
// result on the host. Its argument plants a mistake.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <vector>

constexpr int kSide = 32;
enum Mistake { kNone, kNoWait, kWrongCount, kWrongSum, kTooMuchShared, kLongCopy };

__constant__ float offset;

__device__ void wait(unsigned barrier) {
  asm volatile(
      "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], 0; @!p bra AGAIN; }" ::"r"(barrier)
      : "memory");
}

template <class T>
__global__ void transpose(const __grid_constant__ CUtensorMap map, T* out, Mistake mistake) {
  __shared__ alignas(128) T tile[kSide][kSide];
  __shared__ unsigned long long barrier_bytes;
  const unsigned barrier = __cvta_generic_to_shared(&barrier_bytes);
  if (threadIdx.x + threadIdx.y == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(mistake == kWrongCount ? 2 : 1));
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "n"(sizeof tile));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(
            static_cast<unsigned>(__cvta_generic_to_shared(tile))),
        "l"(&map), "r"(barrier)
        : "memory");
    printf("the device says %d\n", kSide);
  }
  __syncthreads();
  if (mistake != kNoWait) wait(barrier);
  const T value = tile[threadIdx.x][threadIdx.y];
  out[threadIdx.y * kSide + threadIdx.x] = value + (mistake == kWrongSum ? 0 : offset);
}

CUtensorMap map_of(float* matrix) {
#ifdef LINK_DRIVER
  const auto encode = cuTensorMapEncodeTiled;
#else
  decltype(&cuTensorMapEncodeTiled) encode = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", reinterpret_cast<void**>(&encode), 12000,
                                   cudaEnableDefault);
#endif
  const cuuint64_t sizes[] = {kSide, kSide}, strides[] = {kSide * sizeof(float)};
  const cuuint32_t box[] = {kSide, kSide}, steps[] = {1, 1};
  CUtensorMap map;
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
         CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

int main(int argc, char** argv) {
  const char* names[] = {"", "--no_wait", "--wrong_count", "--wrong_sum", "--too_much_shared", "--long_copy"};
  Mistake mistake = kNone;
  for (int i = 0; argc > 1 && i <= kLongCopy; ++i)
    if (std::strcmp(argv[1], names[i]) == 0) mistake = static_cast<Mistake>(i);

  std::vector<float> host(kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i) host[i] = i;
  float *in, *out;
  const float half = 0.5f;
  cudaMalloc(&in, host.size() * sizeof(float));
  cudaMallocManaged(&out, host.size() * sizeof(float));
  cudaMemcpy(in, host.data(), host.size() * sizeof(float), cudaMemcpyDefault);
  if (mistake == kLongCopy) cudaMemcpy(in + 1, host.data(), host.size() * sizeof(float), cudaMemcpyDefault);
  cudaMemcpyToSymbol(offset, &half, sizeof half);

  for (int repeat = 0; repeat < 2; ++repeat)
    transpose<<<1, dim3(kSide, kSide), mistake == kTooMuchShared ? 65536 : 0>>>(map_of(in), out, mistake);
  if (const cudaError_t error = cudaDeviceSynchronize()) return std::puts(cudaGetErrorName(error)), 3;

  int wrong = 0;
  for (int i = 0; i < kSide * kSide; ++i) wrong += out[i] != host[i % kSide * kSide + i / kSide] + half;
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  std::printf("%d wrong on sm_%d%d\n", wrong, card.major, card.minor);
  return cudaFree(in) != cudaSuccess || cudaFree(out) != cudaSuccess || wrong != 0;
}
