#include "tests/analysis/job_journals.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>

#include "journal/block_builder.h"
#include "tests/analysis/job_model.h"

namespace nccltap::jobs {
namespace {

using journal::Field;
using journal::Stage;
using journal::Watch;

constexpr Field kUnixStart = 1'750'000'000'000'000'000;
// Journal times count from here, before the first step.
constexpr double kSetUp = 1e9;
constexpr double kHangsFor = 60e9;
constexpr Field kUncertainty = 4000;
constexpr Field kFirstPid = 1000;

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

class RankJournal {
 public:
  RankJournal(const JobPlan& plan, int rank, std::filesystem::path file)
      : file_(std::move(file)), rate_(1 + (drift_ppm_of(plan, rank / plan.ranks_per_host) / 1e6)) {
    const int host = rank / plan.ranks_per_host;
    const std::string name = host_of(plan, rank);
    journal::BlockBuilder facts(journal::BlockKind::facts, bytes_);
    facts.add(journal::Identity{.start_ns = kUnixStart + std::llround(skew_of(plan, host)),
                                .pid = kFirstPid + rank,
                                .launcher_rank = rank,
                                .launcher_world_size = plan.ranks(),
                                .text = name});
    facts.add(journal::Note{.device = journal::kNone, .text = "gpu=Simulated GPU"});
    facts.add(journal::Note{.device = journal::kNone, .text = "nccltap_version=0"});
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
    std::filesystem::remove(file_);
  }

  // What is on record at `until`.
  void add(const Happened& launch, double until) {
    if (launch.called >= until) {
      return;
    }
    const Field id = next_id_;
    const bool has_returned = launch.returned < until;
    const Watch watch = launch.sampled ? Watch::timed : Watch::end_only;
    const Field first_use = launch.seqs[0] == 0 ? flag::kFirstUse : 0;
    const Field unsampled = launch.sampled ? 0 : flag::kUnsampled;
    const bool is_group = launch.plan->calls.size() > 1;
    for (std::size_t index = 0; index < launch.plan->calls.size(); ++index) {
      const PlannedCall& planned = launch.plan->calls[index];
      journal::Call call{.start = time(launch.called),
                         .count = planned.count + (index == 0 ? launch.extra_count : 0),
                         .op = field(planned.op),
                         .comm = field(launch.plan->axis) + 1,
                         .seq = launch.seqs[index],
                         .stream = launch.plan->overlapped ? 0x5000 : 0,
                         .dtype = field(DataType::bfloat16),
                         .peer = planned.peer,
                         .id = next_id_++,
                         .watch = field(Watch::calling),
                         .flags = first_use};
      if (is_group) {
        call.group = call.launch = id + 1;
        call.watch = field(Watch::grouped);
      } else if (has_returned) {
        call.duration = time(launch.returned) - call.start;
        call.watch = field(watch);
        call.flags |= unsampled;
      }
      calls_.add(call);
    }
    if (is_group && has_returned) {
      calls_.add(journal::Launch{
          .time = time(launch.returned), .id = id, .watch = field(watch), .flags = unsampled});
    }
    if (has_returned) {
      add_progress(launch, id, until);
    }
    constexpr std::size_t kWriteAt = 32 << 10;
    if (bytes_.size() > kWriteAt) {
      write();
    }
  }

  void finish(double heartbeat, bool exited) {
    calls_.seal();
    journal::BlockBuilder pulse(journal::BlockKind::pulse, bytes_);
    pulse.add(journal::Pulse{
        .time = time(heartbeat), .calls_written = calls_.calls_sealed(), .exited = exited ? 1 : 0});
    pulse.seal();
    write();
  }

 private:
  [[nodiscard]] Field time(double true_ns) const {
    return std::llround((kSetUp + true_ns) * rate_);
  }

  void add_progress(const Happened& launch, Field id, double until) {
    if (launch.end < until && !launch.sampled) {
      calls_.add(
          journal::Progress{.start = time(launch.end), .id = id, .stage = field(Stage::ended)});
    } else if (launch.start < until && launch.sampled) {
      const bool ended = launch.end < until;
      calls_.add(
          journal::Progress{.start = time(launch.start),
                            .duration = ended ? time(launch.end) - time(launch.start) : 0,
                            .uncertainty = kUncertainty,
                            .id = id,
                            .stage = field(ended ? Stage::ended_timed : Stage::running_timed)});
    }
  }

  void write() {
    if (!(std::ofstream(file_, std::ios::binary | std::ios::app) << bytes_ << std::flush)) {
      throw std::runtime_error("cannot write " + file_.string());
    }
    bytes_.clear();
  }

  std::filesystem::path file_;
  double rate_;
  std::string bytes_ = journal::file_header();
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
      for (const Happened& launch : model.step_on(rank)) {
        journals[rank].add(launch, ends[rank]);
      }
    }
    is_over = is_over || is_killed;
  }
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    journals[rank].finish(is_over ? ends[rank] : model.now(), !is_over);
  }
  return files;
}

}  // namespace nccltap::jobs
