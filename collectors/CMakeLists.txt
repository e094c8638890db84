nccltap_add_layer(collectors
  SOURCES anchor_fit.cpp brackets.cpp call_stacks.cpp caller.cpp comm_ids.cpp comm_table.cpp
          context_clock.cpp driver.cpp environment_record.cpp error_texts.cpp gpu_contexts.cpp
          gpu_timer_fit.cpp groups.cpp host_clock.cpp
          journal_sink.cpp launcher.cpp ledger.cpp log.cpp nvtx_program_ranges.cpp nvtx_ranges.cpp
          plugin.cpp plugin_matching.cpp plugin_trust.cpp program_marks.cpp promised_handles.cpp
          range_paths.cpp recorder.cpp run_link.cpp sampling.cpp self_transfers.cpp
          setup_calls.cpp shared_resources.cpp threads.cpp timer.cpp tracer.cpp
          watched_context.cpp
  USES nccltap_model nccltap_journal Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(nccltap_collectors PRIVATE nvidia::headers)

# For the code on the path of every call. Joining small stores into wide loads stalls it.
add_library(nccltap_call_path_options INTERFACE)
target_compile_options(nccltap_call_path_options INTERFACE -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Prefetching for a write, which older CPUs take for a no-op.
  target_compile_options(nccltap_call_path_options INTERFACE -mprfchw)
endif()
target_link_libraries(nccltap_collectors PRIVATE nccltap_call_path_options)
