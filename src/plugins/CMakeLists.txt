fmha_library(plugins BATCHED USES exec run)

foreach(folder python templates include)
  set(root ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.py ${root}/*.cu ${root}/*.json ${root}/*.h)
  fmha_embed(plugins embedded_${folder} ${root} ${paths})
endforeach()

include(GNUInstallDirs)
install(FILES include/fmha_bench.h TYPE INCLUDE)
install(DIRECTORY python/fmha_bench DESTINATION ${CMAKE_INSTALL_DATADIR}/fmha-bench/python PATTERN __pycache__ EXCLUDE)
