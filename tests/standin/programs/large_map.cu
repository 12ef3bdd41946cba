// Loads a box that leaves its tensor, through a map of a million rows over a buffer of BYTES: large_map BYTES
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstdlib>

__global__ void load(const __grid_constant__ CUtensorMap map) {
  asm volatile(R"({
    .shared .align 128 .b8 row[128];
    .shared .u64 full;
    .reg .pred done;
    mbarrier.init.shared.b64 [full], 1;
    fence.proxy.async;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 128;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [row], [%0, {0, 0}], [full];
    WAIT: mbarrier.try_wait.parity.shared.b64 done, [full], 0;
    @!done bra WAIT;
  })" ::"l"(&map));
}

int main(int, char** words) {
  void *buffer = nullptr, *encode = nullptr;
  cudaMalloc(&buffer, std::atoi(words[1]));
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  const cuuint64_t sizes[] = {16, 1 << 20}, strides[] = {128};
  const cuuint32_t box[] = {32, 1}, steps[] = {1, 1};
  CUtensorMap map;
  reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(encode)(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, buffer, sizes,
                                                              strides, box, steps, {}, {}, {}, {});
  load<<<1, 1>>>(map);
  return cudaDeviceSynchronize();
}
