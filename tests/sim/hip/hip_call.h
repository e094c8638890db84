// What all of HIP's exported functions share.
#pragma once

#include "core/event.h"
#include "runtime/runtime_call.h"

namespace gpusim::hip {

[[nodiscard]] bool is_at_least(int major, int minor);

// HIP has one interface for jobs, tools and RCCL. So that the log reads as CUDA's does, a preloaded
// library's own calls count as the driver's, and RCCL's as NCCL's.
[[nodiscard]] Api api_of_caller(Entry entry);
// For a function that a tool may only be passing on for the job.
[[nodiscard]] Api api_of_caller(Entry entry, bool is_tools_own);

// Keeps it for hipGetLastError.
Status remember(Status status);

// With the lock held.
template <typename Body>
Status hip_call(Api api, Entry entry, Body&& body) {
  if (!is_amd())
    refuse("HIP needs GPUSIM_VENDOR=amd");
  const Status earlier = this_caller().last_runtime_error;
  const Status status = run_call(api, entry, body);
  this_caller().last_runtime_error = earlier;
  return remember(status);
}

// A function that tools wrap, and have no reason to call for themselves.
template <typename Body>
Status job_call(Entry entry, Body&& body) {
  const Locked locked;
  return hip_call(api_of_caller(entry, false), entry, body);
}

// One that they call, and do not wrap.
template <typename Body>
Status anyones_call(Entry entry, Body&& body) {
  const Locked locked;
  return hip_call(api_of_caller(entry), entry, body);
}

}  // namespace gpusim::hip
