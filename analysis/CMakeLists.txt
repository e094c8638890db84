nccltap_add_layer(analysis
  SOURCES
    analyse.cpp annotate.cpp arithmetic.cpp attendance.cpp call_sites.cpp call_text.cpp
    carried_lateness.cpp clock_fit.cpp clock_samples.cpp clocks.cpp comm_pools.cpp correlation.cpp
    correlation_notes.cpp delay_log.cpp diff.cpp dump_findings.cpp echoes.cpp endings.cpp
    entry_maker.cpp errors.cpp exchange.cpp exposure.cpp failed_exits.cpp finding.cpp gaps.cpp
    handovers.cpp hang_blame.cpp hang_origins.cpp hang_text.cpp hangs.cpp histogram.cpp
    interval_union.cpp kernel_links.cpp lateness_map.cpp launch_log.cpp layout.cpp matcher.cpp
    mismatches.cpp missed_calls.cpp naming.cpp neighbourhoods.cpp notes.cpp operation_table.cpp
    parallel.cpp profile_clock.cpp profile_join.cpp profile_owner.cpp program_tables.cpp
    rank_numbers.cpp repeat_sums.cpp row_tallies.cpp runs.cpp scan.cpp second_pass.cpp settings.cpp
    slot_estimates.cpp slot_log.cpp slow_groups.cpp sorting.cpp split.cpp stages.cpp standstill.cpp
    step_meter.cpp step_pattern.cpp step_search.cpp stragglers.cpp suspects_by_slot.cpp
    suspects_by_step.cpp tables.cpp traffic_meter.cpp transcript.cpp transcripts.cpp verdict.cpp
    wait_history.cpp wait_origins.cpp waits.cpp whereabouts.cpp windows.cpp wording.cpp
  USES nccltap_model Threads::Threads)
# As copy_in_parts in arithmetic.h explains, neighbouring fields must not be loaded as one.
target_compile_options(nccltap_analysis PRIVATE -fno-tree-slp-vectorize)
