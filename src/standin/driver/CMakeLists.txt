# The stand-in for NVIDIA's driver, with the simulator inside it.
fmha_stand_in(cuda driver cuda.h "CUDA_(SUCCESS|ERROR_[A-Z0-9_]+)" cuda.h)
target_link_libraries(fmha_cuda PRIVATE fmha_exec)
set_target_properties(fmha_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
file(CREATE_LINK libcuda.so.1 ${FMHA_STAND_IN_DIR}/libcuda.so SYMBOLIC)
install(DIRECTORY ${FMHA_STAND_IN_DIR} DESTINATION lib/fmha-bench USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
