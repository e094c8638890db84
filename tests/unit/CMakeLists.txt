find_package(nlohmann_json 3.9 REQUIRED)

add_library(unit_test_support STATIC support/files.cpp support/journals.cpp support/random_job.cpp)
target_link_libraries(unit_test_support PUBLIC nccltap_journal nccltap_exporters)

nccltap_add_unit_test(model_test SOURCES model_test.cpp LIBRARIES nccltap_model)

nccltap_add_unit_test(journal_test
  SOURCES journal_buffer_test.cpp journal_damage_test.cpp journal_format_test.cpp
          journal_replays_test.cpp journal_rows_test.cpp journal_samples_test.cpp
          journal_waits_test.cpp journal_writer_test.cpp
  LIBRARIES unit_test_support Threads::Threads)
set_source_files_properties(journal_format_test.cpp PROPERTIES
  COMPILE_DEFINITIONS NCCLTAP_UNIT_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

nccltap_add_unit_test(exporters_test
  SOURCES bounded_export_test.cpp chrome_test.cpp csv_test.cpp
  LIBRARIES unit_test_support nlohmann_json::nlohmann_json)
nccltap_add_unit_test(collectors_test SOURCES collectors_test.cpp frame_tree_test.cpp health_test.cpp
  LIBRARIES nccltap_collectors nvidia::headers)
