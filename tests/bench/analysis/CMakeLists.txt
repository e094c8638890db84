# Makes the input of scripts/bench-analysis.
if(NCCLTAP_CLI)
  add_executable(write-job write_job.cpp)
  target_link_libraries(write-job PRIVATE job_model)
  add_executable(write-splits write_splits.cpp)
  target_link_libraries(write-splits PRIVATE nccltap_journal)
endif()
