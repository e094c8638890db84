nccltap_add_layer(analysis
  SOURCES
    analyse.cpp arithmetic.cpp call_text.cpp clock_fit.cpp clock_samples.cpp clocks.cpp diff.cpp
    exchange.cpp finding.cpp histogram.cpp layout.cpp operation_table.cpp parallel.cpp runs.cpp
    scan.cpp step_pattern.cpp tables.cpp wording.cpp
  USES nccltap_model Threads::Threads)
