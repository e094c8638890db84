# The simulated GPU. README.md is its manual. This folder also builds on its own.
cmake_minimum_required(VERSION 3.18)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(gpusim LANGUAGES CXX)
  set(gpusim_alone ON)
  if(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2)
  endif()
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
  enable_testing()
endif()
find_package(Threads REQUIRED)
if(NOT TARGET nvidia::headers)
  include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/NvidiaHeaders.cmake)
endif()

set(gpusim_output ${CMAKE_BINARY_DIR}/sim)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${gpusim_output})

add_library(gpusim_options INTERFACE)
target_include_directories(gpusim_options INTERFACE .)
target_link_libraries(gpusim_options INTERFACE nvidia::headers Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Callers use NVIDIA's types for what the stand-ins declare with their own. And NCCL's calls to its
  # own functions must be open to interposition, which is GCC's default.
  target_compile_options(gpusim_options INTERFACE -fno-sanitize=function -fsemantic-interposition)
endif()

add_library(gpusim SHARED
  core/api.cpp core/callers.cpp core/capture.cpp core/clock.cpp core/context.cpp core/control.cpp
  core/device.cpp core/error.cpp core/event.cpp core/executable.cpp core/faults.cpp core/graph.cpp
  core/json_line.cpp core/kernels.cpp core/lock.cpp core/log.cpp core/memory.cpp core/op_log.cpp
  core/settings.cpp core/stream.cpp core/stream_log.cpp core/timeline.cpp)
target_include_directories(gpusim PUBLIC include)
target_link_libraries(gpusim PUBLIC nvidia::headers PRIVATE gpusim_options)
target_compile_options(gpusim PRIVATE -fno-semantic-interposition)
# Its threads never end. Programs that link it get DT_RPATH, which beats a real CUDA in
# LD_LIBRARY_PATH and also serves a preloaded tracer's dlopen.
target_link_options(gpusim PRIVATE LINKER:-z,nodelete INTERFACE LINKER:--disable-new-dtags)

# A library under the name, and with the exports, of one of NVIDIA's or AMD's.
function(gpusim_add_stand_in target)
  cmake_parse_arguments(ARG "" "NAME;MAJOR;EXPORTS" "SOURCES" ${ARGN})
  get_filename_component(exports ${ARG_EXPORTS} ABSOLUTE)
  add_library(${target} SHARED ${ARG_SOURCES})
  target_link_libraries(${target} PUBLIC gpusim PRIVATE gpusim_options)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${ARG_NAME} SUFFIX .so.${ARG_MAJOR} LINK_DEPENDS ${exports})
endfunction()

add_library(gpusim_driver_objects OBJECT
  driver/contexts.cpp driver/devices.cpp driver/entry_points.cpp driver/modules.cpp
  driver/per_thread.cpp driver/streams.cpp driver/unsupported.cpp)
target_link_libraries(gpusim_driver_objects PRIVATE gpusim_options)
gpusim_add_stand_in(gpusim_cuda NAME cuda MAJOR 1 EXPORTS driver/exports.map
  SOURCES $<TARGET_OBJECTS:gpusim_driver_objects>)
gpusim_add_stand_in(gpusim_old_cuda NAME cuda MAJOR 1 EXPORTS driver/exports_11_4.map
  SOURCES $<TARGET_OBJECTS:gpusim_driver_objects>)
set_target_properties(gpusim_old_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${gpusim_output}/old-driver)

gpusim_add_stand_in(gpusim_nvml NAME nvidia-ml MAJOR 1 EXPORTS nvml/exports.map
  SOURCES nvml/nvml.cpp nvml/unsupported.cpp)

add_library(gpusim_logged_calls OBJECT runtime/logged_calls.cpp)
target_link_libraries(gpusim_logged_calls PRIVATE gpusim_options)

add_library(gpusim_runtime_objects OBJECT
  runtime/devices.cpp runtime/graphs.cpp runtime/kernels.cpp runtime/memory.cpp runtime/streams.cpp
  runtime/unsupported.cpp)
target_link_libraries(gpusim_runtime_objects PRIVATE gpusim_options)

