#pragma once

#include <cstddef>
#include <cstdint>

#include "collectors/gpu/driver.h"

// What we call of HIP. Its results, flags and default streams have CUDA's numbers. A test holds
// these against HIP's header.
namespace nccltap::gpu {

inline constexpr unsigned kHipDisableSystemFence = 0x2000'0000;
inline constexpr int kHipLowPriority = 1;

struct HipFunctions {
  Result (*take_last_error)() = nullptr;
  Result (*device_count)(int*) = nullptr;
  Result (*get_device)(int*) = nullptr;
  Result (*set_device)(int) = nullptr;
  Result (*is_capturing)(Stream, int*) = nullptr;
  Result (*record)(Event, Stream) = nullptr;
  Result (*create_event)(Event*, unsigned) = nullptr;
  Result (*elapsed)(float*, Event, Event) = nullptr;
  Result (*create_stream)(Stream*, unsigned, int) = nullptr;
  Result (*destroy_stream)(Stream) = nullptr;
  Result (*exchange_capture_mode)(int*) = nullptr;
  Result (*stream_device)(Stream, int*) = nullptr;
  Result (*stream_flags)(Stream, unsigned*) = nullptr;
  Result (*capture_info)(Stream, int*, std::uint64_t*, void**, void* const**,
                         std::size_t*) = nullptr;
  Result (*device_name)(char*, int, int) = nullptr;
  Result (*device_bus_id)(char*, int, int) = nullptr;
  Result (*memory_info)(std::size_t*, std::size_t*) = nullptr;
  Result (*version)(int*) = nullptr;
  const char* (*error_name)(Result) = nullptr;
};

}  // namespace nccltap::gpu
