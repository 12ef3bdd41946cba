fmha_library(results BATCHED USES problem device)
target_link_libraries(fmha_results PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(report.cpp PROPERTIES COMPILE_DEFINITIONS FMHA_VERSION="${PROJECT_VERSION}")
target_compile_options(fmha_results PRIVATE -O1)  # nothing here is hot, and it builds much faster
