#include "analysis/profiles/kernel_links.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

namespace nccltap::analysis {
namespace {

using Mode = LaunchLog::Mode;
using LoggedLaunch = LaunchLog::LoggedLaunch;

// Other threads and streams put a few more between the neighbours in time.
constexpr std::ptrdiff_t kNeighbours = 8;

template <typename Projection>
std::span<const std::size_t> near(std::span<const std::size_t> sorted, std::int64_t time_ns,
                                  Projection time_of) {
  const auto place = std::ranges::lower_bound(sorted, time_ns, {}, time_of);
  return {place - std::min(kNeighbours, place - sorted.begin()),
          place + std::min(kNeighbours, sorted.end() - place)};
}

std::int64_t gpu_end_of(const LoggedLaunch& launch) {
  return launch.gpu.value_or(Period{}).end_ns;
}

std::optional<ProfileClock> clock_from(std::vector<ProfileClock::Sample> samples) {
  return samples.empty() ? std::nullopt : std::optional(ProfileClock(std::move(samples)));
}

}  // namespace

KernelLinks::KernelLinks(const Profile& profile, const LaunchLog& log)
    : profile_(profile), kernels_(profile.nccl_kernels), log_(log) {
  clear();
}

void KernelLinks::clear() {
  links_.assign(kernels_.size(), {});
  taken_.assign(log_.launches.size(), false);
  count_ = 0;
}

void KernelLinks::link(std::size_t kernel, std::size_t launch, Join how) {
  links_[kernel] = {how, launch};
  taken_[launch] = true;
  ++count_;
}

// A group launches a kernel for each GPU and communicator, in an order of NCCL's own. And NCCL may
// spread much work over several kernels.
void KernelLinks::link_to_call(std::size_t kernel, std::size_t call, Join how,
                               const ProfileClock& clock) {
  const std::int64_t end_ns = clock.convert(kernels_[kernel].end_ns);
  const auto unlikeliness = [&](std::size_t index) {
    const LoggedLaunch& launch = log_.launches[index];
    const std::int64_t miss_ns = launch.gpu ? std::abs(launch.gpu->end_ns - end_ns) : 0;
    return std::tuple(launch.mode == Mode::idle, launch.stream.first != kernels_[kernel].device,
                      !is_possible(kernel, index, clock), static_cast<bool>(taken_[index]), miss_ns,
                      launch.rows.front());
  };
  std::size_t best = log_.calls[call].first_launch;
  for (std::size_t index = best + 1; index < log_.calls[call].end_launch; ++index) {
    best = unlikeliness(index) < unlikeliness(best) ? index : best;
  }
  link(kernel, best, how);
}

// Our events are recorded around the kernel, and it is launched in or soon after its call.
bool KernelLinks::is_possible(std::size_t kernel, std::size_t launch,
                              const ProfileClock& clock) const {
  const NcclKernel& profiled = kernels_[kernel];
  const LoggedLaunch& ours = log_.launches[launch];
  if (ours.gpu) {
    const std::int64_t tolerance_ns = kProfileTolerance + ours.slack_ns;
    return clock.convert(profiled.start_ns) >= ours.gpu->start_ns - tolerance_ns &&
           clock.convert(profiled.end_ns) <= ours.gpu->end_ns + tolerance_ns;
  }
  const std::optional<Period>& call = log_.calls[ours.call].host;
  if (!call) {
    return true;
  }
  const std::int64_t seen_ns =
      clock.convert(profiled.launch ? profiled.launch->start_ns : profiled.start_ns);
  return seen_ns >= call->start_ns - kProfileTolerance &&
         (!profiled.launch || seen_ns <= call->end_ns + kSecond);
}

void KernelLinks::link_by_payload(const ProfileClock& clock) {
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    const std::optional<std::size_t> range = kernels_[kernel].range;
    const auto row = range ? log_.rows.find(profile_.ranges[*range].id) : log_.rows.end();
    if (row == log_.rows.end() || !is_free(kernel)) {
      continue;
    }
    if (const std::optional<std::size_t> launch = row->second.launch) {
      link_to_call(kernel, log_.launches[*launch].call, Join::payload, clock);
    }
  }
}

std::optional<std::size_t> KernelLinks::call_around(const ThreadSpan& launch, const Indices& calls,
                                                    bool knows_thread,
                                                    std::int64_t tolerance_ns) const {
  const auto window_of = [&](std::size_t call) { return log_.calls[call].host.value_or(Period{}); };
  const auto return_of = [&](std::size_t call) { return window_of(call).end_ns; };
  std::optional<std::size_t> best;
  std::pair<std::int64_t, std::int64_t> least_miss;
  for (const std::size_t call : near(calls, launch.start_ns, return_of)) {
    const Period window = window_of(call);
    const std::int64_t outside_ns =
        std::abs(launch.start_ns - std::clamp(launch.start_ns, window.start_ns, window.end_ns));
    const bool has_a_kernel = taken_[log_.calls[call].first_launch];
    // A non-blocking communicator launches after its call, and so may be nearer to the next.
    const bool is_of_another =
        knows_thread ? log_.calls[call].thread != launch.thread : window.start_ns > launch.start_ns;
    if (is_of_another || outside_ns > (has_a_kernel ? 0 : tolerance_ns)) {
      continue;
    }
    const std::pair miss(outside_ns, std::abs(window.end_ns - launch.end_ns));
    if (!best || miss < least_miss) {
      best = call;
      least_miss = miss;
    }
  }
  return best;
}

