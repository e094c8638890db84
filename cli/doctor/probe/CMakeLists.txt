nccltap_add_layer(probe FOLDER cli/doctor/probe USES settings
  LIBRARIES nvidia::headers ${CMAKE_DL_LIBS})
file(READ spin.ptx spin_ptx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS spin.ptx)
configure_file(spin_ptx.h.in spin_ptx.h @ONLY)
target_include_directories(nccltap_probe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(nccltap_probe_program main.cpp)
target_link_libraries(nccltap_probe_program PRIVATE nccltap_probe nvidia::headers)
if(NOT NCCLTAP_SANITIZE AND NOT NCCLTAP_FUZZ)
  # The system's libstdc++ would displace the newer one that an NCCL may bring.
  target_link_options(nccltap_probe_program PRIVATE -static-libstdc++ -static-libgcc)
endif()

add_library(nccltap_stand_in MODULE stand_in_library/main.cpp)
target_include_directories(nccltap_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_link_options(nccltap_stand_in PRIVATE LINKER:--as-needed)

# Both go beside the library, where the doctor looks for them.
set_target_properties(nccltap_probe_program PROPERTIES
  OUTPUT_NAME nccltap-probe RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set_target_properties(nccltap_stand_in PROPERTIES
  OUTPUT_NAME nccltap-stand-in PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
