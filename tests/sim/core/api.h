// The way into the model for the driver's and the runtime's functions.
#pragma once

#include <string_view>
#include <type_traits>

#include "core/callers.h"
#include "core/error.h"
#include "core/lock.h"

namespace gpusim {

// Fails where CUDA cannot be used: with no device, in a forked child, and after shutdown.
void initialize();
// The driver needs cuInit first. The runtime sees to that by itself.
void admit(Api api);
void admit_to_init();
// Keeps a runtime call's error for cudaGetLastError.
Status conclude(Api api, Status status);

// With the lock held. `body` returns a Status or nothing, or throws a Failure.
template <typename Body>
Status run_call(Api api, Entry entry, Body&& body) {
  enter(api, entry);
  try {
    admit(api);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status::success;
    } else {
      return conclude(api, body());
    }
  } catch (const Failure& failure) {
    return conclude(api, failure.status);
  }
}

template <typename Body>
Status api_call(Api api, Entry entry, Body&& body) {
  const Locked locked;
  return run_call(api, entry, body);
}

// Stores a result through an API function's pointer, converting to the API's own type.
template <typename T, typename Value>
void store(T* out, Value value) {
  require(out != nullptr);
  if constexpr (std::is_pointer_v<T> != std::is_pointer_v<Value>)
    *out = reinterpret_cast<T>(value);
  else
    *out = static_cast<T>(value);
}

template <typename T, typename Value>
void store_if_wanted(T* out, Value value) {
  if (out)
    store(out, value);
}

void store_text(char* out, int capacity, std::string_view text);

}  // namespace gpusim
