# `cmake --install`, which also fills a wheel, and `cpack` for a tarball and a .deb. Kernels and configs are inside the binary.
include(GNUInstallDirs)
install(TARGETS fmha-bench)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY configs kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/fmha-bench)
install(PROGRAMS scripts/gate.sh scripts/sweep.sh scripts/slurm_sweep.sh scripts/random_config.py
  scripts/random_workloads.py DESTINATION ${CMAKE_INSTALL_DATADIR}/fmha-bench/scripts)

install(FILES scripts/lib/program.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/fmha-bench/scripts/lib)

set(completion ${PROJECT_BINARY_DIR}/fmha-bench.bash)
install(CODE "execute_process(COMMAND \"$<TARGET_FILE:fmha-bench>\" completion bash OUTPUT_FILE \"${completion}\"
  COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME fmha-bench)

if(SKBUILD)
  fmha_replace_link(libcuda.so fmha_cuda)
  fmha_replace_link(libcudart.so fmha_cudart)
  return()
endif()

# What the set-up script fetched lies in the checkout, which an installed copy must not need.
cmake_path(IS_PREFIX FMHA_DEPS_DIR ${FMHA_CUDA_ROOT} cuda_was_fetched)
option(FMHA_BUNDLE_NVRTC "Install a copy of NVRTC, for machines with no CUDA Toolkit" ${cuda_was_fetched})
if(FMHA_BUNDLE_NVRTC)
  set(bundle lib/fmha-bench)
  file(GLOB nvrtc ${FMHA_CUDA_ROOT}/lib*/libnvrtc.so.* ${FMHA_CUDA_ROOT}/lib*/libnvrtc-builtins.so.*)
  install(FILES ${nvrtc} DESTINATION ${bundle}/lib)
  # The headers that users' kernels most often include, and that NVIDIA allows to be passed on for NVRTC.
  file(GLOB nvrtc_headers ${FMHA_CUDA_INCLUDE_DIR}/cuda_fp[0-9]* ${FMHA_CUDA_INCLUDE_DIR}/cuda_bf16*)
  install(FILES ${nvrtc_headers} DESTINATION ${bundle}/include)
  set_target_properties(fmha-bench PROPERTIES INSTALL_RPATH $ORIGIN/../${bundle}/lib)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "fmha-bench maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
