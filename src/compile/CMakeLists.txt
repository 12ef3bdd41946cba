fmha_library(compile USES plan)
target_link_libraries(fmha_compile PRIVATE fmha_cuda_headers)
set_source_files_properties(nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS FMHA_CUDA_ROOT="${FMHA_CUDA_ROOT}")

set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${kernels} ${kernels}/*.cu ${kernels}/*.cuh ${kernels}/*.hpp)
fmha_embed(compile embedded_sources ${kernels} ${paths})
