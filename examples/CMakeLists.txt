# Linked against the stand-ins' files only, and with no RPATH: the program needs just libnccl.so.2 and
# libcudart, so it runs with the real ones as well.
add_executable(nccl-example collectives.cpp)
target_link_libraries(nccl-example PRIVATE
  nvidia::headers $<TARGET_FILE:gpusim_nccl> $<TARGET_FILE:gpusim_cudart>)
target_link_options(nccl-example PRIVATE LINKER:-rpath-link,$<TARGET_FILE_DIR:gpusim>)
add_dependencies(nccl-example gpusim_nccl gpusim_cudart gpusim_loader)
set_target_properties(nccl-example PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin SKIP_BUILD_RPATH ON)
