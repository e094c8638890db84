#include "core/faults.h"

#include "core/callers.h"
#include "core/kernels.h"
#include "core/lock.h"
#include "core/log.h"

namespace gpusim {

void log_fault(const Fault& fault, const Device& device) {
  log(JsonLine("fault")
          .text("name", fault.name)
          .number("global_rank", device.global_rank)
          .number("launch", device.launches)
          .time("time_ns", now()));
}

bool strikes_next_launch(const Fault& fault, const Device& device) {
  const bool strikes = fault.strikes(device.global_rank, device.launches);
  if (strikes)
    log_fault(fault, device);
  return strikes;
}

bool has_begun(const Fault& fault, const Device& device) {
  return fault.covers(device.global_rank) && device.launches >= fault.from;
}

bool afflicts_caller(const Fault& fault, const Device& device) {
  if (!has_begun(fault, device))
    return false;
  const CallTotal* call = current_call();
  if (fault.object.empty())
    return true;
  // NCCL's own use of CUDA is not its caller's, though a tracer is what calls NCCL.
  return call != nullptr && call->api != Api::nccl && call->is_from(fault.object);
}

void prepare_next_launch(const StreamPtr& stream) {
  Device& device = *stream->context->device;
  const bool has_communicator = device.global_rank >= 0;
  if (!has_communicator || device.prepared_launch == device.launches || stream->capture)
    return;
  device.prepared_launch = device.launches;

  const Fault& skip = settings().skip_time;
  if (device.launches == skip.from && strikes_next_launch(skip, device)) {
    wait_for_context(stream->context);
    skip_time(skip.length);
  }
  if (strikes_next_launch(settings().late_gpu, device))
    launch_kernel(stream, settings().late_gpu.length);
  if (strikes_next_launch(settings().late_cpu, device)) {
    const Time length = settings().late_cpu.length;
    const Unlocked unlocked;
    sleep_for(length);
  }
}

}  // namespace gpusim
