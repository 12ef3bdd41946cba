fmha_library(starters USES library python)

file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/templates templates/*.py templates/*.cu templates/*.json)
fmha_embed(starters embedded_templates ${CMAKE_CURRENT_SOURCE_DIR}/templates ${paths})
