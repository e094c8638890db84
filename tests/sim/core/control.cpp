// The functions of gpusim.h.
#include "core/api.h"
#include "core/faults.h"
#include "core/kernels.h"
#include "core/log.h"
#include "core/settings.h"
#include "gpusim.h"

using namespace gpusim;

namespace {

std::string_view or_empty(const char* text) {
  return text ? text : "";
}

template <typename Amount>
std::uint64_t sum_over_driver_calls(const char* object, Amount amount) {
  const Locked locked;
  std::uint64_t sum = 0;
  for_each_total([&](const CallTotal& total) {
    if (total.api == Api::driver && total.is_from(or_empty(object)))
      sum += amount(total);
  });
  return sum;
}

}  // namespace

void gpusim_set(const char* name, const char* value) {
  const Locked locked;
  gpu_time(now());  // The clock must have its first rate before that is changed.
  change_setting(name, value);
  if (std::string_view(name) == "DRIFT_PPM")
    set_drift(settings().drift_ppm);
}

int gpusim_launch_kernel(void* stream, int64_t nanoseconds) {
  return static_cast<int>(api_call(Api::runtime, GPUSIM_ENTRY, [&] {
    const StreamPtr target = find_stream(stream, runtime_context);
    prepare_next_launch(target);
    launch_kernel(target, nanoseconds);
  }));
}

int gpusim_launch_gate(void* stream) {
  int gate = -1;
  api_call(Api::runtime, GPUSIM_ENTRY,
           [&] { gate = launch_gate(find_stream(stream, runtime_context)); });
  return gate;
}

void gpusim_open_gate(int gate) {
  const Locked locked;
  open_gate(gate);
}

void gpusim_skip_time(int64_t nanoseconds) {
  const Locked locked;
  skip_time(nanoseconds);
}

uint64_t gpusim_call_count(const char* call, const char* object, int thread) {
  return sum_over_driver_calls(object, [&](const CallTotal& total) {
    const bool matches = (!call || total.call == call) && (thread == 0 || total.thread == thread);
    return matches ? total.count : 0;
  });
}

uint64_t gpusim_timed_records(const char* object) {
  return sum_over_driver_calls(object, [](const CallTotal& total) { return total.timed_records; });
}

uint64_t gpusim_blocking_calls(const char* object) {
  return sum_over_driver_calls(object, [](const CallTotal& total) {
    return total.blocking && total.job_thread ? total.count : 0;
  });
}

uint64_t gpusim_contexts_created(const char* object) {
  return sum_over_driver_calls(object,
                               [](const CallTotal& total) { return total.contexts_created; });
}

uint64_t gpusim_violations(const char* rule) {
  const Locked locked;
  return count_violations(or_empty(rule));
}

const char* gpusim_flush_log() {
  return flush_log().c_str();
}
