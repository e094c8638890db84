nccltap_add_layer(analysis
  SOURCES
    analyse.cpp annotate.cpp arithmetic.cpp attendance.cpp call_text.cpp clock_fit.cpp
    clock_samples.cpp clocks.cpp delay_log.cpp diff.cpp echoes.cpp entry_maker.cpp errors.cpp
    exchange.cpp neighbourhoods.cpp sorting.cpp
    finding.cpp hang_origins.cpp hang_text.cpp hangs.cpp histogram.cpp lateness_map.cpp
    layout.cpp matcher.cpp mismatches.cpp naming.cpp notes.cpp operation_table.cpp parallel.cpp
    row_tallies.cpp runs.cpp scan.cpp second_pass.cpp slot_estimates.cpp slot_log.cpp
    slow_groups.cpp split.cpp stages.cpp standstill.cpp step_meter.cpp step_pattern.cpp
    stragglers.cpp suspects_by_slot.cpp suspects_by_step.cpp tables.cpp wait_origins.cpp
    traffic_meter.cpp
    waits.cpp wording.cpp
    call_sites.cpp gaps.cpp program_tables.cpp whereabouts.cpp
    # Profiles beside rows.
    correlation.cpp correlation_notes.cpp exposure.cpp kernel_links.cpp launch_log.cpp
    profile_clock.cpp profile_join.cpp profile_owner.cpp
  USES nccltap_model Threads::Threads)
# As copy_in_parts in arithmetic.h explains, neighbouring fields must not be loaded as one.
target_compile_options(nccltap_analysis PRIVATE -fno-tree-slp-vectorize)
