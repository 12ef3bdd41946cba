fmha_library(python BATCHED USES gpu plugin)
target_link_libraries(fmha_python PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fmha_python PRIVATE -O1)  # nothing here is hot, and it builds much faster

file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/package package/*.py)
fmha_embed(python embedded_python ${CMAKE_CURRENT_SOURCE_DIR}/package ${paths})

include(GNUInstallDirs)
if(NOT SKBUILD)  # a wheel has it where Python looks
  install(DIRECTORY package/fmha_bench DESTINATION ${CMAKE_INSTALL_DATADIR}/fmha-bench/python PATTERN __pycache__ EXCLUDE)
endif()
