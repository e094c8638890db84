#include "report/sentences/vendor_terms.h"

namespace nccltap::report {

const VendorTerms& terms_of(Vendor vendor) {
  static const VendorTerms nvidia{.runtime = "CUDA",
                                  .library = "NCCL",
                                  .monitor = "nvidia-smi",
                                  .debugger = "cuda-gdb",
                                  .blocking_launches = "CUDA_LAUNCH_BLOCKING=1",
                                  .link_commands = "nvidia-smi topo -m and nvlink -s",
                                  .benchmarks = "nccl-tests",
                                  .direct_rdma = "GPUDirect",
                                  .fault_messages = "Xid messages",
                                  .fault = "an Xid"};
  static const VendorTerms amd{.runtime = "HIP",
                               .library = "RCCL",
                               .monitor = "amd-smi",
                               .debugger = "rocgdb",
                               .blocking_launches = "AMD_SERIALIZE_KERNEL=3",
                               .link_commands = "amd-smi topology and amd-smi xgmi",
                               .benchmarks = "rccl-tests",
                               .direct_rdma = "GPU direct RDMA",
                               .fault_messages = "amdgpu messages",
                               .fault = "an amdgpu error"};
  return vendor == Vendor::amd ? amd : nvidia;
}

std::string if_kernel_timing_exists(Vendor vendor, std::string_view text) {
  return std::string(vendor == Vendor::nvidia ? text : "");
}

}  // namespace nccltap::report
