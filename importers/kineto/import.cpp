#include "importers/kineto/import.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "importers/kineto/hosts.h"
#include "importers/kineto/matching.h"
#include "importers/memory_source.h"
#include "importers/siblings.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// A trace is often kept both packed and unpacked.
void drop_copies(std::vector<KinetoTrace>& traces) {
  using Time = std::optional<std::int64_t>;
  std::set<std::tuple<std::filesystem::path, std::optional<int>, Time, Time, Time>> seen;
  std::erase_if(traces, [&](const KinetoTrace& trace) {
    return !seen.emplace(trace.file.parent_path(), trace.header.rank, trace.pid, trace.start_ns,
                         trace.end_ns)
                .second;
  });
}

void add_communicators(KinetoTrace& trace, std::uint64_t job, Process& process) {
  std::map<std::uint32_t, std::uint32_t> comm_of_group;
  for (TracedKernel& kernel : trace.kernels) {
    const std::uint32_t group = kernel.group.value_or(0);
    const auto [found, is_new] = comm_of_group.try_emplace(group, process.communicators.size());
    if (is_new) {
      process.communicators.push_back(trace.groups[group].seen_from(process.rank, job));
      process.communicators.back().device = kernel.device;
    }
    kernel.comm = found->second;
  }
}

void add_facts(const KinetoTrace& trace, std::uint64_t job, Process& process) {
  const auto add = [&](std::string_view name, const std::string& value,
                       std::optional<int> device = {}) {
    if (!value.empty()) {
      process.facts.push_back({std::string(name), value, device});
    }
  };
  add(fact::kJob, "profile-" + to_hex(job));
  add(fact::kTiming, std::string(name_of(Timing::kernel)));
  add(fact::kNcclVersion, trace.header.nccl_version);
  add(fact::kVendor, std::string(trace.header.is_of_amd ? fact::kAmd : ""));
  std::set<std::optional<int>> devices;
  for (const Communicator& comm : process.communicators) {
    const bool is_named = comm.device && std::cmp_less(*comm.device, trace.header.gpu_names.size());
    if (is_named && devices.insert(comm.device).second) {
      add(fact::kGpu, trace.header.gpu_names[static_cast<std::size_t>(*comm.device)], comm.device);
    }
  }
}

void note_what_is_unmatched(const KinetoTrace& trace, Process& process) {
  const std::string name = trace.file.filename().string();
  const auto is_unmatched = [](const TracedKernel& kernel) { return !kernel.seq; };
  const auto unmatched = std::ranges::count_if(trace.kernels, is_unmatched);
  if (!process.rank && trace.is_merged) {
    process.damage.push_back(name +
                             " holds a process whose rank it does not give, and which cannot be "
                             "matched with the others: use the ranks' own traces.");
  } else if (!process.rank) {
    process.damage.push_back(name +
                             " has no distributedInfo: to match it with other ranks' traces, put "
                             "rank and its number in its name.");
  } else if (unmatched > 0) {
    process.damage.push_back(
        std::to_string(unmatched) + " of the " + std::to_string(trace.kernels.size()) +
        " NCCL kernels in " + name +
        " cannot be matched with other ranks': their time counts, but not as wait or transfer.");
  }
}

std::string why_no_calls(const KinetoTrace& trace) {
  return trace.has_kernels
             ? "has no NCCL kernel. Profile steps in which the job communicates through NCCL"
             : "has no NCCL kernel, nor any other. Profile with ProfilerActivity.CUDA";
}

// The least that the ranks and groups in the traces need.
int least_world_size(std::span<const KinetoTrace> traces) {
  int size = 0;
  for (const KinetoTrace& trace : traces) {
    size = std::max(size, trace.header.rank.value_or(-1) + 1);
    for (const TorchGroup& group : trace.groups) {
      size = std::max(size, group.ranks.empty() ? 0 : std::ranges::max(group.ranks) + 1);
    }
  }
  return size;
}

// What concerns the job as a whole is told by its first process.
void note_what_is_lacking(std::span<const KinetoTrace> traces, int least_size, Process& process) {
  const auto has_size = [](const KinetoTrace& trace) {
    return trace.header.world_size.has_value();
  };
  if (least_size > std::ssize(traces) && std::ranges::none_of(traces, has_size)) {
    process.damage.push_back("No trace gives the job's world size. It has at least " +
                             std::to_string(least_size) + " ranks.");
  }
  for (const KinetoTrace& trace : traces) {
    if (trace.kernels.empty() && !trace.is_merged) {
      process.damage.push_back(trace.file.filename().string() + ' ' + why_no_calls(trace) + '.');
    }
  }
}

void import_job(std::span<KinetoTrace> traces, Imported& imported) {
  const auto first = std::ranges::find_if_not(
      traces, [](const KinetoTrace& trace) { return trace.kernels.empty(); });
  if (first == traces.end()) {
    std::set<std::filesystem::path> told;
    for (const KinetoTrace& trace : traces) {
      if (told.insert(trace.file).second) {
        imported.errors.push_back(trace.file.string() + ": " + why_no_calls(trace));
      }
    }
    return;
  }
  match_traces(traces);
  name_shared_hosts(traces);
  std::uint64_t job = 0;
  for (const KinetoTrace& trace : traces) {
    job = hash_combine(job, static_cast<std::uint64_t>(trace.start_ns.value_or(0)));
  }
  const int least_size = least_world_size(traces);
  for (KinetoTrace& trace : traces) {
    Process process{.host = trace.header.host,
                    .pid = trace.pid,
                    .start_ns = trace.start_ns,
                    .rank = trace.header.rank,
                    .world_size = trace.header.world_size,
                    .heartbeat_ns = trace.end_ns,
                    .timer_heartbeat_ns = trace.end_ns};
    if (!process.world_size && least_size > 0) {
      process.world_size = least_size;
    }
    if (&trace == &*first) {
      note_what_is_lacking(traces, least_size, process);
    }
    add_communicators(trace, job, process);
    add_facts(trace, job, process);
    if (traces.size() > 1) {
      note_what_is_unmatched(trace, process);
    }
    imported.processes.push_back({trace.file, Format::kineto,
                                  std::make_unique<MemorySource<TracedKernel>>(
                                      std::move(process), std::move(trace.kernels))});
  }
}

}  // namespace

void import_traces(std::vector<KinetoTrace> traces, Imported& imported) {
  drop_copies(traces);
  std::vector<Sibling> siblings;
  siblings.reserve(traces.size());
  for (const KinetoTrace& trace : traces) {
    // A merged file often lies beside the traces that it was made from.
    const std::filesystem::path series = trace.is_merged ? trace.file : trace.file.parent_path();
    siblings.push_back(
        {series.string(), trace.header.rank, trace.header.world_size, trace.start_ns});
  }
  for (const std::vector<std::size_t>& members : group_into_jobs(siblings)) {
    std::vector<KinetoTrace> job;
    job.reserve(members.size());
    for (const std::size_t index : members) {
      job.push_back(std::move(traces[index]));
    }
    import_job(job, imported);
  }
}

}  // namespace nccltap::importers
