# Apart from the library, so that tests and the command line can use them.
nccltap_add_layer(settings SOURCES environment.cpp plugin_slot.cpp settings.cpp
                           USES nccltap_collectors)

add_library(nccltap_preload SHARED
  context_ends.cpp dlsym_choice.cpp dlsym_hook.cpp dlsym_stub.S exit_export.cpp lifecycle.cpp
  loaded_objects.cpp mapped_name.cpp nvtx_injection.cpp profiler_abi.cpp program_api.cpp
  routes.cpp wrappers.cpp)
target_link_libraries(nccltap_preload PRIVATE nccltap_settings nccltap_exporters
                                             nccltap_call_path_options nvidia::headers)
# DeepEP refuses to load beside a second file with "libnccl" in its path. The usual name is a link,
# and the soname, so that asking the loader for it finds the copy that is preloaded.
add_custom_command(TARGET nccltap_preload POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink nccltap.so ${CMAKE_BINARY_DIR}/lib/libnccltap.so)
set_target_properties(nccltap_preload PROPERTIES
  PREFIX ""
  OUTPUT_NAME nccltap
  NO_SONAME ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(nccltap_preload PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:-soname,libnccltap.so LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,now)
if(NOT NCCLTAP_SANITIZE AND NOT NCCLTAP_FUZZ)
  # A preloaded libstdc++ would displace the newer one that the job brings.
  target_link_options(nccltap_preload PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
endif()

# The sanitizers call dlsym before they can run instrumented code.
set_source_files_properties(dlsym_choice.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
