# Sees to it that the command line's libraries can be found, or names all that are missing at once.
# Those that scripts/lib/unpack-packages put in `nccltap_unpacked` are compiled into the program.

set(nccltap_unpacked "${PROJECT_BINARY_DIR}/unpacked")
list(PREPEND CMAKE_PREFIX_PATH "${nccltap_unpacked}")

# Debian's, or npm's where a distribution has none.
macro(nccltap_find_chart_js)
  find_file(NCCLTAP_CHART_JS chart.min.js PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH}
    PATH_SUFFIXES share/javascript/chart.js lib/node_modules/chart.js/dist ${ARGN})
endmacro()

function(nccltap_require_libraries)
  set(libraries
    # A header            Debian's package      Fedora's
    "fmt/core.h           libfmt-dev            fmt-devel"
    "nlohmann/json.hpp    nlohmann-json3-dev    json-devel"
    "CLI/App.hpp          libcli11-dev          cli11-devel"
    "protozero/types.hpp  libprotozero-dev      protozero-devel"
    "curl/curl.h          libcurl4-openssl-dev  libcurl-devel"
    "sqlite3.h            libsqlite3-dev        sqlite-devel"
    "zlib.h               zlib1g-dev            zlib-devel"
    "zstd.h               libzstd-dev           libzstd-devel"
    "elfutils/libdwfl.h   libdw-dev             elfutils-devel")

  foreach(library IN LISTS libraries)
    separate_arguments(library)
    list(POP_FRONT library header debian fedora)
    unset(folder)
    find_path(folder ${header} NO_CACHE)
    if(NOT folder)
      list(APPEND debian_packages ${debian})
      list(APPEND fedora_packages ${fedora})
    endif()
  endforeach()
  nccltap_find_chart_js()
  if(NOT NCCLTAP_CHART_JS)
    list(APPEND debian_packages libjs-chart.js)
    list(APPEND fedora_packages "npm && npm install --global chart.js@3")
  endif()
  if(NOT debian_packages)
    return()
  endif()

  if(NCCLTAP_UNPACK_MISSING)
    set(unpacked ${debian_packages})
    # An archive does not name what it needs.
    list(TRANSFORM unpacked REPLACE libdw-dev "libdw-dev;libelf-dev;liblzma-dev;libbz2-dev")
    execute_process(
      COMMAND "${PROJECT_SOURCE_DIR}/scripts/lib/unpack-packages" "${nccltap_unpacked}" ${unpacked}
      RESULT_VARIABLE status)
    if(status EQUAL 0)
      return()
    endif()
  endif()
  list(JOIN debian_packages " " debian_packages)
  list(JOIN fedora_packages " " fedora_packages)
  message(FATAL_ERROR
    "Libraries are missing. On Debian or Ubuntu, run\n"
    "  apt-get install ${debian_packages}\n"
    "and on Fedora, or on Red Hat and its kin with EPEL,\n"
    "  dnf install ${fedora_packages}\n")
endfunction()

nccltap_require_libraries()

if(EXISTS "${nccltap_unpacked}/include/fmt")
  set(fmt_DIR "${CMAKE_CURRENT_LIST_DIR}/fmt-headers")
endif()
if(EXISTS "${nccltap_unpacked}/lib/libsqlite3.a")
  # An archive does not name what it needs, and before glibc 2.34 these are libraries of their own.
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -ldl -lpthread")
endif()

nccltap_find_chart_js(REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(SQLite3 3.31 REQUIRED)
find_package(ZLIB REQUIRED)

# Defines deps::NAME, for what not every distribution gives a CMake package.
function(nccltap_find_plain name header)
  find_path(NCCLTAP_${name}_HEADERS ${header} REQUIRED)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${NCCLTAP_${name}_HEADERS})
  foreach(library IN LISTS ARGN)
    find_library(NCCLTAP_${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(deps::${name} INTERFACE ${NCCLTAP_${library}_LIBRARY})
  endforeach()
endfunction()

nccltap_find_plain(zstd zstd.h zstd)
nccltap_find_plain(protozero protozero/pbf_writer.hpp)
# libcurl itself is opened at run time, and only to send, so that no other subcommand loads it and
# the thirty libraries that it needs.
nccltap_find_plain(curl_headers curl/curl.h)
if(EXISTS "${nccltap_unpacked}/lib/libdw.a")
  nccltap_find_plain(dw elfutils/libdwfl.h dw elf lzma bz2 zstd z)
  target_link_libraries(deps::dw INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
else()
  nccltap_find_plain(dw elfutils/libdwfl.h dw elf)
endif()
