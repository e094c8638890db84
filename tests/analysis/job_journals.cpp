#include "tests/analysis/job_journals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <deque>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>

#include "journal/block_builder.h"
#include "journal/segments.h"
#include "model/numbers.h"
#include "model/program_facts.h"
#include "tests/analysis/job_model.h"

namespace nccltap::jobs {
namespace {

using journal::Field;
using journal::Lead;
using journal::Placing;
using journal::Stage;
using journal::Watch;

constexpr Field kUnixStart = 1'750'000'000'000'000'000;
// Journal times count from here, before the first step.
constexpr double kSetUp = 1e9;
constexpr double kHangsFor = 60e9;
constexpr Field kUncertainty = 4000;
constexpr Field kFirstPid = 1000;
constexpr double kRound = 40e6;
constexpr int kRoundsOfPulse = 25;
constexpr Field kStreamSpacing = 0x5000;
// Of a rotated journal. Those before it have gone, but for the first one's facts.
constexpr std::uint64_t kKeptSegment = 3;

template <typename Enum>
Field field(Enum value) {
  return static_cast<Field>(value);
}

std::string host_of(const JobPlan& plan, int rank) {
  return "node" + std::to_string(rank / plan.ranks_per_host);
}

// As the library names it.
std::filesystem::path path_of(const JobPlan& plan, int rank, const std::filesystem::path& folder) {
  return folder / host_of(plan, rank) /
         ("rank" + std::to_string(rank) + ".pid" + std::to_string(kFirstPid + rank) +
          ".20250615-150640-000000.tap");
}

// A launch whose end is not yet on record, in true nanoseconds.
struct Watched {
  Field id = 0;
  double start = kNever;
  double end = kNever;
  bool sampled = true;
  bool was_seen_running = false;
  Placing placing = Placing::compute;
  double fork = kNever;
  double sync_start = kNever;
  double sync_end = kNever;
  double sync_gaps = 0;
  // Its id less that of the launch that it waited for, or 0.
  Field after = 0;
};

// A wait that is not yet on record.
struct Joining {
  Waited wait;
  std::vector<Field> ids;
};

constexpr std::int64_t kStacks = 24;

// About as many as a transformer under FSDP has.
void add_stacks(journal::BlockBuilder& facts) {
  constexpr std::int64_t kFunctions = 80;
  constexpr std::int64_t kDepth = 30;
  const auto note = [&](const Fact& fact) {
    const std::string text = fact.name + '=' + fact.value;
    facts.add(journal::Note{.device = journal::kNone, .text = text});
  };
  for (std::int64_t number = 1; number <= kFunctions; ++number) {
    const std::string name = "function_" + std::to_string(number);
    note(fact_of(number,
                 CodeFile{.path = "/opt/venv/lib/python3.12/site-packages/model/" + name + ".py",
                          .python_function = name}));
  }
  for (std::int64_t number = 1; number <= kStacks; ++number) {
    std::vector<Frame> frames(kDepth);
    for (std::int64_t depth = 0; depth < kDepth; ++depth) {
      frames[depth] = {1 + ((number * depth) % kFunctions),
                       static_cast<std::uint64_t>(300 + number)};
    }
    note(fact_of(number, frames));
  }
}

class RankJournal {
 public:
  RankJournal(const JobPlan& plan, int rank, std::filesystem::path file)
      : plan_(plan),
        rank_(rank),
        file_(std::move(file)),
        rate_(1 + (drift_ppm_of(plan, rank / plan.ranks_per_host) / 1e6)),
        round_end_(Dice(hash_combine(plan.seed + 5, rank)).between(0, kRound)) {
    journal::BlockBuilder facts(journal::BlockKind::facts, bytes_);
    add_identity(facts);
    facts.add(journal::Note{.device = journal::kNone, .text = "gpu=Simulated GPU"});
    facts.add(journal::Note{.device = journal::kNone, .text = "nccltap_version=0"});
    if (plan.records_waits) {
      facts.add(journal::Note{.device = journal::kNone, .text = "waits=seen"});
    }
    if (plan.has_stacks) {
      add_stacks(facts);
    }
    if (plan.sample > 1) {
      const std::string text = "sample=" + std::to_string(plan.sample);
      facts.add(journal::Note{.device = journal::kNone, .text = text});
    }
    for (int axis = 0; axis < kAxes; ++axis) {
      const Membership comm = membership(plan, rank, static_cast<Axis>(axis));
      if (comm.size > 1) {
        facts.add(journal::Comm{.index = axis + 1,
                                .id = field(comm.id),
                                .rank = comm.rank,
                                .size = comm.size,
                                .device = rank % plan.ranks_per_host});
        facts.add(journal::Setup{.id = next_id_++,
                                 .start = axis * 200'000'000,
                                 .duration = 150'000'000,
                                 .op = field(Op::comm_init_rank),
                                 .comm = axis + 1});
      }
    }
    facts.seal();
    facts_size_ = bytes_.size();
    std::filesystem::remove(file_);
    std::filesystem::remove(kept_segment());
  }

