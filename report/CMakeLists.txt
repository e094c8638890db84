find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# Joins files of page/ into a variable. Editing one of them makes the next build embed it again.
function(nccltap_read_page_files variable)
  set(joined "")
  foreach(name ${ARGN})
    file(READ page/${name} content)
    string(APPEND joined "${content}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

nccltap_read_page_files(page_html page.html)
nccltap_read_page_files(page_css page.css)
nccltap_read_page_files(page_js format.js plot.js tables.js charts.js flame.js)
configure_file(page_files.cpp.in page_files.cpp @ONLY)

nccltap_add_layer(report
  SOURCES
    correlation_json.cpp correlation_lines.cpp correlation_text.cpp diff_text.cpp flame.cpp
    frames.cpp html.cpp json.cpp live_text.cpp overview.cpp program_tables.cpp prometheus.cpp
    table.cpp tables.cpp terminal.cpp text.cpp traffic_table.cpp
    ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp
  USES nccltap_analysis nccltap_model)
target_link_libraries(nccltap_report PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
