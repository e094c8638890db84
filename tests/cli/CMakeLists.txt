if(TARGET gpusim_nccl)
  add_executable(cli-test-job job.cpp)
  target_link_libraries(cli-test-job PRIVATE gpusim_cudart gpusim_nccl)
endif()

nccltap_add_unit_test(costs_test
  SOURCES costs_test.cpp
  LIBRARIES nccltap_report nlohmann_json::nlohmann_json)