  // What is on record at `until`.
  void add_step(int step, const std::vector<Happened>& launches, const std::vector<Waited>& waits,
                double until) {
    ids_.clear();
    Field id = next_id_;
    for (const Happened& launch : launches) {
      ids_.push_back(std::exchange(id, id + std::ssize(launch.plan->calls)));
    }
    if (plan_.records_waits) {
      add_waits(launches, waits, until);
    }
    const auto count = static_cast<int>(launches.size());
    const int first_kept = (plan_.rotated_steps * count) - 1 -
                           Dice(hash_combine(plan_.seed + 6, rank_)).below(2 * count);
    for (int index = 0; index < count && launches[index].called < until; ++index) {
      end_rounds_until(launches[index].called);
      if ((step * count) + index == first_kept) {
        rotate();
      }
      add(launches[index], until);
    }
    constexpr std::size_t kWriteAt = 32 << 10;
    if (bytes_.size() > kWriteAt && step >= plan_.rotated_steps) {
      write();
    }
  }

  void finish(double heartbeat, bool exited) {
    end_rounds_until(heartbeat);
    end_round(kNever);
    add_pulse(heartbeat, exited);
    write();
  }

 private:
  void add_identity(journal::BlockBuilder& facts) const {
    const std::string name = host_of(plan_, rank_);
    const double skew = skew_of(plan_, rank_ / plan_.ranks_per_host);
    facts.add(journal::Identity{.start_ns = kUnixStart + std::llround(skew),
                                .pid = kFirstPid + rank_,
                                .launcher_rank = rank_,
                                .launcher_world_size = plan_.ranks(),
                                .text = name});
  }

  [[nodiscard]] std::filesystem::path kept_segment() const {
    return journal::segment_path(file_.parent_path() / file_.stem(), kKeptSegment);
  }

  // As the size cap does: all calls so far go, and the facts stay.
  void rotate() {
    calls_.seal();
    bytes_.resize(facts_size_);
    write();
    file_ = kept_segment();
    bytes_ = journal::file_header();
    journal::BlockBuilder facts(journal::BlockKind::facts, bytes_);
    add_identity(facts);
    facts.seal();
  }

  // A wait names the latest timed launch on each stream, of those that it is the first to cover.
  void add_waits(const std::vector<Happened>& launches, const std::vector<Waited>& waits,
                 double until) {
    std::array<int, kLanes> joined_below{};
    for (const Waited& wait : waits) {
      std::vector<Field> ids;
      for (const int last : wait.launches) {
        const Lane lane = launches[last].plan->lane;
        const int first = std::exchange(joined_below[static_cast<int>(lane)], last + 1);
        for (int index = last; index >= first; --index) {
          if (launches[index].plan->lane == lane && launches[index].sampled) {
            ids.push_back(ids_[index]);
            break;
          }
        }
      }
      if (wait.reached < until && !ids.empty()) {
        joinings_.push_back({wait, std::move(ids)});
      }
    }
  }

