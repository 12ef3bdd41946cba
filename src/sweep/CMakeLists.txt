fmha_library(sweep BATCHED USES registry report run)
target_link_libraries(fmha_sweep PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fmha_sweep PRIVATE -O1)  # nothing here is hot, and it builds much faster

file(GLOB tables CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/configs/tuning/*.json)
fmha_embed(sweep embedded_tables ${PROJECT_SOURCE_DIR}/configs ${tables})
