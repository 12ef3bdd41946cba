# The stand-in for NVIDIA's runtime.
fmha_stand_in(cudart runtime cuda_runtime_api.h "cuda(Success|Error[A-Za-z0-9]+)" driver_types.h)
target_link_libraries(fmha_cudart PRIVATE fmha_cuda)
file(CREATE_LINK libfmha_cudart.so ${FMHA_STAND_IN_DIR}/libcudart.so SYMBOLIC)

# Programs ask for a library of NVIDIA's name that has a version of that name. These empty ones have both, and bring in
# the stand-in, whose entry points have no version and so satisfy either.
add_custom_target(fmha_stand_in DEPENDS fmha_python_hooks)
foreach(major 12 13)
  set(name libcudart.so.${major})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "${name} {};\n")
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(fmha_cudart${major} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(fmha_cudart${major} PRIVATE fmha_cudart)
  target_link_options(fmha_cudart${major} PRIVATE LINKER:--no-as-needed
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  set_target_properties(fmha_cudart${major} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${major})
  fmha_place_in_stand_in(fmha_cudart${major})
  add_dependencies(fmha_stand_in fmha_cudart${major})
endforeach()
