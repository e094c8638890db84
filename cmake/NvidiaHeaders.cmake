# Defines nvidia::headers: cuda.h, cuda_runtime_api.h, nvtx3/ and nccl.h as system headers, with no
# library to link. Only tests and examples use nccl.h, so a build without them may lack it.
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

# The include folders of an imported target are system folders to its users.
add_library(nvidia::headers INTERFACE IMPORTED GLOBAL)
message(STATUS "CUDA and NVTX headers: ${nccltap_cuda_include}")
target_include_directories(nvidia::headers INTERFACE "${nccltap_cuda_include}")

if(nccltap_nccl_include AND NOT NCCLTAP_LIBRARY_ONLY)
  message(STATUS "NCCL header: ${nccltap_nccl_include}/nccl.h")
  if(NOT nccltap_nccl_include STREQUAL nccltap_cuda_include)
    # A folder of its own, searched first: the toolkit may hold an older nccl.h, and the folder of
    # the chosen one may hold other CUDA headers.
    set(nccltap_nccl_link_folder "${CMAKE_BINARY_DIR}/nccl-header")
    file(MAKE_DIRECTORY "${nccltap_nccl_link_folder}")
    file(CREATE_LINK "${nccltap_nccl_include}/nccl.h" "${nccltap_nccl_link_folder}/nccl.h" SYMBOLIC)
    target_include_directories(nvidia::headers BEFORE INTERFACE "${nccltap_nccl_link_folder}")
  endif()
endif()
