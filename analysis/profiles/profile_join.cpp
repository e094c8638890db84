#include "analysis/profiles/profile_join.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/profiles/launch_log.h"

namespace nccltap::analysis {
namespace {

using Mode = LaunchLog::Mode;

// A range begins within about a microsecond of its row. Another run of the job is never that alike.
constexpr std::int64_t kMostRangeScatter = 10 * kMicrosecond;
constexpr std::size_t kLeastRangesForProof = 4;

class Joiner {
 public:
  Joiner(const Profile& profile, RowSource& source, Likeness likeness)
      : profile_(profile),
        likeness_(likeness),
        log_(read_launch_log(source, {profile.start_ns, profile.end_ns})),
        links_(profile, log_),
        result_{.source = &source} {}

  std::optional<ProfileJoin> join() && {
    if (profile_.ranges.empty() ? !join_without_ranges() : !join_with_ranges()) {
      return std::nullopt;
    }
    collect_launches();
    result_.kernels_joined = links_.count();
    return std::move(result_);
  }

 private:
  bool join_with_ranges() {
    std::vector<ProfileClock::Sample> samples;
    std::int64_t contradicted = 0;
    bool has_our_comm = false;
    for (const ProfiledRange& range : profile_.ranges) {
      const auto found = log_.rows.find(range.id);
      if (found == log_.rows.end()) {
        continue;
      }
      const LaunchLog::Identity& row = found->second;
      const bool compares_comms = range.comm && row.comm != nullptr;
      if ((range.op != row.op && range.op != Op::group_end) ||
          (compares_comms && range.comm != row.comm->id)) {
        ++contradicted;
        continue;
      }
      ++result_.ranges_found;
      has_our_comm = has_our_comm || compares_comms;
      if (row.launch) {
        // Of a group, the range around its end.
        std::int64_t& start_ns = range_starts_[log_.launches[*row.launch].call];
        start_ns = std::max(start_ns, range.span.start_ns);
      }
      if (range.op == row.op && row.host_start_ns) {
        samples.push_back({range.span.start_ns, *row.host_start_ns - range.span.start_ns});
      }
    }
    const bool has_enough = samples.size() >= kLeastRangesForProof;
    const ProfileClock clock(std::move(samples));
    // Every run of a job has the same ids, and in a container the same pids.
    const bool is_proven = likeness_ == Likeness::same_pid_and_time ||
                           (has_our_comm && likeness_ != Likeness::none) ||
                           (has_enough && clock.scatter_ns() <= kMostRangeScatter);
    if (!is_proven || result_.ranges_found <= 10 * contradicted) {
      return false;
    }
    links_.link_by_payload(clock);
    link_the_rest(clock);
    result_.clock = clock;
    return true;
  }

  bool join_without_ranges() {
    std::optional<ProfileClock> clock = clock_by_calls();
    // A collective ends together on all of its ranks, so ends cannot tell one from another.
    if (!clock && likeness_ != Likeness::none) {
      clock = clock_by_ends();
    }
    if (clock) {
      link_the_rest(*clock);
    } else if (likeness_ != Likeness::none && fits_the_same_clock()) {
      result_.clock = ProfileClock();
      return true;
    } else if (likeness_ >= Likeness::same_pid) {
      links_.link_by_count();
      clock = links_.fit_host_clock();
    }
    const std::optional<ProfileClock> by_gpu = links_.fit_gpu_clock();
    result_.clock = by_gpu ? by_gpu : clock;
    return links_.count() > 0;
  }

  void link_the_rest(const ProfileClock& clock) {
    links_.link_by_call_time(clock);
    // A profiler's GPU times can be off against its own host times.
    const ProfileClock by_gpu = links_.fit_gpu_clock().value_or(clock);
    links_.link_by_gpu_time(by_gpu);
    links_.link_by_neighbours(by_gpu);
    links_.link_by_graph(by_gpu);
  }

  // NCCL returns soon after it has launched.
  [[nodiscard]] std::optional<ProfileClock> clock_by_calls() const {
    std::vector<std::int64_t> profiled;
    for (const NcclKernel& kernel : profile_.nccl_kernels) {
      if (kernel.launch && !kernel.graph_launch) {
        profiled.push_back(kernel.launch->end_ns);
      }
    }
    std::vector<RecordedTime> recorded;
    for (const LaunchLog::Call& call : log_.calls) {
      if (call.host && log_.launches[call.first_launch].mode == Mode::eager) {
        recorded.push_back({call.host->end_ns});
      }
    }
    sort_unique(profiled);
    return find_by_rhythm(profiled, recorded);
  }

