# Parsing the standard library is half of most files' compile time, so each larger target below
# `folder` precompiles it. clang-tidy does without, and so still finds a missing include.
function(nccltap_precompile_standard_headers folder)
  set(headers algorithm array atomic chrono deque filesystem functional map memory mutex optional
              set span string thread unordered_map vector)
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")

  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    get_target_property(has_its_own ${target} PRECOMPILE_HEADERS_REUSE_FROM)
    list(LENGTH sources count)
    if(count GREATER 4 AND NOT has_its_own)
      target_precompile_headers(${target} PRIVATE ${headers})
    endif()
  endforeach()

  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    nccltap_precompile_standard_headers(${subfolder})
  endforeach()
endfunction()
