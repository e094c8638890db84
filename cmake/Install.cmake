# What `cmake --install` and the wheel hold. The program finds the rest through ../lib, so that
# folder has this name on every system.
include(CMakePackageConfigHelpers)

set(nccltap_package_folder lib/cmake/nccltap)

# For a job that marks its own ranges: nothing of nccltap is linked.
add_library(nccltap_api INTERFACE)
add_library(nccltap::nccltap ALIAS nccltap_api)
target_include_directories(nccltap_api INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(nccltap_api INTERFACE ${CMAKE_DL_LIBS})

set_target_properties(nccltap_api PROPERTIES EXPORT_NAME nccltap)
set_target_properties(nccltap_preload PROPERTIES EXPORT_NAME preload)
install(TARGETS nccltap_api nccltap_preload EXPORT nccltap LIBRARY DESTINATION lib)
# A link, which in a wheel becomes a copy.
install(FILES ${CMAKE_BINARY_DIR}/lib/libnccltap.so DESTINATION lib)
install(FILES ${PROJECT_SOURCE_DIR}/include/nccltap.h DESTINATION include)

if(TARGET nccltap_program)
  set_target_properties(nccltap_program PROPERTIES EXPORT_NAME cli)
  install(TARGETS nccltap_program EXPORT nccltap DESTINATION bin)
  install(TARGETS nccltap_probe_program nccltap_stand_in DESTINATION lib)
endif()
if(EXISTS "${nccltap_unpacked}/licenses")
  install(DIRECTORY ${nccltap_unpacked}/licenses DESTINATION share/nccltap)
endif()

install(EXPORT nccltap NAMESPACE nccltap:: FILE nccltapConfig.cmake
        DESTINATION ${nccltap_package_folder})
write_basic_package_version_file(nccltapConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nccltapConfigVersion.cmake
        DESTINATION ${nccltap_package_folder})
