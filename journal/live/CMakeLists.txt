# Following a journal as it grows, which only the command line does.
nccltap_add_layer(live_journal
  SOURCES abridge.cpp abridge_facts.cpp digest.cpp row_choice.cpp tail.cpp
  USES nccltap_journal)
