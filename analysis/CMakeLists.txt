nccltap_add_layer(analysis
  SOURCES
    analyse.cpp annotate.cpp arithmetic.cpp call_text.cpp clock_fit.cpp clock_samples.cpp
    clocks.cpp diff.cpp entry_maker.cpp exchange.cpp finding.cpp histogram.cpp lateness_map.cpp
    layout.cpp matcher.cpp mismatches.cpp naming.cpp operation_table.cpp parallel.cpp runs.cpp
    scan.cpp second_pass.cpp split.cpp stages.cpp step_meter.cpp step_pattern.cpp tables.cpp
    wait_origins.cpp waits.cpp wording.cpp
  USES nccltap_model Threads::Threads)
