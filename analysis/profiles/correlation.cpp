#include "analysis/profiles/correlation.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/profiles/profile_owner.h"

namespace nccltap::analysis {
namespace {

CorrelatedLaunch launch_of(const CorrelatedProfile& entry, JoinedLaunch joined) {
  CorrelatedLaunch launch{.kernels = std::move(joined.kernels), .how = joined.how};
  for (const std::int64_t id : joined.rows) {
    launch.calls.push_back({.id = id, .rank = entry.rank});
  }
  for (const std::size_t index : launch.kernels) {
    const NcclKernel& kernel = entry.profile.nccl_kernels[index];
    const Period so_far = launch.when.value_or(Period{kernel.start_ns, kernel.end_ns});
    launch.when = Period{so_far.start_ns, std::max(so_far.end_ns, kernel.end_ns)};
    launch.exposure.add(entry.exposures[index]);
  }
  if (!launch.when && joined.range_start_ns) {
    launch.when = Period{*joined.range_start_ns, *joined.range_start_ns};
  }
  return launch;
}

CorrelatedLaunch launch_without_rows(const CorrelatedProfile& entry, std::size_t index,
                                     bool has_run) {
  const NcclKernel& kernel = entry.profile.nccl_kernels[index];
  const Join how = has_run || kernel.op.empty() ? Join::none : Join::profile;
  CorrelatedLaunch launch = launch_of(entry, {.kernels = {index}, .how = how});
  // The profile's steps need not be numbered like the run's.
  launch.step = has_run && entry.process != nullptr ? std::nullopt : kernel.step;
  CorrelatedCall call{.rank = entry.rank, .op = kernel.op};
  if (kernel.range) {
    const ProfiledRange& range = entry.profile.ranges[*kernel.range];
    call.id = range.id;
    call.comm = range.comm;
    call.seq = range.seq;
    call.bytes = plausible(range.bytes);
  }
  launch.calls.push_back(std::move(call));
  return launch;
}

void take_join(CorrelatedProfile& entry, std::optional<ProfileJoin> join) {
  entry.rank = entry.profile.rank;
  if (!join) {
    return;
  }
  entry.process = &join->source->process();
  entry.rank = entry.process->rank;
  entry.clock = std::move(join->clock);
  entry.ranges_found = join->ranges_found;
  for (JoinedLaunch& joined : join->launches) {
    entry.launches.push_back(launch_of(entry, std::move(joined)));
  }
}

void describe_calls(std::vector<CorrelatedProfile>& profiles, const Run& run,
                    const Options& options) {
  std::multimap<std::pair<const Process*, std::int64_t>, CorrelatedCall*> wanted;
  for (CorrelatedProfile& entry : profiles) {
    const auto is_its = [&](const RowSource* source) {
      return &source->process() == entry.process;
    };
    if (std::ranges::none_of(run.sources, is_its)) {
      continue;
    }
    for (CorrelatedLaunch& launch : entry.launches) {
      for (CorrelatedCall& call : launch.calls) {
        wanted.emplace(std::pair(entry.process, call.id.value_or(0)), &call);
      }
    }
  }
  if (wanted.empty()) {
    return;
  }
  annotate(run, options, [&](const Process& process, const Row& row, const Annotation& annotation) {
    for (auto [match, end] = wanted.equal_range({&process, row.id}); match != end; ++match) {
      *match->second = {.id = row.id,
                        .rank = global_rank_of(process, row),
                        .op = std::string(row.op_name()),
                        .comm = row.comm != nullptr ? std::optional(row.comm->id) : std::nullopt,
                        .comm_name = row.comm != nullptr ? row.comm->name : "",
                        .seq = row.seq,
                        .replay = row.replay,
                        .bytes = plausible(row.bytes),
                        .range = std::string(row.range),
                        .gpu_start_ns = plausible(row.gpu_start_ns),
                        .gpu_dur_ns = plausible(row.gpu_dur_ns),
                        .annotation = annotation};
    }
  });
}

void add_remaining_kernels(CorrelatedProfile& entry, bool has_run) {
  std::vector<bool> is_joined(entry.profile.nccl_kernels.size());
  for (CorrelatedLaunch& launch : entry.launches) {
    const CorrelatedCall& call = launch.calls.front();
    launch.step = call.annotation.step;
    for (const std::size_t index : launch.kernels) {
      is_joined[index] = true;
      const NcclKernel& kernel = entry.profile.nccl_kernels[index];
      // A captured row has the step in which it was captured, not those of its replays.
      if (kernel.graph_launch && !call.gpu_start_ns) {
        launch.step = kernel.step;
      }
    }
  }
  for (std::size_t index = 0; index < is_joined.size(); ++index) {
    if (!is_joined[index]) {
      entry.launches.push_back(launch_without_rows(entry, index, has_run));
    }
  }
  std::ranges::stable_sort(entry.launches, {}, [](const CorrelatedLaunch& launch) {
    return launch.when ? launch.when->start_ns : std::numeric_limits<std::int64_t>::max();
  });
}

// The shares add up exactly.
void apportion(CorrelatedLaunch& launch) {
  const auto weight_of = [](const CorrelatedCall& call) {
    return static_cast<double>(std::max<std::int64_t>(call.bytes.value_or(0), 1));
  };
  double weight_left = 0;
  for (const CorrelatedCall& call : launch.calls) {
    weight_left += weight_of(call);
  }
  std::int64_t kernel_left = launch.exposure.kernel_ns;
  std::int64_t exposed_left = launch.exposure.exposed_once_ns;
  for (CorrelatedCall& call : launch.calls) {
    const double part = weight_of(call) / std::max(weight_left, weight_of(call));
    const auto take = [&](std::int64_t& left) {
      const bool is_last = &call == &launch.calls.back();
      const std::int64_t share = is_last ? left : rounded(part * static_cast<double>(left));
      left -= share;
      return share;
    };
    call.kernel_share_ns = take(kernel_left);
    call.exposed_share_ns = take(exposed_left);
    weight_left -= weight_of(call);
  }
}

std::vector<CorrelatedStep> steps_of(const std::vector<CorrelatedProfile>& profiles) {
  struct InOneProfile {
    std::int64_t exposed_ns = 0;
    std::optional<std::int64_t> start_ns;
  };
  std::map<std::int64_t, CorrelatedStep> steps;
  std::map<std::int64_t, std::int64_t> most_exposed_ns;
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    std::map<std::int64_t, InOneProfile> here;
    for (const CorrelatedLaunch& launch : profiles[index].launches) {
      if (launch.step) {
        steps[*launch.step].tally.add(profiles[index].profile, launch);
        InOneProfile& part = here[*launch.step];
        add_to(part.exposed_ns, launch.exposure.exposed_once_ns);
        if (launch.when && !part.start_ns) {
          part.start_ns = launch.when->start_ns;
        }
      }
    }
    for (const auto& [number, part] : here) {
      CorrelatedStep& step = steps[number];
      step.step = number;
      if (++step.processes == 1 || part.exposed_ns > most_exposed_ns[number]) {
        most_exposed_ns[number] = part.exposed_ns;
        step.most_exposed = index;
        step.start_ns = part.start_ns;
      }
    }
  }
  std::vector<CorrelatedStep> in_order;
  in_order.reserve(steps.size());
  for (const auto& [number, step] : steps) {
    in_order.push_back(step);
  }
  return in_order;
}

}  // namespace