# The runtime that matches the headers is gpusim_cudart, and the other is gpusim_other_cudart.
file(STRINGS ${nccltap_cuda_include}/cuda.h version_line REGEX "^#define CUDA_VERSION ")
foreach(major 12 13)
  set(target gpusim_other_cudart)
  if(version_line MATCHES " ${major}[0-9]+")
    set(target gpusim_cudart)
  endif()
  configure_file(runtime/exports.map.in cudart${major}.map @ONLY)
  gpusim_add_stand_in(${target} NAME cudart MAJOR ${major}
    EXPORTS ${CMAKE_CURRENT_BINARY_DIR}/cudart${major}.map
    SOURCES $<TARGET_OBJECTS:gpusim_runtime_objects> $<TARGET_OBJECTS:gpusim_logged_calls>
    runtime/versioned.cpp)
  target_compile_definitions(${target} PRIVATE GPUSIM_CUDA_MAJOR=${major})
  add_dependencies(${target} gpusim_cuda gpusim_old_cuda gpusim_nvml)
endforeach()

add_library(gpusim_nccl_objects OBJECT
  nccl/api_creation.cpp nccl/api_memory.cpp nccl/api_operations.cpp nccl/api_queries.cpp
  nccl/api_teardown.cpp
  nccl/communicator.cpp nccl/data.cpp nccl/enqueue.cpp nccl/group.cpp nccl/kernel.cpp
  nccl/launch.cpp nccl/meeting.cpp nccl/nccl_call.cpp nccl/plugin.cpp nccl/profiler.cpp
  nccl/proxy.cpp nccl/reduce.cpp nccl/task.cpp
  nccl/unsupported.cpp)
target_link_libraries(gpusim_nccl_objects PRIVATE gpusim_options)
gpusim_add_stand_in(gpusim_nccl NAME nccl MAJOR 2 EXPORTS nccl/exports.map
  SOURCES $<TARGET_OBJECTS:gpusim_nccl_objects> nccl/nvidia.cpp)

gpusim_add_stand_in(gpusim_hip NAME amdhip64 MAJOR 7 EXPORTS hip/exports.map
  SOURCES $<TARGET_OBJECTS:gpusim_logged_calls>
  hip/devices.cpp hip/graphs.cpp hip/hip_call.cpp hip/streams.cpp)
gpusim_add_stand_in(gpusim_rccl NAME rccl MAJOR 1 EXPORTS nccl/exports.map
  SOURCES $<TARGET_OBJECTS:gpusim_nccl_objects> hip/rccl.cpp)
add_library(gpusim_roctx SHARED hip/roctx.cpp)
set_target_properties(gpusim_roctx PROPERTIES OUTPUT_NAME roctx64 SUFFIX .so.4)
target_compile_options(gpusim_roctx PRIVATE -fno-sanitize=all)
# As the real one, RCCL loads rocTX whether or not anything listens.
target_link_libraries(gpusim_rccl PUBLIC gpusim_hip PRIVATE -Wl,--no-as-needed gpusim_roctx)
set_target_properties(gpusim_hip gpusim_rccl gpusim_roctx PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${gpusim_output}/rocm)
# Instrumented, this arithmetic would take far longer than the operations that it is part of.
set_source_files_properties(nccl/reduce.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

# These declare NVIDIA's functions without their parameters, and so must not meet its headers.
set_source_files_properties(driver/unsupported.cpp runtime/unsupported.cpp nccl/unsupported.cpp
  nvml/unsupported.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(gpusim_cublas SHARED runtime/cublas.cpp)

add_library(gpusim_loader SHARED loader/host_clock.cpp loader/host_name.cpp loader/loader.cpp)
target_link_libraries(gpusim_loader PRIVATE gpusim_options)
# A sanitizer calls the clocks while it is starting, before instrumented code can run.
target_compile_options(gpusim_loader PRIVATE -fno-sanitize=all)
add_dependencies(gpusim_loader gpusim_cudart gpusim_other_cudart gpusim_nccl gpusim_cublas)

# A search path on which there is no driver.
file(MAKE_DIRECTORY ${gpusim_output}/no-driver)
foreach(library libcudart.so.12 libcudart.so.13 libnccl.so.2 libgpusim.so)
  file(CREATE_LINK ../${library} ${gpusim_output}/no-driver/${library} SYMBOLIC)
endforeach()

if(gpusim_alone)
  include(../../cmake/Catch2.cmake)
  add_subdirectory(../../examples examples)
endif()
add_subdirectory(tests)
