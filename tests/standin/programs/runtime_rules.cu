// Prints what the runtime answers at the edges of its rules, one "name: answer" to a line.
#include <cstdio>

__device__ int starts_at_five = 5;

template <int kCopy>
__global__ void describe(unsigned* out) {
  asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(out[0]));
  out[1] = starts_at_five;
}

#if __CUDACC_VER_MAJOR__ >= 13
__block_size__((32, 2, 1), (2, 1, 1)) __global__ void sized(unsigned* out) { atomicAdd(out, 1); }
#endif

__global__ void fault(unsigned* out) {
  starts_at_five = 6;
  out[1 << 20] = 0;
}

void say(const char* name, cudaError_t error) { std::printf("%s: %s\n", name, cudaGetErrorName(error)); }
void say(const char* name, int value) { std::printf("%s: %d\n", name, value); }

cudaError_t launch_cluster(void (*kernel)(unsigned*), unsigned size, unsigned* out) {
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {size, 1, 1};
  const cudaLaunchConfig_t config{16, 1, 0, nullptr, &cluster, 1};
  return cudaLaunchKernelEx(&config, kernel, out);
}

int occupancy(int threads, size_t shared_bytes) {
  int blocks = -1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, describe<0>, threads, shared_bytes);
  return blocks;
}

int main() {
  unsigned* out;
  cudaMallocManaged(&out, 8);
  say("cluster of 16", launch_cluster(describe<0>, 16, out));
  cudaFuncSetAttribute(describe<0>, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  say("cluster of 16, allowed", launch_cluster(describe<0>, 16, out));

  cudaFuncSetAttribute(describe<1>, cudaFuncAttributeRequiredClusterWidth, 4);
  cudaFuncSetAttribute(describe<1>, cudaFuncAttributeRequiredClusterHeight, 1);
  cudaFuncSetAttribute(describe<1>, cudaFuncAttributeRequiredClusterDepth, 1);
  describe<1><<<8, 1>>>(out);
  cudaDeviceSynchronize();
  say("required cluster", out[0]);
  say("another cluster", launch_cluster(describe<1>, 2, out));

#if __CUDACC_VER_MAJOR__ >= 13
  out[0] = 0;
  sized<<<3>>>(out);
  cudaDeviceSynchronize();
  say("threads of 3 sized clusters", out[0]);
#endif

  say("occupancy of 256 threads", occupancy(256, 0));
  say("occupancy of 2048 threads", occupancy(2048, 0));
  say("occupancy of 100 KB", occupancy(32, 100'000));
  cudaFuncSetAttribute(describe<0>, cudaFuncAttributeMaxDynamicSharedMemorySize, 100'000);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, describe<0>);
  say("dynamic shared limit", attributes.maxDynamicSharedSizeBytes);
  say("occupancy of 100 KB, allowed", occupancy(32, 100'000));
  say("occupancy of 400 KB", occupancy(32, 400'000));

  cudaDeviceProp card;
  int value;
  say("properties of device 7", cudaGetDeviceProperties(&card, 7));
  say("attribute of device 7", cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 7));

  fault<<<1, 1>>>(out);
  say("fault", cudaDeviceSynchronize());
  say("reset", cudaDeviceReset());
  say("allocation after the reset", cudaMallocManaged(&out, 8));
  describe<0><<<1, 1>>>(out);
  cudaDeviceSynchronize();
  say("variable after the reset", out[1]);
}
