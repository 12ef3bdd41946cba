// A bf16 GEMM from NVIDIA's CUTLASS, checked exactly against the host. ARCH is 90 or 100; with PAIR, two blocks share
// each MMA. The shape ends inside a tile on every side.
#include <cstdio>
#include <vector>

#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

using cute::_1;
using cute::_128;
using cute::_2;
using cute::_256;
using cute::_64;
using Input = cutlass::bfloat16_t;
using RowMajor = cutlass::layout::RowMajor;
using TensorOp = cutlass::arch::OpClassTensorOp;

constexpr int kM = 296, kN = 264, kK = 712;
constexpr int kAlignment = 8;

using Arch = std::conditional_t<ARCH == 90, cutlass::arch::Sm90, cutlass::arch::Sm100>;
using Tile = std::conditional_t<PAIR, cute::Shape<_256, _128, _64>, cute::Shape<_128, _128, _64>>;
using Cluster = std::conditional_t<PAIR || ARCH == 90, cute::Shape<_2, _2, _1>, cute::Shape<_1, _1, _1>>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Arch, TensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor, 4,
    float, RowMajor, 4,
    std::conditional_t<ARCH == 90, cutlass::epilogue::TmaWarpSpecializedCooperative,
                       cutlass::epilogue::collective::EpilogueScheduleAuto>>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Arch, TensorOp, Input, RowMajor, kAlignment, Input, RowMajor, kAlignment, float, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    std::conditional_t<ARCH == 90, cutlass::gemm::KernelTmaWarpSpecializedCooperative,
                       cutlass::gemm::collective::KernelScheduleAuto>>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

template <class T>
T* to_device(const std::vector<T>& values) {
  T* pointer = nullptr;
  cudaMalloc(&pointer, values.size() * sizeof(T));
  cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return pointer;
}

std::vector<Input> small_integers(int count, unsigned state) {
  std::vector<Input> values(count);
  for (Input& value : values) value = Input(static_cast<int>((state = state * 1664525 + 1013904223) >> 29) - 4);
  return values;
}

int main() {
  const std::vector<Input> a = small_integers(kM * kK, 1);
  const std::vector<Input> b = small_integers(kK * kN, 2);
  std::vector<float> d(kM * kN, NAN);
  float* device_d = to_device(d);

  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                            {kM, kN, kK, 1},
                            {to_device(a), {kK, _1{}, 0}, to_device(b), {_1{}, kN, 0}},
                            {{1.0f, 0.0f}, nullptr, {kN, _1{}, 0}, device_d, {kN, _1{}, 0}}};
  Gemm gemm;
  char* workspace = to_device(std::vector<char>(Gemm::get_workspace_size(arguments) + 1));
  if (gemm.can_implement(arguments) != cutlass::Status::kSuccess ||
      gemm(arguments, workspace) != cutlass::Status::kSuccess ||
      cudaMemcpy(d.data(), device_d, d.size() * sizeof(float), cudaMemcpyDeviceToHost) != cudaSuccess)
    return std::puts("the GEMM did not run"), 1;

  int wrong = 0;
  for (int m = 0; m < kM; ++m) {
    for (int n = 0; n < kN; ++n) {
      float sum = 0;
      for (int k = 0; k < kK; ++k) sum += float(a[m * kK + k]) * float(b[k * kN + n]);
      wrong += d[m * kN + n] != sum;
    }
  }
  std::printf("%d of %d elements are wrong\n", wrong, kM * kN);
  return wrong != 0;
}
