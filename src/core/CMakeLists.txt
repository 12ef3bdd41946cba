fmha_library(core BATCHED)
set_source_files_properties(fmt_runtime.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fkeep-inline-functions>)
# Only GCC can emit fmt's inline functions for fmt_runtime.cpp.
target_link_libraries(fmha_core PUBLIC $<$<NOT:$<CXX_COMPILER_ID:GNU>>:fmt::fmt>)
target_link_libraries(fmha_core PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(fmha_core SYSTEM PRIVATE ${FMHA_RAPIDJSON_INCLUDE_DIR})
set_source_files_properties(number_format.cpp PROPERTIES COMPILE_OPTIONS -O3)  # -O2 leaves its loops scalar
