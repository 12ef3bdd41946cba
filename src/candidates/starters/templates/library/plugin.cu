// The host code of mine.cu, as a library for fmha-bench:
//   nvcc -arch=sm_80 -lineinfo -cudart shared -shared -Xcompiler -fPIC plugin.cu -o libmine.so

#include <cstdio>

#include "fmha_bench.h"
#include "mine.cu"

namespace {

// Any other problem is reported as unsupported. Sweep the tuning with --tuning warps=1,2,4,8
constexpr const char* kTraits = R"({
  "supports": ["bf16", "gqa", "hdv", "causal", "causal-top-left"],
  "requires": ["hd <= 256 && hdv <= 256", "heads < 65536 && batch < 65536"],
  "tuning": {"warps": [4, 1, 2, 8]}
})";

template <class T>
Tensor<T> tensor(const FmhaTensor& given) {
  return {static_cast<T*>(given.data), given.batch_stride, given.token_stride, given.head_stride};
}

int32_t run(const FmhaProblem* problem, const FmhaBuffers* buffers, FmhaState* state) {
  const Params params{tensor<const Element>(buffers->q),   tensor<const Element>(buffers->k),
                      tensor<const Element>(buffers->v),   tensor<Element>(buffers->o),
                      tensor<float>(buffers->lse),         static_cast<int>(problem->sq),
                      static_cast<int>(problem->sk),       static_cast<int>(problem->hd),
                      static_cast<int>(problem->hdv),      static_cast<int>(problem->heads / problem->kv_heads),
                      static_cast<int>(problem->diagonal), static_cast<float>(problem->scale)};
  const int64_t warps = fmha_tuning(problem, "warps");
  const dim3 grid((problem->sq + warps - 1) / warps, problem->heads, problem->batch);
  attention<<<grid, dim3(kLanes, warps), 0, static_cast<cudaStream_t>(buffers->stream)>>>(params);

  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return FMHA_OK;
  std::snprintf(state->message, sizeof state->message, "%s", cudaGetErrorString(error));
  return FMHA_ERROR;
}

}  // namespace

const FmhaPlugin* fmha_plugin() {
  static const FmhaPlugin plugin{FMHA_ABI_VERSION, kTraits, /*prepare=*/nullptr, run, /*release=*/nullptr};
  return &plugin;
}
