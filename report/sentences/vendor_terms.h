#pragma once

#include <string>
#include <string_view>

#include "model/vocabulary.h"

namespace nccltap::report {

// What advice calls the tools of the job's GPUs.
struct VendorTerms {
  std::string runtime;
  std::string library;
  std::string monitor;
  std::string debugger;
  // The setting with which a kernel's fault shows at its own launch.
  std::string blocking_launches;
  // The commands that show the links between a host's GPUs.
  std::string link_commands;
  std::string benchmarks;
  std::string direct_rdma;
  // What the driver writes to the kernel's log: several of them, and one.
  std::string fault_messages;
  std::string fault;
};

[[nodiscard]] const VendorTerms& terms_of(Vendor vendor);

// That text, where NCCL_TAP_TIMING=kernel is to be had, and otherwise nothing.
[[nodiscard]] std::string if_kernel_timing_exists(Vendor vendor, std::string_view text);

}  // namespace nccltap::report
