fmha_library(config BATCHED USES problem device)
target_link_libraries(fmha_config PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fmha_config PRIVATE -O1)  # nothing here is hot, and it builds much faster

file(GLOB configs CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/configs/*.json)
fmha_embed(config embedded_configs ${PROJECT_SOURCE_DIR}/configs ${configs})
fmha_embed(config embedded_models ${PROJECT_SOURCE_DIR}/configs models/families.json models/presets.json)