void Tally::add(const Profile& profile, const CorrelatedLaunch& launch) {
  kernels += std::ssize(launch.kernels);
  joined[static_cast<std::size_t>(launch.how)] += std::ssize(launch.kernels);
  inside_a_call += std::ranges::count_if(
      launch.kernels, [&](std::size_t index) { return !profile.nccl_kernels[index].op.empty(); });
  launches_without_kernel += launch.kernels.empty() ? 1 : 0;
  exposure.add(launch.exposure);
}

CorrelatedProfile::CorrelatedProfile(Profile read)
    : profile(std::move(read)), exposures(measure_exposure(profile)) {}

Correlation correlate(std::vector<CorrelatedProfile> profiles, const CorrelationOptions& options) {
  Correlation result{.profiles = std::move(profiles), .run = options.run};
  for (CorrelatedProfile& entry : result.profiles) {
    if (options.run != nullptr) {
      take_join(entry, join_with_run(entry.profile, *options.run));
    } else if (entry.own_rows != nullptr) {
      take_join(entry, join_with_itself(entry.profile, *entry.own_rows));
    } else {
      take_join(entry, std::nullopt);
    }
  }
  for (const Run& run : options.run != nullptr ? std::span(options.run, 1) : options.own_runs) {
    describe_calls(result.profiles, run, options.analysis);
  }
  for (CorrelatedProfile& entry : result.profiles) {
    add_remaining_kernels(entry, options.run != nullptr);
    if (options.wants_step) {
      std::erase_if(entry.launches, [&](const CorrelatedLaunch& launch) {
        return !launch.step || !options.wants_step(*launch.step);
      });
    }
    for (CorrelatedLaunch& launch : entry.launches) {
      apportion(launch);
      entry.tally.add(entry.profile, launch);
      result.tally.add(entry.profile, launch);
    }
  }
  std::ranges::stable_sort(result.profiles, {}, &CorrelatedProfile::rank);
  result.steps = steps_of(result.profiles);
  return result;
}

std::string_view name_of(Join how) {
  constexpr std::array<std::string_view, 5> kNames{"", "payload", "time", "order", "profile"};
  return kNames[static_cast<std::size_t>(how)];
}

}  // namespace nccltap::analysis
