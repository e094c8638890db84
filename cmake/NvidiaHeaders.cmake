# Defines nvidia::headers: cuda.h, cuda_runtime_api.h, nvtx3/, nccl.h and nvml.h as system headers,
# with no library to link. Only tests and examples use the last two, so other builds may lack them.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/LocateNvidiaHeaders.cmake")

if(NOT nccltap_cuda_include)
  message(FATAL_ERROR
    "No CUDA toolkit of version 12 or later was found. Set CUDA_HOME to one, or run\n"
    "  scripts/setup build\n"
    "which downloads the headers from NVIDIA's own packages.")
endif()
if(NOT nccltap_nccl_include AND NCCLTAP_TESTS AND NOT NCCLTAP_LIBRARY_ONLY)
  message(FATAL_ERROR
    "No nccl.h of version 2.27 or later was found. Run\n"
    "  scripts/setup build\n"
    "which downloads it from NVIDIA's own package.")
endif()

if(NOT nccltap_nvml_include AND NCCLTAP_TESTS AND NOT NCCLTAP_LIBRARY_ONLY)
  message(FATAL_ERROR
    "No nvml.h of CUDA 12.8 or later was found. Run\n"
    "  scripts/setup build\n"
    "which downloads it from NVIDIA's own package.")
endif()

# The include folders of an imported target are system folders to its users.
add_library(nvidia::headers INTERFACE IMPORTED GLOBAL)
message(STATUS "CUDA and NVTX headers: ${nccltap_cuda_include}")
target_include_directories(nvidia::headers INTERFACE "${nccltap_cuda_include}")

foreach(name nccl nvml)
  if(nccltap_${name}_include AND NOT NCCLTAP_LIBRARY_ONLY)
    set(header "${nccltap_${name}_include}/${name}.h")
    message(STATUS "Header for the tests: ${header}")
    # A folder of its own, searched first: the toolkit may hold an older copy, and the folder of
    # the chosen one may hold other CUDA headers.
    set(link_folder "${CMAKE_BINARY_DIR}/${name}-header")
    file(MAKE_DIRECTORY "${link_folder}")
    file(CREATE_LINK "${header}" "${link_folder}/${name}.h" SYMBOLIC)
    target_include_directories(nvidia::headers BEFORE INTERFACE "${link_folder}")
  endif()
endforeach()
