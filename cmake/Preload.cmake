# How the preloaded library is named and linked.
target_sources(nccltap_preload PRIVATE shim/dlsym_stub.S)

# DeepEP refuses to load beside a second file with "libnccl" in its path. The usual name is a link,
# and the soname, so that asking the loader for it finds the copy that is preloaded.
add_custom_command(TARGET nccltap_preload POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink nccltap.so ${CMAKE_BINARY_DIR}/lib/libnccltap.so)
set_target_properties(nccltap_preload PROPERTIES
  PREFIX ""
  OUTPUT_NAME nccltap
  NO_SONAME ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/shim/exports.map)
target_link_options(nccltap_preload PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/shim/exports.map"
  LINKER:-soname,libnccltap.so LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,now)
if(NOT NCCLTAP_SANITIZE AND NOT NCCLTAP_FUZZ)
  # A preloaded libstdc++ would displace the newer one that the job brings.
  target_link_options(nccltap_preload PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
endif()

# The sanitizers call dlsym before they can run instrumented code.
set_source_files_properties(shim/dlsym_choice.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=all SKIP_UNITY_BUILD_INCLUSION ON)

# For the code on the path of every call. Joining small stores into wide loads stalls it.
set(call_path_options -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Prefetching for a write, which older CPUs take for a no-op.
  list(APPEND call_path_options -mprfchw)
endif()
target_compile_options(nccltap_collectors PRIVATE ${call_path_options})
target_compile_options(nccltap_preload PRIVATE ${call_path_options})
