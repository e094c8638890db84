// What the loader tells the model about the clocks that the process sees.
#pragma once

#include <cstdint>

extern "C" {

// Nanoseconds added to the Unix clock.
std::int64_t gpusim_host_skew();
// Moves the Unix and monotonic clocks on.
void gpusim_host_skip(std::int64_t nanoseconds);
}
