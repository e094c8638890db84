#include "analysis/profiles/profile_owner.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace nccltap::analysis {
namespace {

// Each try reads a whole process.
constexpr std::size_t kMostTries = 64;

bool was_alive_during(const Profile& profile, const Process& process) {
  return process.start_ns && process.heartbeat_ns &&
         *process.start_ns <= profile.end_ns + kSecond &&
         *process.heartbeat_ns >= profile.start_ns - kSecond;
}

bool is_on_same_host(const Profile& profile, const Process& process) {
  const auto short_name = [](std::string_view host) { return host.substr(0, host.find('.')); };
  return !profile.host.empty() && short_name(profile.host) == short_name(process.host);
}

bool holds_rank(const Process& process, int rank) {
  return process.rank == rank ||
         std::ranges::count(process.communicators, rank, &Communicator::global_rank) > 0;
}

// Pids repeat across hosts and containers, and differ between a container and its outside.
Likeness likeness_of(const Profile& profile, const Process& process) {
  const bool has_the_rank = profile.rank && holds_rank(process, *profile.rank);
  const bool has_another_rank = profile.rank && process.rank && !has_the_rank;
  const bool is_elsewhere =
      !profile.host.empty() && !process.host.empty() && !is_on_same_host(profile, process);
  if (!profile.pid || profile.pid != process.pid ||
      (has_another_rank && !is_on_same_host(profile, process))) {
    return has_the_rank ? Likeness::same_rank : Likeness::none;
  }
  return !is_elsewhere && was_alive_during(profile, process) ? Likeness::same_pid_and_time
                                                             : Likeness::same_pid;
}

bool is_better(const ProfileJoin& one, const ProfileJoin& other) {
  const auto scatter_of = [](const ProfileJoin& join) {
    return join.clock ? join.clock->scatter_ns() : std::numeric_limits<std::int64_t>::max();
  };
  // The ranks of a job all have the same ids, so ranges differ only in how well their times fit.
  if (one.ranges_found == 0 && one.kernels_joined != other.kernels_joined) {
    return one.kernels_joined > other.kernels_joined;
  }
  return scatter_of(one) < scatter_of(other);
}

}  // namespace

int affinity_of(const Profile& profile, const Run& run) {
  int best = 0;
  for (const RowSource* source : run.sources) {
    const Process& process = source->process();
    const bool has_the_pid = likeness_of(profile, process) >= Likeness::same_pid;
    best = std::max(best, (was_alive_during(profile, process) ? 2 : 0) + (has_the_pid ? 3 : 0));
  }
  return best;
}

std::optional<ProfileJoin> join_with_run(const Profile& profile, const Run& run) {
  std::map<std::pair<Likeness, bool>, std::vector<RowSource*>, std::greater<>> tiers;
  for (RowSource* source : run.sources) {
    const Process& process = source->process();
    tiers[{likeness_of(profile, process), is_on_same_host(profile, process)}].push_back(source);
  }
  std::size_t tries = 0;
  std::optional<ProfileJoin> best;
  for (auto tier = tiers.begin(); tier != tiers.end() && !best; ++tier) {
    // Trying only some of equally likely processes could pick a look-alike.
    tries += tier->second.size();
    if (tries > kMostTries) {
      break;
    }
    for (RowSource* source : tier->second) {
      std::optional<ProfileJoin> join = join_profile(profile, *source, tier->first.first);
      if (join && (!best || is_better(*join, *best))) {
        best = std::move(join);
      }
    }
  }
  return best;
}

}  // namespace nccltap::analysis
