nccltap_add_layer(exporters
  SOURCES chrome.cpp chrome_marks.cpp csv.cpp digits.cpp lanes.cpp output_file.cpp process_files.cpp
          text.cpp
  USES nccltap_model)
