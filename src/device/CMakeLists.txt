fmha_library(device BATCHED USES core)
target_link_libraries(fmha_device PRIVATE fmha_cuda_headers)
set_source_files_properties(compile/nvrtc_library.cpp PROPERTIES COMPILE_DEFINITIONS FMHA_CUDA_ROOT="${FMHA_CUDA_ROOT}")

set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${kernels} ${kernels}/*.cu ${kernels}/*.cuh ${kernels}/*.hpp)
fmha_embed(device embedded_sources ${kernels} ${paths})
