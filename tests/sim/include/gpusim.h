// Controls and inspects the simulated GPU from a test. tests/sim/README.md is the manual.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is also C.

#ifdef __cplusplus
extern "C" {
#endif

// Changes a setting or fault. `name` is its variable without the GPUSIM_ prefix.
void gpusim_set(const char* name, const char* value);

// Enqueues a kernel that runs for `nanoseconds`. Returns a CUDA error code.
int gpusim_launch_kernel(void* stream, int64_t nanoseconds);

// Enqueues a kernel that runs until its gate is opened. Returns the gate, or -1 on a CUDA error.
int gpusim_launch_gate(void* stream);
void gpusim_open_gate(int gate);

// Moves this process's clocks on, the GPU's with drift. Needs the preloaded loader.
void gpusim_skip_time(int64_t nanoseconds);

// In the counters, `object` is part of the calling file's name, and NULL or 0 matches everything.
// `call` is a driver function without its version suffix, and `thread` is a gettid() value.
uint64_t gpusim_call_count(const char* call, const char* object, int thread);
uint64_t gpusim_timed_records(const char* object);
// Counts only driver calls on threads that have also called the CUDA runtime or NCCL.
uint64_t gpusim_blocking_calls(const char* object);
uint64_t gpusim_contexts_created(const char* object);
uint64_t gpusim_violations(const char* rule);

// Brings the log up to date. Returns its path, which is empty while the log is off.
const char* gpusim_flush_log(void);

#ifdef __cplusplus
}
#endif
