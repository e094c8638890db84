// Where RCCL differs from NCCL. Each of the two libraries defines these.
#pragma once

#include "nccl/communicator.h"

namespace gpusim::nccl {

// Around a kernel's launch on that stream of the job's.
void before_kernel(Communicator& comm, void* stream);
void after_kernel(Communicator& comm, void* stream);

}  // namespace gpusim::nccl
