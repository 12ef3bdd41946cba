# The stand-in for NVIDIA's runtime and driver libraries, which `fmha-bench exec` loads into a user's program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fmha_cudart MODULE ${sources})
target_link_libraries(fmha_cudart PRIVATE fmha_exec fmha_cuda_headers)
target_compile_options(fmha_cudart PRIVATE -O1)  # nothing here is hot
target_link_options(fmha_cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined
  LINKER:-soname,libcudart.so.13)  # once it is loaded, a plug-in needs no other

set(folder ${PROJECT_BINARY_DIR}/cudart)
set_target_properties(fmha_cudart PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
file(MAKE_DIRECTORY ${folder})
foreach(name libcudart.so.12 libcudart.so.13 libcuda.so.1)
  file(CREATE_LINK libfmha_cudart.so ${folder}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${folder} DESTINATION lib/fmha-bench)
