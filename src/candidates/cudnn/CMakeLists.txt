# The cuDNN peer needs cuDNN's headers and those of its C++ front end. Without them it answers "unsupported".
option(FMHA_WITH_CUDNN "Build the cuDNN peer, if its headers are found" ON)
find_path(FMHA_CUDNN_INCLUDE_DIR cudnn.h HINTS ${FMHA_CUDA_INCLUDE_DIR} ${FMHA_DEPS_DIR}/nvidia/cudnn/include)
find_path(FMHA_CUDNN_FRONTEND_DIR cudnn_frontend/graph_interface.h HINTS ${FMHA_DEPS_DIR}/include)

if(FMHA_WITH_CUDNN AND FMHA_CUDNN_INCLUDE_DIR AND FMHA_CUDNN_FRONTEND_DIR
   AND EXISTS ${FMHA_CUDA_INCLUDE_DIR}/cuda_runtime.h)
  message(STATUS "cuDNN peer: on")
  add_library(fmha_cudnn STATIC candidate.cpp cudnn.cpp)
  target_include_directories(fmha_cudnn SYSTEM PRIVATE ${FMHA_CUDNN_INCLUDE_DIR} ${FMHA_CUDNN_FRONTEND_DIR})
  target_compile_definitions(fmha_cudnn PRIVATE NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING CUDNN_FRONTEND_SKIP_JSON_LIB
    FMHA_CUDA_ROOT="${FMHA_CUDA_ROOT}" FMHA_DEPS_DIR="${FMHA_DEPS_DIR}")
  # Nothing here is timed, and the front end is slow to optimise.
  target_compile_options(fmha_cudnn PRIVATE -O0)
  target_link_libraries(fmha_cudnn PRIVATE fmha_cuda_headers)
else()
  message(STATUS "cuDNN peer: off")
  add_library(fmha_cudnn STATIC candidate.cpp cudnn_absent.cpp)
endif()
target_link_libraries(fmha_cudnn PUBLIC fmha_candidate fmha_gpu)
