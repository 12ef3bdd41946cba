# The stand-in's libraries and Python hooks lie in one folder, and find each other there wherever it is moved.
set(FMHA_STAND_IN_DIR ${PROJECT_BINARY_DIR}/cudart)
file(MAKE_DIRECTORY ${FMHA_STAND_IN_DIR})
# An older build has links here, through which the linker would write.
foreach(name libcuda.so.1 libcudart.so.12 libcudart.so.13)
  if(IS_SYMLINK ${FMHA_STAND_IN_DIR}/${name})
    file(REMOVE ${FMHA_STAND_IN_DIR}/${name})
  endif()
endforeach()

function(fmha_place_in_stand_in target)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${FMHA_STAND_IN_DIR}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  # It is loaded first, and must not bring the system's C++ library to a program that has a newer one, as conda's do.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
endfunction()

# Writes FILE with one line for each match of PATTERN in one of NVIDIA's headers.
function(fmha_list_from_header file header pattern line)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${FMHA_CUDA_INCLUDE_DIR}/${header})
  file(READ ${FMHA_CUDA_INCLUDE_DIR}/${header} text)
  string(REGEX MATCHALL "${pattern}" lines "${text}")
  list(TRANSFORM lines REPLACE "^${pattern}$" "${line}")
  list(REMOVE_DUPLICATES lines)
  list(JOIN lines "\n" text)
  string(REPLACE "<semicolon>" ";" text "${text}")
  file(CONFIGURE OUTPUT ${file} CONTENT "${text}\n")
endfunction()

# fmha_stand_in(NAME API HEADER ERROR_PATTERN ERRORS_HEADER): the sources of this folder, as the shared library fmha_NAME.
# They can include API_functions.inc and API_errors.inc, which list what NVIDIA's headers declare.
function(fmha_stand_in name api header error_pattern errors_header)
  set(word "cu[A-Za-z0-9_]+")
  fmha_list_from_header(${api}_functions.inc ${header}
    "(CUDAAPI +|CUDARTAPI +|\n *#define +${word} +(__CUDA[A-Z_]+\\()?)(${word})" "FMHA_FUNCTION(\\3)")
  # A default stream for each thread changes nothing where all work runs in order.
  fmha_list_from_header(${api}_ptsz.ld ${header} "_API_PTSZ\\((${word})\\)" "\\1_ptsz = \\1<semicolon>")
  fmha_list_from_header(${api}_ptds.ld ${header} "_API_PTDS\\((${word})\\)" "\\1_ptds = \\1<semicolon>")
  fmha_list_from_header(${api}_errors.inc ${errors_header} "\n +(${error_pattern}) += +([0-9]+)" "FMHA_ERROR(\\1, \\3)")

  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(fmha_${name} SHARED ${sources})
  fmha_place_in_stand_in(fmha_${name})
  fmha_batch(fmha_${name} ON)
  configure_file(../.clang-tidy .clang-tidy COPYONLY)  # the batches lie in the build
  set_source_files_properties(missing.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(fmha_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  file(GLOB aliases *.ld)
  target_link_libraries(fmha_${name} PRIVATE fmha_common fmha_cuda_headers ${aliases}
    ${CMAKE_CURRENT_BINARY_DIR}/${api}_ptsz.ld ${CMAKE_CURRENT_BINARY_DIR}/${api}_ptds.ld)
  target_compile_options(fmha_${name} PRIVATE -O1)  # nothing here is hot
  # It is loaded into other people's programs, which must see none of its C++.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: cu*; _cu*; __cuda*; __gmon_start__; fmha*; local: *; };\n")
  target_link_options(fmha_${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
    LINKER:--no-undefined LINKER:-Bsymbolic-functions)
endfunction()
