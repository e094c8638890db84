#include "analysis/tables/notes.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostDamageTold = 5;

void note_lost_data(const ScannedJob& job, Result& result) {
  const Layout& layout = job.layout;
  if (!layout.missing_ranks.empty()) {
    result.notes.push_back({.topic = NoteTopic::missing_ranks});
  }
  if (result.coverage.dropped > 0) {
    const auto dropped = [&](int rank) { return layout.process_of(rank).dropped > 0; };
    result.notes.push_back({.topic = NoteTopic::dropped, .ranks = globals_where(layout, dropped)});
  }
  std::set<std::string_view> faults;
  for (const RowSource* source : layout.sources) {
    for (const std::string& damage : source->process().damage) {
      if (faults.insert(damage).second && faults.size() <= kMostDamageTold) {
        result.notes.push_back({.topic = NoteTopic::damage, .names = {damage}});
      }
    }
  }
  if (faults.size() > kMostDamageTold) {
    result.notes.push_back({.topic = NoteTopic::more_damage,
                            .count = static_cast<std::int64_t>(faults.size() - kMostDamageTold)});
  }
  if (const auto adopted = std::ranges::count_if(layout.groups, &ProcessGroup::adopted);
      adopted > 0) {
    result.notes.push_back({.topic = NoteTopic::adopted_comms, .count = adopted});
  }
}

void note_timing(const ScannedJob& job, Result& result) {
  const Coverage& coverage = result.coverage;
  if (std::ranges::any_of(job.scan.ranks, &RankScan::has_unseen_replays)) {
    result.notes.push_back({.topic = NoteTopic::replays_unseen});
  }
  for (const auto& [sight, topic] : {std::pair(fact::kUnseen, NoteTopic::waits_unseen),
                                     std::pair(fact::kPartlySeen, NoteTopic::waits_partly_seen)}) {
    std::vector<int> ranks = globals_where(job.layout, [&, wanted = sight](int rank) {
      return job.scan.ranks[rank].placed_launches > 0 &&
             job.layout.process_of(rank).find_fact(fact::kWaits) == wanted;
    });
    if (!ranks.empty()) {
      result.notes.push_back({.topic = topic, .ranks = std::move(ranks)});
    }
  }
  std::int64_t timed_by_replay = 0;
  std::int64_t ended = 0;
  std::int64_t placed = 0;
  std::int64_t unwatched_replays = 0;
  for (const RankScan& rank : job.scan.ranks) {
    unwatched_replays += rank.unwatched_replays;
    timed_by_replay += rank.timed_by_replay;
    ended += rank.ended_launches;
    placed += rank.placed_launches;
  }
  if (unwatched_replays > 0) {
    result.notes.push_back({.topic = NoteTopic::replay_ends_unseen, .count = unwatched_replays});
  }
  if (timed_by_replay > 0) {
    result.notes.push_back({.topic = NoteTopic::timed_by_replay, .count = timed_by_replay});
  }
  if (placed == 0 && coverage.ops > coverage.captured) {
    result.notes.push_back(
        {.topic = ended == 0 ? NoteTopic::untimed_and_unwatched : NoteTopic::untimed});
  } else if (placed * 10 < ended * 9) {
    result.notes.push_back({.topic = NoteTopic::sampled,
                            .amount = static_cast<double>(placed) / static_cast<double>(ended)});
  }
}

void note_resolution(const ScannedJob& job, Result& result) {
  std::vector<double> uncertainties;
  bool polled = false;
  for (const RankScan& rank : job.scan.ranks) {
    if (rank.placed_launches > 0) {
      uncertainties.push_back(static_cast<double>(rank.usual_uncertainty_ns));
      polled = polled || rank.polled_launches > 0;
    }
  }
  if (uncertainties.size() < 2) {
    return;
  }
  double clock_error = 0;
  for (int group = 0; group < std::ssize(job.layout.groups); ++group) {
    const double error = job.clocks.error_in(group);
    const bool meets =
        job.scan.endpoints[job.layout.groups[group].endpoints.front()].sync_points > 1;
    clock_error = meets && std::isfinite(error) ? std::max(clock_error, error) : clock_error;
  }
  // No timer resolves less than a microsecond.
  const double least = std::max((2 * std::ranges::max(uncertainties)) + clock_error, 1e3);
  result.coverage.least_lateness_ns = rounded(least);
  if (polled) {
    result.notes.push_back({.topic = NoteTopic::polled, .amount = least});
  }

  std::vector<std::string> apart;
  for (int host = 0; host < std::ssize(result.clocks); ++host) {
    if (!job.clocks.is_aligned(host)) {
      apart.push_back(result.clocks[host].host);
    }
  }
  if (!apart.empty()) {
    result.notes.push_back({.topic = NoteTopic::clocks_apart, .names = apart});
  }
}

void note_settings(Result& result) {
  std::vector<std::string> differing;
  for (std::size_t index = 1; index < result.settings.size(); ++index) {
    if (result.settings[index].name == result.settings[index - 1].name) {
      differing.push_back(result.settings[index].name);
    }
  }
  sort_unique(differing);
  if (!differing.empty()) {
    result.notes.push_back({.topic = NoteTopic::settings_differ, .names = differing});
  }
}

void note_unfinished(const ScannedJob& job, Result& result) {
  if (result.coverage.unfinished == 0 ||
      std::ranges::count(result.findings, FindingKind::hang, &Finding::kind) > 0) {
    return;
  }
  const bool timer_stalled = std::ranges::any_of(job.scan.ranks, [](const RankScan& rank) {
    return std::ranges::count(rank.open_calls, Status::unknown, &KeptCall::status) > 0;
  });
  result.notes.push_back(
      {.topic = timer_stalled ? NoteTopic::unfinished_unwatched : NoteTopic::unfinished});
}

void note_unread_python(const Layout& layout, Result& result) {
  Note note{.topic = NoteTopic::python_unread};
  note.ranks = globals_where(layout, [&](int rank) {
    const auto interpreter = layout.process_of(rank).find_fact(fact::kPythonUnread);
    if (interpreter && note.names.empty()) {
      note.names.emplace_back(*interpreter);
    }
    return interpreter.has_value();
  });
  if (!note.ranks.empty()) {
    result.notes.push_back(std::move(note));
  }
}

}  // namespace

void add_notes(const ScannedJob& job, Result& result) {
  note_lost_data(job, result);
  note_timing(job, result);
  note_resolution(job, result);
  note_unfinished(job, result);
  note_settings(result);
  note_unread_python(job.layout, result);
  std::ranges::stable_sort(result.notes, {}, &Note::topic);
}

}  // namespace nccltap::analysis
