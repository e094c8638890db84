#pragma once

// From level `detailed` on, we are the tool that the job's own NVTX ranges go to.
namespace nccltap::shim {

// Unless a profiler is. It reaches the libraries that have made no NVTX call yet.
void claim_nvtx_injection();

}  // namespace nccltap::shim
