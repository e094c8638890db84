# What the OTLP and Chakra exports need: headers only. libcurl itself is opened at run time, and
# only to send, so that no other subcommand loads it and the thirty libraries that it needs.
find_path(NCCLTAP_PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(NCCLTAP_CURL_INCLUDE_DIR curl/curl.h REQUIRED)

add_library(nccltap_protozero INTERFACE)
target_include_directories(nccltap_protozero SYSTEM INTERFACE ${NCCLTAP_PROTOZERO_INCLUDE_DIR})

add_library(nccltap_curl_headers INTERFACE)
target_include_directories(nccltap_curl_headers SYSTEM INTERFACE ${NCCLTAP_CURL_INCLUDE_DIR})
