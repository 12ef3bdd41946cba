fmha_library(manifest BATCHED USES plugin)
target_link_libraries(fmha_manifest PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fmha_manifest PRIVATE -O1)  # nothing here is hot, and it builds much faster