void KernelLinks::link_by_call_time(const ProfileClock& clock) {
  Indices calls;
  std::set<std::int64_t> threads;
  for (const LoggedLaunch& launch : log_.launches) {
    const LaunchLog::Call& call = log_.calls[launch.call];
    if (launch.mode == Mode::eager && call.host && (calls.empty() || calls.back() != launch.call)) {
      calls.push_back(launch.call);
      threads.insert(call.thread);
    }
  }
  // Those that are clearly inside a call come first, so that a near miss cannot take their place.
  for (const std::int64_t tolerance_ns : {std::int64_t{0}, kProfileTolerance}) {
    for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
      const std::optional<ThreadSpan>& launch = kernels_[kernel].launch;
      if (!launch || kernels_[kernel].graph_launch || !is_free(kernel)) {
        continue;
      }
      const ThreadSpan on_our_clock{launch->thread, clock.convert(launch->start_ns),
                                    clock.convert(launch->end_ns)};
      // Containers number threads differently, and NCCL may launch on a thread of its own.
      const bool knows_thread = threads.contains(launch->thread);
      if (const auto call = call_around(on_our_clock, calls, knows_thread, tolerance_ns)) {
        link_to_call(kernel, *call, Join::time, clock);
      }
    }
  }
}

std::optional<std::size_t> KernelLinks::launch_ending_with(std::size_t kernel,
                                                           const Indices& by_end,
                                                           const ProfileClock& clock) const {
  const std::int64_t end_ns = clock.convert(kernels_[kernel].end_ns);
  const auto end_of = [&](std::size_t launch) { return gpu_end_of(log_.launches[launch]); };
  std::vector<std::tuple<bool, std::int64_t, std::size_t>> misses;
  for (const std::size_t index : near(by_end, end_ns, end_of)) {
    const LoggedLaunch& launch = log_.launches[index];
    const std::int64_t miss_ns = std::abs(end_of(index) - end_ns);
    const bool is_of_its_kind = launch.mode == Mode::replayed || !kernels_[kernel].graph_launch;
    if (!taken_[index] && is_of_its_kind && miss_ns <= kProfileTolerance + launch.slack_ns &&
        is_possible(kernel, index, clock)) {
      misses.emplace_back(launch.stream.first != kernels_[kernel].device, miss_ns, index);
    }
  }
  if (misses.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(misses);
  const auto [is_elsewhere, miss_ns, best] = misses.front();
  const LoggedLaunch& launch = log_.launches[best];
  const std::int64_t margin_ns = launch.is_sharp ? kMicrosecond : launch.slack_ns;
  const bool has_rival = misses.size() > 1 && std::get<0>(misses[1]) == is_elsewhere &&
                         std::get<1>(misses[1]) < (2 * miss_ns) + margin_ns;
  return has_rival ? std::nullopt : std::optional(best);
}

void KernelLinks::link_by_gpu_time(const ProfileClock& clock) {
  Indices by_end;
  for (std::size_t index = 0; index < log_.launches.size(); ++index) {
    if (log_.launches[index].gpu && log_.launches[index].mode != Mode::idle) {
      by_end.push_back(index);
    }
  }
  std::ranges::sort(by_end, {},
                    [&](std::size_t index) { return gpu_end_of(log_.launches[index]); });
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    const auto launch = is_free(kernel) ? launch_ending_with(kernel, by_end, clock) : std::nullopt;
    if (launch) {
      link(kernel, *launch, Join::time);
    }
  }
}

// `stream` holds the launches on one of our streams, in order.
void KernelLinks::fill_gap(std::span<const std::size_t> kernels,
                           std::optional<std::size_t> launch_before,
                           std::optional<std::size_t> launch_after, const Indices& stream,
                           const ProfileClock& clock) {
  const auto first =
      launch_before ? std::ranges::upper_bound(stream, *launch_before) : stream.begin();
  const auto end = launch_after ? std::ranges::lower_bound(stream, *launch_after) : stream.end();
  const std::ptrdiff_t room = end - first;
  if (launch_before && launch_after && room != std::ssize(kernels)) {
    return;
  }
  // Away from the linked neighbour.
  for (std::ptrdiff_t step = 0; step < std::min(room, std::ssize(kernels)); ++step) {
    const std::size_t kernel = launch_before ? kernels.begin()[step] : kernels.end()[-1 - step];
    const std::size_t launch = launch_before ? first[step] : end[-1 - step];
    if (taken_[launch] || !is_possible(kernel, launch, clock)) {
      return;
    }
    link(kernel, launch, Join::order);
  }
}

