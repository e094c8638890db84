#pragma once

#include <cstdint>

#include "cli/doctor/probe/workload.h"

// Each experiment begins and ends with idle streams. Figures are medians.
namespace nccltap::probe {

// Gets connections, module loading and first allocations out of the way.
void warm_up(Workload& workload);

struct CallCost {
  // The caller's time in a call.
  std::int64_t caller_ns = 0;
  // A call's share of the time until the GPU had finished too.
  std::int64_t finished_ns = 0;
};

[[nodiscard]] CallCost time_brief_calls(Workload& workload);

// What the library made of these is in its journal.
void call_for_known_lengths(Workload& workload);

// The time for a long call and for an equally long kernel on another stream.
[[nodiscard]] std::int64_t time_call_and_compute(Workload& workload);

}  // namespace nccltap::probe
