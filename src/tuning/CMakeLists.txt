fmha_library(tuning USES config builtin results)

file(GLOB tables CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/configs/tuning/*.json)
fmha_embed(tuning embedded_tables ${PROJECT_SOURCE_DIR}/configs ${tables})
