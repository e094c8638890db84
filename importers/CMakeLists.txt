find_package(SQLite3 3.31 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# Not every distribution ships libzstd's CMake package.
find_path(NCCLTAP_ZSTD_HEADERS zstd.h REQUIRED)
find_library(NCCLTAP_ZSTD_LIBRARY zstd REQUIRED)
add_library(nccltap_zstd INTERFACE)
target_include_directories(nccltap_zstd SYSTEM INTERFACE ${NCCLTAP_ZSTD_HEADERS})
target_link_libraries(nccltap_zstd INTERFACE ${NCCLTAP_ZSTD_LIBRARY})

nccltap_add_layer(importers
  SOURCES
    byte_stream.cpp decoders.cpp import.cpp json_repair.cpp json_stream.cpp pickle.cpp
    plain_data.cpp recognition.cpp scratch_file.cpp siblings.cpp torch_terms.cpp utf8.cpp
    csv_import.cpp csv_layout.cpp csv_numbers.cpp csv_reader.cpp csv_record.cpp csv_regroup.cpp
    csv_rounding.cpp csv_survey.cpp
    flight_batches.cpp flight_dump.cpp flight_groups.cpp flight_import.cpp flight_matching.cpp
    flight_splits.cpp flight_stacks.cpp flight_standstill.cpp
    kineto_alignment.cpp kineto_events.cpp kineto_hosts.cpp kineto_import.cpp kineto_matching.cpp
    kineto_processes.cpp kineto_trace.cpp kineto_transfers.cpp
    nsight_export.cpp profile_builder.cpp profile_import.cpp sqlite_file.cpp
  USES nccltap_model)
target_link_libraries(nccltap_importers
  PRIVATE SQLite::SQLite3 ZLIB::ZLIB nccltap_zstd nlohmann_json::nlohmann_json Threads::Threads)
