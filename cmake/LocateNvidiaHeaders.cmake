# Looks for NVIDIA's headers on the system, in scripts/setup's cache and among pip's, and sets
#   nccltap_cuda_include   the folder of cuda.h, cuda_runtime_api.h, crt/ and nvtx3/
#   nccltap_nccl_include   the folder of nccl.h
#   nccltap_nvml_include   the folder of nvml.h
# Each is empty where no usable copy exists. Run with `cmake -P`, it prints "cuda", "nccl" and
# "nvml" for those that are missing, so that scripts/setup downloads only what the build asks for.
cmake_minimum_required(VERSION 3.20)

function(nccltap_cache_folder result)
  if(NOT "$ENV{NCCLTAP_CACHE}" STREQUAL "")
    set(${result} "$ENV{NCCLTAP_CACHE}" PARENT_SCOPE)
  elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(${result} "$ENV{XDG_CACHE_HOME}/nccltap" PARENT_SCOPE)
  else()
    set(${result} "$ENV{HOME}/.cache/nccltap" PARENT_SCOPE)
  endif()
endfunction()

function(nccltap_toolkit_include_folders result)
  set(roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
  find_program(NCCLTAP_NVCC nvcc)
  mark_as_advanced(NCCLTAP_NVCC)
  if(NCCLTAP_NVCC)
    file(REAL_PATH "${NCCLTAP_NVCC}" nvcc)
    get_filename_component(nvcc_root "${nvcc}/../.." ABSOLUTE)
    list(APPEND roots "${nvcc_root}")
  endif()
  list(APPEND roots /usr/local/cuda /opt/cuda)
  # /usr/include would bring the host's C library into cross and release builds.
  list(REMOVE_ITEM roots /usr /usr/)
  list(TRANSFORM roots APPEND /include)
  set(${result} ${roots} PARENT_SCOPE)
endfunction()

# The first of the remaining arguments whose `header` defines `macro` as at least `minimum`.
function(nccltap_first_recent_header result header macro minimum)
  set(${result} "" PARENT_SCOPE)
  foreach(folder IN LISTS ARGN)
    if(EXISTS "${folder}/${header}")
      file(STRINGS "${folder}/${header}" definition REGEX "^#define ${macro} +[0-9]+")
      string(REGEX MATCH "[0-9]+" version "${definition}")
      if(version GREATER_EQUAL minimum)
        set(${result} "${folder}" PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

function(nccltap_locate_nvidia_headers)
  set(cuda_folders "")
  nccltap_toolkit_include_folders(toolkits)
  foreach(folder IN LISTS toolkits)
    # A runtime-only installation has cuda.h, but not these.
    if(EXISTS "${folder}/crt/host_defines.h" AND EXISTS "${folder}/nvtx3/nvToolsExt.h")
      list(APPEND cuda_folders "${folder}")
    endif()
  endforeach()
  set(nccl_folders ${toolkits} /usr/local/include /usr/include)

  nccltap_cache_folder(cache)
  if(EXISTS "${cache}/cuda-headers/.complete")
    list(APPEND cuda_folders "${cache}/cuda-headers/nvidia/cu13/include")
  endif()
  if(EXISTS "${cache}/nccl-newest/.complete")
    list(APPEND nccl_folders "${cache}/nccl-newest/nvidia/nccl/include")
  endif()

  set(nvml_folders ${toolkits})
  if(EXISTS "${cache}/nvml-header/.complete")
    list(APPEND nvml_folders "${cache}/nvml-header/nvidia/cu13/include")
  endif()

  # Under pip, the packages of the build's requirements are on this path.
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
    list(APPEND cuda_folders "${prefix}/nvidia/cu13/include")
  endforeach()

  nccltap_first_recent_header(cuda cuda.h CUDA_VERSION 12000 ${cuda_folders})
  nccltap_first_recent_header(nccl nccl.h NCCL_VERSION_CODE 22700 ${nccl_folders})
  # By a field that came with CUDA 12.8.
  nccltap_first_recent_header(nvml nvml.h NVML_FI_DEV_GET_GPU_RECOVERY_ACTION 230 ${nvml_folders})
  set(nccltap_nvml_include "${nvml}" PARENT_SCOPE)
  set(nccltap_cuda_include "${cuda}" PARENT_SCOPE)
  set(nccltap_nccl_include "${nccl}" PARENT_SCOPE)
endfunction()

nccltap_locate_nvidia_headers()

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(name cuda nccl nvml)
    if(NOT nccltap_${name}_include)
      execute_process(COMMAND "${CMAKE_COMMAND}" -E echo ${name})
    endif()
  endforeach()
endif()
