# What every host target shares: include roots, warnings, and fmt's headers (core holds its compiled half).
add_library(fmha_common INTERFACE)
target_include_directories(fmha_common INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/kernels)
target_include_directories(fmha_common SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_definitions(fmha_common INTERFACE FMT_DEPRECATED_HEAVY_CORE)  # keeps fmt::format in fmt/core.h
endif()
target_compile_options(fmha_common INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${FMHA_WERROR}>:-Werror>
  # GCC 12 reports false overlaps inside std::string.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
target_link_libraries(fmha_common INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

function(fmha_add_folders parent)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${parent}/CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# With BATCHED, a target's sources are compiled and linted several at a time, since reading the headers is most of the
# work. Their anonymous namespaces then merge, so the names in them must differ.
function(fmha_batch target batched)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${batched} UNITY_BUILD_BATCH_SIZE 9)
endfunction()

# fmha_library(NAME [BATCHED] [USES folder...]): the sources of this folder and those below it, as the library fmha_NAME.
# A folder that has its own CMakeLists.txt is left out.
function(fmha_library name)
  cmake_parse_arguments(ARG "BATCHED" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  file(GLOB_RECURSE nested_lists */CMakeLists.txt)
  foreach(nested IN LISTS nested_lists)
    cmake_path(GET nested PARENT_PATH folder)
    file(GLOB_RECURSE nested_sources ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${nested_sources})
  endforeach()
  list(TRANSFORM ARG_USES PREPEND fmha_)
  add_library(fmha_${name} STATIC ${sources})
  fmha_batch(fmha_${name} ${ARG_BATCHED})
  target_link_libraries(fmha_${name} PUBLIC fmha_common ${ARG_USES})
endfunction()

# fmha_tests(NAME [BATCHED] [USES folder...]): the sources of this folder, as the GoogleTest program NAME_tests.
function(fmha_tests name)
  cmake_parse_arguments(ARG "BATCHED" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM ARG_USES PREPEND fmha_)
  add_executable(${name}_tests ${sources})
  fmha_batch(${name}_tests ${ARG_BATCHED})
  target_link_libraries(${name}_tests PRIVATE ${ARG_USES} GTest::gmock_main GTest::gmock GTest::gtest)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_tests PRIVATE FMHA_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    FMHA_TEST_PYTHON="${FMHA_TEST_PYTHON}")
  target_compile_options(${name}_tests PRIVATE -O0)  # the libraries under test stay optimised
  gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
    PROPERTIES TIMEOUT 600 ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache)
endfunction()

# fmha_python_tests(NAME): each test_*.py of this folder, as a pytest run. tests/conftest.py gives them the program.
function(fmha_python_tests name)
  file(GLOB modules CONFIGURE_DEPENDS test_*.py)
  foreach(module IN LISTS modules)
    get_filename_component(stem ${module} NAME_WE)
    add_test(NAME ${name}.${stem} COMMAND ${FMHA_TEST_PYTHON} -m pytest -q -rfEs --no-fold-skipped ${module})
    set_tests_properties(${name}.${stem} PROPERTIES TIMEOUT 3600
      ENVIRONMENT "FMHA_BUILD_DIR=${PROJECT_BINARY_DIR};XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache")
  endforeach()
endfunction()

# fmha_embed(NAME FUNCTION ROOT PATH...): gives the library fmha_NAME `const EmbeddedFiles& FUNCTION()`, which holds
# these text files of the folder ROOT.
function(fmha_embed name function root)
  set(script ${PROJECT_SOURCE_DIR}/scripts/cmake/embed.cmake)
  list(TRANSFORM ARGN PREPEND ${root}/ OUTPUT_VARIABLE files)
  add_custom_command(OUTPUT ${function}.cpp DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DROOT=${root} "-DPATHS=${ARGN}" -DOUTPUT=${function}.cpp -P ${script})
  target_sources(fmha_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp PROPERTIES COMPILE_OPTIONS -O0)
endfunction()
