if(TARGET gpusim_nccl)
  add_executable(cli-test-job job.cpp)
  target_link_libraries(cli-test-job PRIVATE gpusim_cudart gpusim_nccl)
endif()
