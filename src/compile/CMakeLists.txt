fmha_library(compile USES plan)
target_link_libraries(fmha_compile PRIVATE fmha_cuda_headers)
set_source_files_properties(nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS FMHA_CUDA_ROOT="${FMHA_CUDA_ROOT}")

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/kernels/*.cu ${PROJECT_SOURCE_DIR}/kernels/*.cuh ${PROJECT_SOURCE_DIR}/kernels/*.hpp)
add_custom_command(OUTPUT embedded_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=embedded_sources.cpp
          -P ${PROJECT_SOURCE_DIR}/scripts/cmake/embed_kernels.cmake
  DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/scripts/cmake/embed_kernels.cmake)
target_sources(fmha_compile PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp PROPERTIES COMPILE_OPTIONS -O0)
