nccltap_add_layer(analysis SOURCES finding.cpp wording.cpp USES nccltap_model Threads::Threads)