void KernelLinks::link_by_neighbours(const ProfileClock& clock) {
  // The profile numbers streams, and we have their handles. Linked kernels tell which is which.
  std::map<std::pair<int, std::uint64_t>, Indices> our_streams;
  for (std::size_t index = 0; index < log_.launches.size(); ++index) {
    if (log_.launches[index].mode == Mode::eager) {
      our_streams[log_.launches[index].stream].push_back(index);
    }
  }
  struct Gap {
    std::optional<std::size_t> launch_before;
    Indices kernels;
  };
  std::map<std::pair<int, std::int64_t>, Gap> gaps;
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    if (kernels_[kernel].graph_launch) {
      continue;
    }
    Gap& gap = gaps[{kernels_[kernel].device, kernels_[kernel].stream}];
    if (is_free(kernel)) {
      gap.kernels.push_back(kernel);
    } else {
      const std::size_t launch = links_[kernel].launch;
      const Indices& stream = our_streams[log_.launches[launch].stream];
      fill_gap(gap.kernels, gap.launch_before, launch, stream, clock);
      gap = {.launch_before = launch};
    }
  }
  for (const auto& [profiled_stream, gap] : gaps) {
    if (const std::optional<std::size_t> launch = gap.launch_before) {
      fill_gap(gap.kernels, launch, std::nullopt, our_streams[log_.launches[*launch].stream],
               clock);
    }
  }
}

void KernelLinks::link_by_graph(const ProfileClock& clock) {
  std::map<std::int64_t, Indices> replays;
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    if (const std::optional<std::int64_t> launch = kernels_[kernel].graph_launch) {
      replays[*launch].push_back(kernel);
    }
  }
  for (const auto& replay : replays) {
    const Indices& kernels = replay.second;
    // Branches of a graph run side by side, in any order.
    const auto overlap = [&](std::size_t one, std::size_t next) {
      return kernels_[next].start_ns < kernels_[one].end_ns;
    };
    const std::int64_t start_ns = clock.convert(kernels_[kernels.front()].start_ns);
    const auto fits = [&](const Indices& graph) {
      return graph.size() == kernels.size() &&
             log_.calls[log_.launches[graph.back()].call].host.value_or(Period{}).end_ns <=
                 start_ns;
    };
    if (std::ranges::count_if(log_.graphs, fits) != 1 ||
        std::ranges::adjacent_find(kernels, overlap) != kernels.end()) {
      continue;
    }
    const Indices& graph = *std::ranges::find_if(log_.graphs, fits);
    for (std::size_t place = 0; place < kernels.size(); ++place) {
      if (is_free(kernels[place])) {
        link(kernels[place], graph[place], Join::order);
      }
    }
  }
}

void KernelLinks::link_by_count() {
  Indices launches;
  std::set<std::pair<int, std::uint64_t>> streams;
  for (std::size_t index = 0; index < log_.launches.size(); ++index) {
    if (log_.launches[index].mode == Mode::eager) {
      launches.push_back(index);
      streams.insert(log_.launches[index].stream);
    }
  }
  // Only one stream runs kernels in the order of their launches.
  if (count_ == 0 && launches.size() == kernels_.size() && streams.size() == 1) {
    for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
      link(kernel, launches[kernel], Join::order);
    }
  }
}

std::optional<ProfileClock> KernelLinks::fit_gpu_clock() const {
  // Of a launch's kernels, the last one.
  std::map<std::size_t, ProfileClock::Sample> by_launch;
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    if (is_free(kernel)) {
      continue;
    }
    const LoggedLaunch& launch = log_.launches[links_[kernel].launch];
    const std::int64_t return_ns = log_.calls[launch.call].host.value_or(Period{}).end_ns;
    // An end event that was recorded after its kernel had ended says nothing of that kernel.
    if (launch.gpu && launch.is_sharp && launch.gpu->end_ns > return_ns + (10 * kMicrosecond)) {
      const std::int64_t end_ns = kernels_[kernel].end_ns;
      by_launch[links_[kernel].launch] = {end_ns, launch.gpu->end_ns - end_ns};
    }
  }
  std::vector<ProfileClock::Sample> samples;
  samples.reserve(by_launch.size());
  for (const auto& [launch, sample] : by_launch) {
    samples.push_back(sample);
  }
  return clock_from(std::move(samples));
}

std::optional<ProfileClock> KernelLinks::fit_host_clock() const {
  std::vector<ProfileClock::Sample> samples;
  for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    const std::optional<ThreadSpan>& launch = kernels_[kernel].launch;
    if (is_free(kernel) || !launch || kernels_[kernel].graph_launch) {
      continue;
    }
    if (const auto& call = log_.calls[log_.launches[links_[kernel].launch].call].host) {
      samples.push_back({launch->end_ns, call->end_ns - launch->end_ns});
    }
  }
  return clock_from(std::move(samples));
}

}  // namespace nccltap::analysis
