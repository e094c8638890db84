nccltap_add_layer(exporters
  SOURCES bounded_export.cpp chrome.cpp chrome_marks.cpp csv.cpp digits.cpp lanes.cpp
          output_file.cpp process_files.cpp text.cpp
  USES nccltap_journal nccltap_model)

# The formats that only the command line writes. The preloaded library needs none of this.
if(NCCLTAP_CLI AND NOT NCCLTAP_LIBRARY_ONLY)
  find_package(fmt REQUIRED)
  nccltap_add_layer(protobuf_exporters
    SOURCES chakra.cpp otlp.cpp otlp_spans.cpp
    USES nccltap_exporters)
  target_link_libraries(nccltap_protobuf_exporters PRIVATE nccltap_protozero fmt::fmt)
endif()
