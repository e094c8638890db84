// When injected faults act.
#pragma once

#include "core/device.h"
#include "core/settings.h"
#include "core/stream.h"

namespace gpusim {

void log_fault(const Fault& fault, const Device& device);

// Whether `fault` acts on the device's next NCCL launch. If so, that is logged.
bool strikes_next_launch(const Fault& fault, const Device& device);

bool has_begun(const Fault& fault, const Device& device);

// Whether a driver fault has begun on this device, for the file that made the current call.
bool afflicts_caller(const Fault& fault, const Device& device);

// Applies the faults that must come before the next NCCL call. A tracer has already noted the time
// when NCCL is entered, so the job's own launches, copies and waits call this.
void prepare_next_launch(const StreamPtr& stream);

}  // namespace gpusim
