find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_path(FMHA_RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)

# Only the CUDA headers are needed to build: the driver, NVRTC, NVML and cuDNN are loaded at run time.
set(FMHA_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where the set-up script unpacked NVIDIA's packages")
find_path(FMHA_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH ${FMHA_DEPS_DIR}/nvidia/cu13 /usr/local/cuda
  PATH_SUFFIXES include)
if(NOT FMHA_CUDA_INCLUDE_DIR OR NOT EXISTS "${FMHA_CUDA_INCLUDE_DIR}/cuda.h")
  message(FATAL_ERROR "cuda.h and nvrtc.h were not found. Run scripts/setup.sh, or pass -DCUDAToolkit_ROOT=DIR.")
endif()
get_filename_component(FMHA_CUDA_ROOT "${FMHA_CUDA_INCLUDE_DIR}" DIRECTORY)
add_library(fmha_cuda_headers INTERFACE)
target_include_directories(fmha_cuda_headers SYSTEM INTERFACE ${FMHA_CUDA_INCLUDE_DIR})
