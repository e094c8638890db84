if(NOT NCCLTAP_FUZZ)
  return()
endif()
if(NOT TARGET fuzzers)
  add_custom_target(fuzzers)
endif()

add_executable(journal_fuzzer journal_fuzzer.cpp ../unit/support/files.cpp)
target_link_libraries(journal_fuzzer PRIVATE nccltap_journal nccltap_exporters -fsanitize=fuzzer)
add_dependencies(fuzzers journal_fuzzer)

# libFuzzer adds what it finds to its folder, so the seed is copied out of the source tree.
set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus)
configure_file(../unit/data/format1.tap ${corpus}/format1.tap COPYONLY)
# With this many features, the entropic schedule would take half of a short run for itself.
add_test(NAME journal_fuzzer
         COMMAND journal_fuzzer -entropic=0 -max_total_time=10 -timeout=20 ${corpus})
set_tests_properties(journal_fuzzer PROPERTIES LABELS fuzz)
