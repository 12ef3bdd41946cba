# The hooks that fit Python's GPU libraries to the stand-in.
file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hooks hooks/*.py)
foreach(path IN LISTS paths)
  set(copy ${FMHA_STAND_IN_DIR}/python/${path})
  add_custom_command(OUTPUT ${copy} DEPENDS hooks/${path} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/hooks/${path} ${copy})
  list(APPEND copies ${copy})
endforeach()
add_custom_target(fmha_python_hooks DEPENDS ${copies})

add_library(fmha_accelerator MODULE accelerator.cpp)
fmha_place_in_stand_in(fmha_accelerator)
add_dependencies(fmha_python_hooks fmha_accelerator)