  [[nodiscard]] std::optional<ProfileClock> clock_by_ends() const {
    const bool has_replays =
        std::ranges::count(log_.launches, Mode::replayed, &LaunchLog::LoggedLaunch::mode) > 0;
    std::vector<std::int64_t> profiled;
    for (const NcclKernel& kernel : profile_.nccl_kernels) {
      if (!kernel.graph_launch || has_replays) {
        profiled.push_back(kernel.end_ns);
      }
    }
    std::vector<RecordedTime> recorded;
    for (const LaunchLog::LoggedLaunch& launch : log_.launches) {
      if (launch.gpu && launch.mode != Mode::idle) {
        recorded.push_back({launch.gpu->end_ns, launch.is_sharp ? 0 : launch.slack_ns});
      }
    }
    sort_unique(profiled);
    std::ranges::sort(recorded, {}, &RecordedTime::time_ns);
    return find_by_rhythm(profiled, recorded);
  }

  // For a profile that has too few kernels to be found by their rhythm, or too regular ones.
  bool fits_the_same_clock() {
    const ProfileClock same;
    links_.link_by_call_time(same);
    links_.link_by_gpu_time(same);
    const std::size_t fitting = links_.count();
    const auto is_on_record = [&](const NcclKernel& kernel) {
      const std::int64_t time_ns = kernel.launch ? kernel.launch->start_ns : kernel.start_ns;
      const auto host_of = [](const LaunchLog::Call& call) { return call.host.value_or(Period{}); };
      return !kernel.graph_launch && !log_.calls.empty() &&
             time_ns >= host_of(log_.calls.front()).start_ns &&
             time_ns <= host_of(log_.calls.back()).end_ns;
    };
    const auto expected = std::ranges::count_if(profile_.nccl_kernels, is_on_record);
    if (static_cast<double>(fitting) >= 0.8 * static_cast<double>(expected) &&
        (fitting > 0 || likeness_ == Likeness::same_pid_and_time)) {
      link_the_rest(same);
    } else {
      links_.clear();
    }
    return links_.count() > 0;
  }

  void collect_launches() {
    // Where replays were not timed, one captured launch has kernels in each of them.
    std::map<std::pair<std::size_t, std::optional<std::int64_t>>, JoinedLaunch> joined;
    std::size_t first_call = log_.calls.size();
    std::size_t last_call = 0;
    for (std::size_t kernel = 0; kernel < links_.links().size(); ++kernel) {
      const auto [how, launch] = links_.links()[kernel];
      if (how == Join::none) {
        continue;
      }
      JoinedLaunch& entry = joined[{launch, profile_.nccl_kernels[kernel].graph_launch}];
      entry.how = entry.kernels.empty() ? how : entry.how;
      entry.kernels.push_back(kernel);
      if (log_.launches[launch].mode == Mode::eager) {
        first_call = std::min(first_call, log_.launches[launch].call);
        last_call = std::max(last_call, log_.launches[launch].call);
      }
    }
    for (std::size_t launch = 0; launch < log_.launches.size(); ++launch) {
      const std::size_t call = log_.launches[launch].call;
      const bool is_covered =
          range_starts_.contains(call) || (call >= first_call && call <= last_call);
      if (is_covered && log_.launches[launch].mode == Mode::eager) {
        joined.try_emplace({launch, std::nullopt});
      }
    }
    for (auto& [key, entry] : joined) {
      const LaunchLog::LoggedLaunch& launch = log_.launches[key.first];
      entry.rows = launch.rows;
      if (const auto start = range_starts_.find(launch.call); start != range_starts_.end()) {
        entry.range_start_ns = start->second;
      }
      result_.launches.push_back(std::move(entry));
    }
  }

  const Profile& profile_;
  Likeness likeness_;
  LaunchLog log_;
  KernelLinks links_;
  ProfileJoin result_;
  // By call.
  std::map<std::size_t, std::int64_t> range_starts_;
};

}  // namespace

std::optional<ProfileJoin> join_profile(const Profile& profile, RowSource& source,
                                        Likeness likeness) {
  return Joiner(profile, source, likeness).join();
}

ProfileJoin join_with_itself(const Profile& profile, RowSource& source) {
  const std::vector<NcclKernel>& kernels = profile.nccl_kernels;
  ProfileJoin join{.source = &source, .clock = ProfileClock()};
  std::vector<bool> taken(kernels.size());
  source.rewind();
  while (const Row* row = source.next()) {
    const std::int64_t start_ns = row->gpu_start_ns.value_or(0);
    const std::int64_t end_ns = start_ns + row->gpu_dur_ns.value_or(0);
    JoinedLaunch launch{.rows = {row->id}};
    // The row of a call that NCCL spread over several kernels spans them all.
    for (auto kernel = std::ranges::lower_bound(kernels, start_ns, {}, &NcclKernel::start_ns);
         kernel != kernels.end() && kernel->start_ns <= end_ns; ++kernel) {
      const auto index = static_cast<std::size_t>(kernel - kernels.begin());
      if (!taken[index] && kernel->end_ns <= end_ns &&
          row->stream.value_or(0) == static_cast<std::uint64_t>(kernel->stream)) {
        taken[index] = true;
        launch.kernels.push_back(index);
        launch.how = kernel->op.empty() ? launch.how : Join::profile;
      }
    }
    if (!launch.kernels.empty()) {
      join.launches.push_back(std::move(launch));
    }
  }
  return join;
}

}  // namespace nccltap::analysis
