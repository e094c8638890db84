# The product's layers. Each is a folder, with all below it that is no layer itself, and may include
# only from the layers that it uses and from theirs.

set(nccltap_layer_folders
  model system journal journal/live exporters exporters/merged exporters/otlp exporters/chakra
  collectors shim shim/settings importers analysis symbols report console inputs launcher
  cli cli/doctor/probe)

# The files of one of those.
function(nccltap_files_of result folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    ${PROJECT_SOURCE_DIR}/${folder}/*.cpp ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  foreach(inner IN LISTS nccltap_layer_folders)
    if(inner MATCHES "^${folder}/")
      list(FILTER files EXCLUDE REGEX "^${inner}/")
    endif()
  endforeach()
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Makes the target's build fail if the folder includes from a layer that it does not use.
function(nccltap_check_includes target folder)
  set(allowed ${folder})
  foreach(used IN LISTS ARGN)
    get_target_property(theirs ${used} NCCLTAP_MAY_INCLUDE)
    list(APPEND allowed ${theirs})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES NCCLTAP_MAY_INCLUDE "${allowed}")

  nccltap_files_of(files ${folder})
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.includes)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -Droot=${PROJECT_SOURCE_DIR} "-Dfiles=${files}" "-Dallowed=${allowed}"
            "-Dlayers=${nccltap_layer_folders}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    COMMENT "Checking the includes of ${folder}/")
  add_custom_target(${target}_includes DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
endfunction()

# nccltap_add_layer(name [COLD] [FOLDER folder] [TYPE SHARED] [USES name...] [LIBRARIES target...])
# A COLD layer does nothing for each operation, and is optimised less, to compile sooner.
function(nccltap_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "COLD" "FOLDER;TYPE" "USES;LIBRARIES")
  if(NOT layer_FOLDER)
    set(layer_FOLDER ${name})
  endif()
  if(NOT layer_TYPE)
    set(layer_TYPE STATIC)
  endif()
  set(target nccltap_${name})
  list(TRANSFORM layer_USES PREPEND nccltap_)

  nccltap_files_of(sources ${layer_FOLDER})
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${target} ${layer_TYPE} ${sources})
  if(layer_TYPE STREQUAL "SHARED")
    target_link_libraries(${target} PRIVATE ${layer_USES} ${layer_LIBRARIES})
  else()
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(${target} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})
  endif()
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
  if(layer_COLD AND NOT NCCLTAP_QUICK)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  nccltap_check_includes(${target} ${layer_FOLDER} ${layer_USES})
endfunction()
