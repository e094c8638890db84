find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

nccltap_add_layer(cli
  SOURCES
    arguments.cpp console.cpp values.cpp parallel.cpp
    # The subcommands.
    diff.cpp export.cpp path.cpp pause.cpp python_subcommands.cpp report.cpp run.cpp
    # From paths to runs.
    duplicates.cpp find_files.cpp input.cpp run_report.cpp sources.cpp
    # Running a job.
    elf_file.cpp job.cpp killed_ranks.cpp liveness.cpp no_calls.cpp output_folder.cpp preload.cpp
    rank_watch.cpp settings.cpp signal_witness.cpp
    # Naming the frames of stacks.
    elf_symbols.cpp source_lines.cpp symbolise.cpp
    # Exports.
    chakra_export.cpp exit_files.cpp folded_export.cpp merged_csv.cpp merged_trace.cpp
    nearest_rows.cpp placed_rows.cpp selection.cpp trace_marks.cpp
    otlp/export.cpp otlp/http_client.cpp otlp/messages.cpp otlp/sender.cpp otlp/settings.cpp
  USES nccltap_analysis nccltap_exporters nccltap_importers nccltap_journal nccltap_report)
target_link_libraries(nccltap_cli PRIVATE CLI11::CLI11 fmt::fmt Threads::Threads)
target_link_libraries(nccltap_cli PRIVATE
  nccltap_protobuf_exporters nccltap_protozero nccltap_curl_headers ZLIB::ZLIB ${CMAKE_DL_LIBS})

add_subdirectory(doctor)
add_subdirectory(correlate)
add_subdirectory(watch)

add_executable(nccltap_program main.cpp)
target_link_libraries(nccltap_program PRIVATE
  nccltap_cli nccltap_correlate nccltap_doctor nccltap_watch)
set_target_properties(nccltap_program PROPERTIES OUTPUT_NAME nccltap)
