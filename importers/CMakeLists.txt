find_package(SQLite3 3.31 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

nccltap_add_layer(importers
  SOURCES
    byte_stream.cpp decoders.cpp import.cpp json_stream.cpp pickle.cpp plain_data.cpp
    recognition.cpp scratch_file.cpp siblings.cpp torch_terms.cpp utf8.cpp
    csv_import.cpp csv_layout.cpp csv_numbers.cpp csv_reader.cpp csv_record.cpp csv_regroup.cpp
    csv_rounding.cpp csv_survey.cpp
    flight_batches.cpp flight_dump.cpp flight_groups.cpp flight_import.cpp flight_matching.cpp
    kineto_alignment.cpp kineto_events.cpp kineto_hosts.cpp kineto_import.cpp kineto_matching.cpp
    kineto_trace.cpp
    nsight_export.cpp profile_builder.cpp profile_import.cpp sqlite_file.cpp
  USES nccltap_model)
target_link_libraries(nccltap_importers
  PRIVATE SQLite::SQLite3 ZLIB::ZLIB nlohmann_json::nlohmann_json Threads::Threads)
