# Compiles the HTML report's template, style and scripts into the program.

# Joins files of page/ into a variable. Editing one of them makes the next build embed it again.
function(nccltap_read_page_files variable)
  set(joined "")
  foreach(name ${ARGN})
    file(READ report/page/${name} content)
    string(APPEND joined "${content}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/${name})
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

nccltap_read_page_files(page_html page.html)
nccltap_read_page_files(page_css page.css)
nccltap_read_page_files(page_js
  format.js plot.js tables.js timeline.js hang.js charts.js flame.js main.js)
file(READ ${NCCLTAP_CHART_JS} page_library)
configure_file(report/page_files.cpp.in page_files.cpp @ONLY)
target_sources(nccltap_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
