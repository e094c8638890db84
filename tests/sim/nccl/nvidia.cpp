// NCCL has its own copy of CUDA's runtime, so nobody sees how it orders its streams.
#include "nccl/vendor.h"

namespace gpusim::nccl {

void before_kernel(Communicator& /*comm*/, void* /*stream*/) {}
void after_kernel(Communicator& /*comm*/, void* /*stream*/) {}

}  // namespace gpusim::nccl
