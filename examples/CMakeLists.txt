# The stand-ins only supply the SONAMEs. With no RPATH, and no library that it does not call, the
# program runs with the real libnccl and libcudart as well.
add_executable(nccl-example collectives.cpp)
target_link_libraries(nccl-example PRIVATE nvidia::headers gpusim_nccl gpusim_cudart)
target_link_options(nccl-example PRIVATE LINKER:--as-needed)
add_dependencies(nccl-example gpusim_loader)
set_target_properties(nccl-example PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin SKIP_BUILD_RPATH ON)
