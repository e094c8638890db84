// The work that a job puts on a stream.
#pragma once

#include <functional>

#include "core/stream.h"

namespace gpusim {

// `effect` runs once, in stream order and with the lock held.
void launch_kernel(const StreamPtr& stream, Time length, std::function<void()> effect = {});

// Returns the number to give to open_gate.
int launch_gate(const StreamPtr& stream);
void open_gate(int gate);

// Runs `function` on the driver's callback thread, without the lock. The stream waits for it.
Command host_function(std::function<void()> function);
void launch_host_function(Stream& stream, std::function<void()> function);
// The same at a given time, with no stream. Returns the moment at which it returned.
MarkPtr call_back_at(Time time, std::function<void()> function);

}  // namespace gpusim