  void watch_for(const Happened& launch, Field id, double until) {
    Watched& watched =
        watched_.emplace_back(Watched{.id = id,
                                      .start = launch.start < until ? launch.start : kNever,
                                      .end = launch.end < until ? launch.end : kNever,
                                      .sampled = launch.sampled});
    if (!plan_.records_waits) {
      return;
    }
    watched.sync_start = launch.sync_start;
    watched.sync_end = launch.sync_end;
    watched.sync_gaps = launch.sync_gaps;
    if (launch.plan->lane == Lane::compute) {
      return;
    }
    watched.placing = Placing::forked;
    if (launch.plan->after != kNoLaunch) {
      watched.after = id - ids_[launch.plan->after];
    } else if (launch.sampled) {
      watched.fork = launch.ready;
    }
  }

  void add(const Happened& launch, double until) {
    const Field id = next_id_;
    const bool has_returned = launch.returned < until;
    const Watch watch = launch.sampled ? Watch::timed : Watch::end_only;
    const Field first_use = launch.seqs[0] == 0 ? flag::kFirstUse : 0;
    const Field unsampled = launch.sampled ? 0 : flag::kUnsampled;
    const bool outlasts_round = has_returned && launch.returned >= round_end_;
    const bool is_group = launch.plan->calls.size() > 1;
    for (std::size_t index = 0; index < launch.plan->calls.size(); ++index) {
      const PlannedCall& planned = launch.plan->calls[index];
      journal::Call call{.start = time(launch.called),
                         .count = launch.counts[index] + (index == 0 ? launch.extra_count : 0),
                         .op = field(planned.op),
                         .comm = field(launch.plan->axis) + 1,
                         .seq = launch.seqs[index],
                         .stream = field(launch.plan->lane) * kStreamSpacing,
                         .dtype = field(DataType::bfloat16),
                         .peer = planned.peer,
                         .id = next_id_++,
                         .watch = field(Watch::calling),
                         .flags = first_use,
                         .stack = plan_.has_stacks ? 1 + (launch.seqs[index] % kStacks) : 0};
      if (is_group) {
        call.group = call.launch = id + 1;
        call.watch = field(Watch::grouped);
      } else if (has_returned && !outlasts_round) {
        call.duration = time(launch.returned) - call.start;
        call.watch = field(watch);
        call.flags |= unsampled;
      }
      calls_.add(call);
    }
    if (outlasts_round) {
      end_rounds_until(launch.returned);
    }
    if (!is_group && outlasts_round) {
      calls_.add(journal::Return{.id = id,
                                 .duration = time(launch.returned) - time(launch.called),
                                 .watch = field(watch),
                                 .flags = first_use | unsampled});
    }
    if (is_group && has_returned) {
      launches_.push_back(
          {.time = time(launch.returned), .id = id, .watch = field(watch), .flags = unsampled});
    }
    if (has_returned) {
      watch_for(launch, id, until);
    }
  }

  [[nodiscard]] Field time(double true_ns) const {
    return std::llround((kSetUp + true_ns) * rate_);
  }

  // As the library's writer does at a calm pace: a round's calls, then what has become of any.
  void end_rounds_until(double true_ns) {
    for (; round_end_ <= true_ns; round_end_ += kRound) {
      end_round(round_end_);
      if (++rounds_ % kRoundsOfPulse == 0) {
        add_pulse(round_end_, false);
      }
    }
  }

  void end_round(double now) {
    for (const journal::Launch& launch : std::exchange(launches_, {})) {
      calls_.add(launch);
    }
    for (Watched& launch : watched_) {
      add_progress(launch, now);
    }
    std::erase_if(watched_, [now](const Watched& launch) { return launch.end < now; });
    for (; !joinings_.empty() && joinings_.front().wait.reached < now; joinings_.pop_front()) {
      add_join(joinings_.front());
    }
    calls_.seal();
  }

  void add_join(const Joining& joining) {
    const Field reached = time(joining.wait.reached);
    Field more = std::ssize(joining.ids);
    for (const Field id : joining.ids) {
      calls_.add(journal::Join{.time_us = (reached + (kMicrosecond / 2)) / kMicrosecond,
                               .call = Lead::of(time(joining.wait.called), reached),
                               .id = id,
                               .more = --more,
                               .by = field(joining.wait.by)});
    }
  }

