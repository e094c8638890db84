# A job that does what a script says. tests/support/puppet.py writes the scripts.
add_library(puppet_objects OBJECT
  cuda_api.cpp cuda_commands.cpp graph_commands.cpp mark_commands.cpp nccl_commands.cpp
  process_commands.cpp script.cpp stream_commands.cpp)
target_link_libraries(puppet_objects PUBLIC gpusim Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(puppet_objects PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(puppet_objects PRIVATE -O1)

add_executable(puppet $<TARGET_OBJECTS:puppet_objects>)
target_link_libraries(puppet PRIVATE gpusim_cudart gpusim_nccl Threads::Threads ${CMAKE_DL_LIBS})

# The same on AMD's libraries. Whatever builds the one builds the other.
add_executable(puppet-hip cuda_on_hip.cpp)
target_link_libraries(puppet-hip PRIVATE puppet_objects gpusim_rccl)
add_dependencies(puppet puppet-hip)

# Preloaded to make the disk stall or fill up.
add_library(faulty_disk SHARED faulty_disk.cpp)
target_compile_options(faulty_disk PRIVATE -fno-sanitize=all)
set_target_properties(faulty_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_library(cuda_tool SHARED cuda_tool.cpp)
target_compile_options(cuda_tool PRIVATE -fno-sanitize=all)
set_target_properties(cuda_tool PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
