// What all of the driver's exported functions share.
#pragma once

#include <cuda.h>

#include "core/api.h"
#include "core/settings.h"
#include "core/stream.h"

namespace gpusim {

template <typename Body>
CUresult driver_call(Entry entry, Body&& body) {
  return static_cast<CUresult>(api_call(Api::driver, entry, [&] {
    if (is_amd())
      violate("cuda_call_on_amd", Status::no_device);
    return body();
  }));
}

inline StreamPtr driver_stream(CUstream handle) {
  return find_stream(handle, current_context);
}

}  // namespace gpusim
