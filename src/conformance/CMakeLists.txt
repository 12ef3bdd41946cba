fmha_library(conformance BATCHED USES device sim)

file(GLOB_RECURSE recordings CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/recordings recordings/*.txt)
fmha_embed(conformance embedded_recordings ${CMAKE_CURRENT_SOURCE_DIR}/recordings ${recordings})
