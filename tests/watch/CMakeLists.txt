nccltap_add_unit_test(live_journal_test
  SOURCES live_journal_test.cpp
  LIBRARIES nccltap_live_journal job_model unit_test_support)