  void add_progress(Watched& launch, double now) {
    const bool ended = launch.end < now;
    if (!ended && (!launch.sampled || launch.start >= now || launch.was_seen_running)) {
      return;
    }
    launch.was_seen_running = true;
    const Field start = time(launch.sampled ? launch.start : launch.end);
    const auto lead = [&](double earlier) {
      return earlier == kNever ? 0 : Lead::of(time(earlier), start);
    };
    const Stage timed = ended ? Stage::ended_timed : Stage::running_timed;
    calls_.add(journal::Progress{.start = start,
                                 .duration = ended ? time(launch.end) - start : 0,
                                 .uncertainty = launch.sampled ? kUncertainty : 0,
                                 .id = launch.id,
                                 .stage = field(launch.sampled ? timed : Stage::ended),
                                 .placing = field(launch.placing),
                                 .fork = lead(launch.fork),
                                 .sync_start = lead(launch.sync_start),
                                 .sync_end = lead(launch.sync_end),
                                 .after_1 = launch.after,
                                 .sync_gaps = std::llround(launch.sync_gaps / 1e3)});
  }

  void add_pulse(double now, bool exited) {
    journal::BlockBuilder pulse(journal::BlockKind::pulse, bytes_);
    pulse.add(journal::Pulse{
        .time = time(now), .calls_written = calls_.calls_sealed(), .exited = exited ? 1 : 0});
    pulse.seal();
  }

  void write() {
    if (!(std::ofstream(file_, std::ios::binary | std::ios::app) << bytes_ << std::flush)) {
      throw std::runtime_error("cannot write " + file_.string());
    }
    bytes_.clear();
  }

  const JobPlan& plan_;
  int rank_;
  std::filesystem::path file_;
  double rate_;
  double round_end_;
  int rounds_ = 0;
  std::vector<journal::Launch> launches_;
  std::vector<Watched> watched_;
  std::deque<Joining> joinings_;
  // Of this step's launches.
  std::vector<Field> ids_;
  std::string bytes_ = journal::file_header();
  std::size_t facts_size_ = 0;
  journal::BlockBuilder calls_{journal::BlockKind::calls, bytes_};
  Field next_id_ = 0;
};

}  // namespace

double skew_of(const JobPlan& plan, int host) {
  return plan.most_skew_ns * Dice(hash_combine(plan.seed + 2, host)).between(0, 1);
}

double drift_ppm_of(const JobPlan& plan, int host) {
  return plan.most_drift_ppm * Dice(hash_combine(plan.seed + 3, host)).between(-1, 1);
}

std::vector<std::filesystem::path> write_journals(const JobPlan& plan,
                                                  const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::deque<RankJournal> journals;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    files.push_back(path_of(plan, rank, folder));
    std::filesystem::create_directories(files.back().parent_path());
    journals.emplace_back(plan, rank, files.back());
  }

  JobModel model(plan);
  // When each rank's record ends. A kill reaches each at a slightly different moment.
  std::vector<double> ends(plan.ranks(), kNever);
  bool is_over = false;
  for (int step = 0; step < plan.steps && !is_over; ++step) {
    const double began = model.now();
    is_over = !model.run_step();
    const bool is_killed = plan.fault == Fault::killed && step == plan.step;
    Dice dice(plan.seed + 4);
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      if (is_killed) {
        ends[rank] = dice.between(began, model.now());
      } else if (is_over) {
        const bool is_dead = plan.fault == Fault::dies && rank == plan.culprit;
        ends[rank] = model.now() + (is_dead ? 0 : kHangsFor + dice.between(0, 1e9));
      }
      journals[rank].add_step(step, model.step_on(rank), model.waits_on(rank), ends[rank]);
    }
    is_over = is_over || is_killed;
  }
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    journals[rank].finish(is_over ? ends[rank] : model.now(), !is_over);
  }
  return files;
}

}  // namespace nccltap::jobs
