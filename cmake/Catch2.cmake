# Unit tests with Catch2: version 2, which Debian 12 has, or version 3, which newer systems have.
include_guard(GLOBAL)

find_package(Catch2 CONFIG QUIET)
if(NOT Catch2_FOUND)
  message(FATAL_ERROR "Catch2 was not found. Run scripts/setup build to install it.")
endif()

# Gives main(), and "catch_compat.h".
add_library(nccltap_catch STATIC "${CMAKE_CURRENT_LIST_DIR}/catch/main.cpp")
target_include_directories(nccltap_catch PUBLIC "${CMAKE_CURRENT_LIST_DIR}/catch")
target_link_libraries(nccltap_catch PUBLIC Catch2::Catch2)
# Version 2 compiles its whole runner here, which takes three times as long when optimised.
target_compile_options(nccltap_catch PRIVATE -O0 -g0)

# Exists only to own the one precompiled header that all tests share.
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/catch_pch.cpp" CONTENT "")
add_library(nccltap_catch_pch OBJECT "${CMAKE_BINARY_DIR}/catch_pch.cpp")
target_link_libraries(nccltap_catch_pch PRIVATE Catch2::Catch2)
target_precompile_headers(nccltap_catch_pch PRIVATE
  "${CMAKE_CURRENT_LIST_DIR}/catch/catch_compat.h" <filesystem> <fstream>)
# The compiler accepts a precompiled header only with the options that it was made with.
target_compile_options(nccltap_catch_pch PRIVATE -O0)
set_target_properties(nccltap_catch_pch PROPERTIES POSITION_INDEPENDENT_CODE ON)

# nccltap_add_unit_test(name SOURCES file... [LIBRARIES target...])
function(nccltap_add_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: nccltap_add_unit_test(name SOURCES file... [LIBRARIES target...])")
  endif()

  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE nccltap_catch ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM nccltap_catch_pch)
  # Optimising a test takes longer than running it. One with flags of its own cannot use the shared
  # header, and merely compiles more slowly.
  target_compile_options(${name} PRIVATE -O0 -fPIC -Wno-error=invalid-pch)

  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300)
endfunction()
