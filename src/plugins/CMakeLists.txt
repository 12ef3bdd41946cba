fmha_library(plugins USES run)

set(python ${CMAKE_CURRENT_SOURCE_DIR}/python)
file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${python} ${python}/*.py)
fmha_embed(plugins embedded_python ${python} ${paths})
