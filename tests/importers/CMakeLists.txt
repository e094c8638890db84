add_library(importers_test_support STATIC support.cpp)
target_link_libraries(importers_test_support PUBLIC nccltap_importers PRIVATE ZLIB::ZLIB deps::zstd)

nccltap_add_unit_test(importers_test
  SOURCES csv_test.cpp flight_test.cpp kineto_test.cpp
  LIBRARIES importers_test_support nccltap_exporters)

nccltap_add_unit_test(real_traces_test SOURCES real_traces_test.cpp LIBRARIES importers_test_support)
target_compile_definitions(real_traces_test PRIVATE
  NCCLTAP_DEFAULT_TEST_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
if(NOT DEFINED ENV{CI})
  set_tests_properties(real_traces_test PROPERTIES SKIP_REGULAR_EXPRESSION "No real traces in")
endif()

if(NCCLTAP_FUZZ)
  if(NOT TARGET fuzzers)
    add_custom_target(fuzzers)
  endif()
  add_library(importers_fuzz_harness STATIC fuzz/harness.cpp)
  target_link_libraries(importers_fuzz_harness PUBLIC importers_test_support)

  foreach(reader csv kineto flight_json pickle)
    set(fuzzer ${reader}_fuzzer)
    add_executable(${fuzzer} fuzz/${fuzzer}.cpp)
    target_link_libraries(${fuzzer} PRIVATE importers_fuzz_harness -fsanitize=fuzzer)
    add_dependencies(fuzzers ${fuzzer})

    # libFuzzer adds what it finds to the first folder, so that is not the one in the source tree.
    set(found ${CMAKE_CURRENT_BINARY_DIR}/corpus/${reader})
    file(MAKE_DIRECTORY ${found})
    add_test(NAME ${fuzzer} COMMAND ${fuzzer} -max_total_time=5 -timeout=20
                                    ${found} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds/${reader})
    set_tests_properties(${fuzzer} PROPERTIES LABELS fuzz)
  endforeach()
endif()
