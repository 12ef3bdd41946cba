# What differs when pip builds a wheel through scikit-build-core. The program and the stand-in go inside the Python
# package, and the files that people open go to share/ and include/ of the environment.
set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
set(CMAKE_INSTALL_INCLUDEDIR ${SKBUILD_DATA_DIR}/include)

# The build requirements hold NVIDIA's headers.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE wheel_folders ERROR_QUIET)
foreach(folder IN LISTS wheel_folders)
  list(PREPEND CMAKE_PREFIX_PATH ${folder}/cu13 ${folder}/cudnn ${folder}/..)
endforeach()

# The program looks for libraries under these two. The build's own folders are temporary, and anyone could later put
# a library in their place.
set(FMHA_CUDA_ROOT /usr/local/cuda)
set(FMHA_DEPS_DIR /nonexistent CACHE PATH "")

# A wheel cannot hold a link, and a copy of the stand-in would be a second card in a program that opens both names.
# So NAME becomes an empty library that brings in TARGET.
function(fmha_replace_link name target)
  file(REMOVE ${FMHA_STAND_IN_DIR}/${name})
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(${target}_link SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${target}_link PRIVATE ${target})
  target_link_options(${target}_link PRIVATE LINKER:--no-as-needed)
  set_target_properties(${target}_link PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX "")
  fmha_place_in_stand_in(${target}_link)
endfunction()
