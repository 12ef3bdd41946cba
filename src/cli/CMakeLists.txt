fmha_library(cli BATCHED USES calibration starters sweep)
target_link_libraries(fmha_cli PRIVATE CLI11::CLI11)
target_compile_options(fmha_cli PRIVATE -O0)  # nothing here is hot, and CLI11 builds several times faster

add_executable(fmha-bench main.cpp)
target_link_libraries(fmha-bench PRIVATE fmha_cli)
add_dependencies(fmha-bench fmha_stand_in)
set_target_properties(fmha-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
