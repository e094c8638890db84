// The job's calls on streams, which CUDA's runtime and HIP share.
#pragma once

namespace gpusim {

void logged_record(void* event, void* handle, unsigned flags);
void logged_wait(void* handle, void* event, unsigned flags);
void logged_synchronize(void* handle);
void logged_launch(void* executable, void* handle);
void finish_capture(void* stream, void** graph);

}  // namespace gpusim
