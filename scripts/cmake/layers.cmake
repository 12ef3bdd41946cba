# fmha_check_layers(): the target `layers`, which fails where a folder of src/ breaks the order of src/layers.txt, or
# includes a header of a folder that it does not link. Call it once all targets exist.
function(fmha_check_layers)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${root} ${root}/CMakeLists.txt)
  list(TRANSFORM lists REPLACE "/CMakeLists\\.txt$" "" OUTPUT_VARIABLE folders)

  set(graph "set(folders ${folders})\n")
  foreach(folder IN LISTS folders)
    get_directory_property(targets DIRECTORY ${root}/${folder} BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_property(linked TARGET ${target} PROPERTY LINK_LIBRARIES)
      get_property(passed_on TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
      foreach(library IN LISTS linked passed_on)
        if(TARGET ${library})
          get_target_property(home ${library} SOURCE_DIR)
          file(RELATIVE_PATH home ${root} ${home})
          if(home IN_LIST folders AND NOT home STREQUAL folder)
            string(APPEND graph "list(APPEND uses_${folder} ${home})\n")
          endif()
        endif()
      endforeach()
    endforeach()
  endforeach()
  file(GENERATE OUTPUT layer_graph.cmake CONTENT "${graph}")

  file(GLOB_RECURSE code CONFIGURE_DEPENDS ${root}/*.cpp ${root}/*.hpp)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_layers.cmake)
  set(graph_file ${PROJECT_BINARY_DIR}/layer_graph.cmake)
  add_custom_command(OUTPUT layers.checked DEPENDS ${code} ${root}/layers.txt ${graph_file} ${script} VERBATIM
    COMMENT "Checking the order of layers"
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DGRAPH=${graph_file} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked)
  add_custom_target(layers ALL DEPENDS layers.checked)
endfunction()
