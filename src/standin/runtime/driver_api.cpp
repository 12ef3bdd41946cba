// The little of the driver API that programs use beside the runtime: tensor maps, linked or looked up.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>
#include <string_view>

#include "sim/machine/tensor_map.hpp"
#include "standin/runtime/runtime.hpp"

using namespace fmha;
using namespace fmha::cudart;

namespace {

TensorMapShape::Element element_of(CUtensorMapDataType type) {
  if (type > CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ)
    throw InputError("tensor maps of 4- and 6-bit types are not modelled");
  // The variants of float32 are copied as they are: their rounding and flushing are not modelled.
  return type > CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ? TensorMapShape::Element::kFp32
                                                 : static_cast<TensorMapShape::Element>(type);
}

CUresult describe(CUresult error, const char** text) {
  *text = error == CUDA_SUCCESS ? "CUDA_SUCCESS" : "CUDA_ERROR_INVALID_VALUE";
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char** text) { return describe(error, text); }
CUresult cuGetErrorString(CUresult error, const char** text) { return describe(error, text); }

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  const cudaError_t status = call([&](Runtime& runtime) {
    if (rank == 0 || rank > sim::TensorMap::kMaxRank) throw InputError("a tensor map cannot have {} dimensions", rank);
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) throw InputError("interleaved tensor maps are not modelled");
    const TensorMapShape shape{.element = element_of(type),
                               .sizes = {sizes, sizes + rank},
                               .strides_bytes = {strides, strides + rank - 1},
                               .box = {box, box + rank},
                               .element_strides = {element_strides, element_strides + rank},
                               .swizzle = static_cast<TensorMapShape::Swizzle>(swizzle),
                               .fill_with_nan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE};
    const TensorMapBytes encoded = runtime.device().encode(shape, reinterpret_cast<DeviceAddress>(base));
    std::memcpy(map, &encoded, sizeof encoded);
  });
  return status == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  const std::string_view name = symbol;
  *function = name == "cuTensorMapEncodeTiled" ? reinterpret_cast<void*>(cuTensorMapEncodeTiled)
              : name == "cuDriverGetVersion"   ? reinterpret_cast<void*>(cuDriverGetVersion)
                                               : nullptr;
  if (found != nullptr)
    *found = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* found) {
  return cudaGetDriverEntryPointByVersion(symbol, function, CUDA_VERSION, flags, found);
}

}  // extern "C"
