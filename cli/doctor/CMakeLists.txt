find_package(nlohmann_json 3.9 REQUIRED)

nccltap_add_layer(doctor
  SOURCES child.cpp conflicts.cpp doctor.cpp folder.cpp judgement.cpp machine.cpp measurements.cpp
          nccl_search.cpp presentation.cpp prober.cpp trial.cpp
  USES nccltap_cli nccltap_settings)
target_link_libraries(nccltap_doctor PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

file(READ probe/spin.ptx spin_ptx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS probe/spin.ptx)
configure_file(probe/spin_ptx.h.in spin_ptx.h @ONLY)

add_executable(nccltap_probe
  probe/communicators.cpp probe/experiments.cpp probe/gpu.cpp probe/main.cpp probe/peers.cpp
  probe/workload.cpp)
target_include_directories(nccltap_probe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(nccltap_probe PRIVATE nccltap_settings nvidia::headers ${CMAKE_DL_LIBS})
if(NOT NCCLTAP_SANITIZE AND NOT NCCLTAP_FUZZ)
  # The system's libstdc++ would displace the newer one that an NCCL may bring.
  target_link_options(nccltap_probe PRIVATE -static-libstdc++ -static-libgcc)
endif()

add_library(nccltap_stand_in MODULE probe/stand_in.cpp)
target_include_directories(nccltap_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_link_options(nccltap_stand_in PRIVATE LINKER:--as-needed)

# Both go beside the library, where the doctor looks for them.
set_target_properties(nccltap_probe PROPERTIES
  OUTPUT_NAME nccltap-probe RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set_target_properties(nccltap_stand_in PROPERTIES
  OUTPUT_NAME nccltap-stand-in PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
add_dependencies(nccltap_doctor nccltap_probe nccltap_stand_in)
