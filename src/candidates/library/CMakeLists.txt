fmha_library(library BATCHED USES gpu plugin)
target_compile_options(fmha_library PRIVATE -O1)  # nothing here is hot, and it builds much faster

file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/include include/*.h)
fmha_embed(library embedded_include ${CMAKE_CURRENT_SOURCE_DIR}/include ${paths})

include(GNUInstallDirs)
install(FILES include/fmha_bench.h TYPE INCLUDE)
