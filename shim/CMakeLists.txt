# Apart from the library, so that tests and the command line can use them.
nccltap_add_layer(settings SOURCES environment.cpp plugin_slot.cpp settings.cpp
                           USES nccltap_collectors)

add_library(nccltap_preload SHARED
  dlsym_choice.cpp dlsym_hook.cpp dlsym_stub.S exit_export.cpp lifecycle.cpp loaded_objects.cpp
  nvtx_injection.cpp profiler_abi.cpp program_api.cpp routes.cpp wrappers.cpp)
target_link_libraries(nccltap_preload PRIVATE nccltap_settings nccltap_exporters
                                             nccltap_call_path_options nvidia::headers)
set_target_properties(nccltap_preload PROPERTIES
  OUTPUT_NAME nccltap
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(nccltap_preload PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,now)
if(NOT NCCLTAP_SANITIZE AND NOT NCCLTAP_FUZZ)
  # A preloaded libstdc++ would displace the newer one that the job brings.
  target_link_options(nccltap_preload PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
endif()

# The sanitizers call dlsym before they can run instrumented code.
set_source_files_properties(dlsym_choice.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
