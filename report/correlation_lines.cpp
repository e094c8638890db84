#include <optional>

#include "report/correlation.h"

namespace nccltap::report {
namespace {

using Number = std::optional<std::int64_t>;

CorrelationColumn number(std::string_view name, Number value) {
  return value ? CorrelationColumn{name, *value} : CorrelationColumn{name};
}

CorrelationColumn text(std::string_view name, std::string_view value) {
  return value.empty() ? CorrelationColumn{name} : CorrelationColumn{name, std::string(value)};
}

}  // namespace

std::vector<CorrelationColumn> OperationLine::fields() const {
  const Profile& profile = entry->profile;
  const bool has_kernel = !launch->kernels.empty();
  const NcclKernel none;
  const NcclKernel& kernel = has_kernel ? profile.nccl_kernels[launch->kernels.front()] : none;
  const auto of_kernel = [&](std::string_view name, std::int64_t value) {
    return number(name, has_kernel ? Number(value) : std::nullopt);
  };
  Number timeline_ns;
  Number offset_ns;
  if (launch->when) {
    timeline_ns = launch->when->start_ns - profile.origin_ns;
    offset_ns = entry->clock ? Number(entry->clock->offset_at(launch->when->start_ns)) : Number();
  }
  const analysis::Exposure& exposure = launch->exposure;
  const Process* process = entry->process;
  return {number("id", call->id),
          number("rank", call->rank),
          text("host", process != nullptr ? process->host : profile.host),
          number("pid", process != nullptr ? process->pid : profile.pid),
          text("comm", call->comm ? name_of_comm(*call->comm) : ""),
          text("comm_name", call->comm_name),
          text("op", call->op),
          number("seq", call->seq),
          number("replay", call->replay),
          number("bytes", call->bytes),
          number("step", launch->step),
          text("range", call->range),
          number("launch_ops", std::ssize(launch->calls)),
          number("gpu_start_ns", call->gpu_start_ns),
          number("gpu_dur_ns", call->gpu_dur_ns),
          number("wait_ns", call->annotation.wait_ns),
          number("transfer_ns", call->annotation.transfer_ns),
          number("last_rank", call->annotation.last_rank),
          text("matched_by", name_of(launch->how)),
          number("kernels", std::ssize(launch->kernels)),
          text("kernel", has_kernel ? profile.names[kernel.name] : ""),
          of_kernel("kernel_device", kernel.device),
          of_kernel("kernel_stream", kernel.stream),
          of_kernel("kernel_start_ns", kernel.start_ns),
          of_kernel("kernel_dur_ns", exposure.kernel_ns),
          of_kernel("exposed_ns", exposure.exposed_ns),
          of_kernel("hidden_ns", exposure.kernel_ns - exposure.exposed_ns),
          of_kernel("kernel_share_ns", call->kernel_share_ns),
          of_kernel("exposed_share_ns", call->exposed_share_ns),
          text("profile", profile.file.native()),
          number("profile_time_ns", timeline_ns),
          number("profile_step", kernel.step),
          number("profile_offset_ns", offset_ns),
          number("clock_offset_ns", call->annotation.clock_offset_ns)};
}

std::vector<OperationLine> lines_of(const analysis::Correlation& correlation) {
  std::vector<OperationLine> lines;
  for (const analysis::CorrelatedProfile& entry : correlation.profiles) {
    for (const analysis::CorrelatedLaunch& launch : entry.launches) {
      for (const analysis::CorrelatedCall& call : launch.calls) {
        lines.push_back({&entry, &launch, &call});
      }
    }
  }
  return lines;
}

}  // namespace nccltap::report
