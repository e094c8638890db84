# fmt from its unpacked headers alone. Its package has only a shared library, which the installed
# program would not find.
if(NOT TARGET fmt::fmt)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE "${nccltap_unpacked}/include")
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()
