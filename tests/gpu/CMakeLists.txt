fmha_tests(gpu BATCHED USES gpu)
target_link_libraries(gpu_tests PRIVATE fmha_cuda_headers)

# Once a test has loaded one of these by its path, the loader gives it to whoever asks for NVIDIA's library by name.
function(fmha_mock name soname)
  add_library(mock_${name} MODULE mock/${name}.cpp)
  target_link_options(mock_${name} PRIVATE LINKER:-soname,${soname})
  string(TOUPPER ${name} upper)
  target_compile_definitions(gpu_tests PRIVATE FMHA_MOCK_${upper}="$<TARGET_FILE:mock_${name}>")
  add_dependencies(gpu_tests mock_${name})
endfunction()
fmha_mock(nvml libnvidia-ml.so.1)
fmha_mock(old_driver libcuda.so.1)
