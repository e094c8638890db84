// What all of the runtime's exported functions share. They are declared without NVIDIA's headers,
// because one build makes the libraries of both CUDA 12 and CUDA 13.
#pragma once

#include "core/api.h"
#include "core/faults.h"
#include "core/stream.h"

namespace gpusim {

template <typename Body>
Status runtime_call(Entry entry, Body&& body) {
  return api_call(Api::runtime, entry, body);
}

inline StreamPtr runtime_stream(void* handle) {
  return find_stream(handle, runtime_context);
}

// The stream for a kernel or copy of the job's, which is where a late rank loses its time.
inline StreamPtr working_stream(void* handle) {
  StreamPtr stream = runtime_stream(handle);
  prepare_next_launch(stream);
  return stream;
}

}  // namespace gpusim
