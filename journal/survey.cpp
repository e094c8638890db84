#include "journal/survey.h"

#include <utility>

#include "journal/record_parser.h"
#include "journal/sample_assembler.h"
#include "model/global_rank.h"
#include "model/row.h"
#include "model/variables.h"

namespace nccltap::journal {
namespace {

constexpr std::string_view kMarksDropped = "marks_dropped";
constexpr Field kLatestStart = Field{1} << 62;
constexpr Field kCallsBetweenCheckpoints = 32 * 1024;

std::optional<int> as_int(Field value) {
  return std::in_range<int>(value) ? std::optional(static_cast<int>(value)) : std::nullopt;
}

std::optional<int> unless_negative(Field value) {
  return value < 0 ? std::nullopt : as_int(value);
}

Field as_count(Field value) {
  return std::max<Field>(plausible(value), 0);
}

// NCCL checks its arguments before it touches any work.
bool was_refused(const Setup& setup) {
  constexpr Field kInvalidArgument = 4;
  constexpr Field kInvalidUsage = 5;
  return setup.duration >= 0 && (setup.result == kInvalidArgument || setup.result == kInvalidUsage);
}

}  // namespace

class Survey::Collector {
 public:
  explicit Collector(Survey& survey) : survey_(survey), process_(survey.process) {}

  void take(const Block& block) {
    if (block.kind == BlockKind::calls) {
      add_checkpoint_if_due(block.position);
      count(tally_in(block.payload));
      last_calls_ = block.payload;
    } else if (block.kind == BlockKind::facts || block.kind == BlockKind::pulse) {
      RecordParser(block.payload).visit_all(*this);
    } else if (block.kind == BlockKind::marks) {
      survey_.has_marks = true;
      marks_.take(block.payload, survey_.start_ns_);
    } else if (block.kind == BlockKind::stall) {
      stalls_.take(block.payload);
    }
    survey_.has_samples = survey_.has_samples || block.kind == BlockKind::samples;
  }

  void operator()(const Pulse& pulse) {
    pulse_ = pulse;
    written_ = std::max(written_, as_count(pulse.calls_written));
  }

  void operator()(const Identity& identity) {
    survey_.start_ns_ = std::clamp<Field>(identity.start_ns, 0, kLatestStart);
    process_.start_ns = survey_.start_ns_;
    process_.host = identity.text;
    process_.pid = identity.pid;
    launcher_ = {.rank = unless_negative(identity.launcher_rank),
                 .world_size = unless_negative(identity.launcher_world_size)};
  }

  void operator()(const Note& note) {
    const std::size_t length = std::min(note.text.find('='), note.text.size());
    const std::string_view name = note.text.substr(0, length);
    if (name == fact::kWaits || name == fact::kGraphs) {
      // These change as more is seen.
      std::erase_if(process_.facts, [&](const Fact& known) { return known.name == name; });
    }
    process_.facts.push_back(
        {.name = std::string(name),
         .value = std::string(note.text.substr(std::min(length + 1, note.text.size()))),
         .device = unless_negative(note.device)});
  }

  void operator()(const Comm& comm) {
    const Communicator* const known = survey_.comm(comm.index);
    const std::size_t position =
        known != nullptr ? survey_.position_of(known) : process_.communicators.size();
    if (known == nullptr) {
      process_.communicators.emplace_back();
      survey_.comm_indices_.push_back(comm.index);
      if (std::cmp_not_equal(comm.index, position + 1)) {
        survey_.comm_positions_[comm.index] = position;
      }
    }
    process_.communicators[position] = {.id = static_cast<CommId>(comm.id),
                                        .name = std::string(comm.text),
                                        .rank = as_int(comm.rank),
                                        .size = as_int(comm.size),
                                        .device = unless_negative(comm.device)};
  }

  void operator()(const Setup& setup) {
    StoredSetup call{
        .record = setup, .text = std::string(setup.text), .losses_before = survey_.losses_};
    call.record.id = plausible(setup.id);
    call.record.text = {};
    survey_.setups.add(std::move(call));
    latest_ = std::max(latest_, plausible(setup.start) + as_count(setup.duration));
  }

  void operator()(const Name& name) { survey_.names_[name.index] = name.text; }

  void operator()(const Path& path) { survey_.paths.add(path); }

  void operator()(const GraphCall& call) { survey_.graphs.add(call); }

  void finish() {
    survey_.saw_waits = process_.find_fact(fact::kWaits).value_or(fact::kUnseen) != fact::kUnseen;
    survey_.is_sampled = process_.find_fact(fact::kSample).has_value();
    assign_global_ranks(launcher_, process_);
    hide_secrets(process_.facts);
    process_.dropped = std::max<Field>(written_ - survey_.calls, 0);
    if (pulse_) {
      take_last_pulse(*pulse_);
    }
    if (!process_.exited) {
      // Pulses are up to a second apart: the last calls show life since.
      CallParser(last_calls_).visit_all(LatestTime{latest_});
    }
    const std::int64_t end_ns = std::max(survey_.unix_ns(latest_), last_mark_ns_);
    process_.heartbeat_ns = end_ns;
    marks_.give_open(end_ns);
    summary_.append_to(process_.facts);
    survey_.barriers_ = barrier_stacks_of(process_);
    stalls_.append_to(process_.facts, survey_.start_ns_, end_ns - survey_.start_ns_);

    survey_.setups.sort_by_id();
    survey_.is_destroyed_.resize(process_.communicators.size());
    for (std::size_t position = 0; position < survey_.setups.size(); ++position) {
      const Setup setup = survey_.setups.at(position).record;
      note_abort(setup);
      note_end(setup);
    }
    // Of a communicator's ranks in one process, only the last to be destroyed waits.
    std::set<CommId> alive;
    for (const Communicator& comm : process_.communicators) {
      if (!survey_.was_destroyed(&comm)) {
        alive.insert(comm.id);
      }
    }
    for (const Communicator& comm : process_.communicators) {
      if (alive.contains(comm.id)) {
        survey_.is_destroyed_[survey_.position_of(&comm)] = false;
      }
    }
  }

 private:
  struct LatestTime {
    Field& latest;

    void see(Field start, Field duration) const {
      latest = std::max(latest, plausible(start) + as_count(duration));
    }
    void operator()(const Call& call) const { see(call.start, call.duration); }
    void operator()(const Progress& progress) const { see(progress.start, progress.duration); }
    void operator()(const Launch& launch) const { see(launch.time, 0); }
  };

  void note_end(const Setup& setup) {
    const Communicator* const comm = survey_.comm(setup.comm);
    const bool destroys = setup.op == static_cast<Field>(Op::comm_destroy);
    if (comm != nullptr && setup.duration >= 0 && setup.result == 0 &&
        (destroys || setup.op == static_cast<Field>(Op::comm_abort))) {
      process_.communicators[survey_.position_of(comm)].has_ended = true;
      survey_.is_destroyed_[survey_.position_of(comm)] = destroys;
    }
  }

  // In the order of the calls, so a communicator's making comes before its abort.
  void note_abort(const Setup& setup) {
    const Communicator* owner = survey_.comm(setup.shares);
    if (const Communicator* made = survey_.comm(setup.comm); made != nullptr && owner != nullptr) {
      survey_.resource_owners_[made] = owner;
      survey_.resource_owners_[owner] = owner;
    }
    const Communicator* aborted = survey_.resource_owner(survey_.comm(setup.aborts));
    if (aborted == nullptr || was_refused(setup)) {
      return;
    }
    const std::int64_t time_ns = survey_.unix_ns(setup.start);
    survey_.aborts_.emplace(aborted, time_ns);
    if (setup.op == static_cast<Field>(Op::comm_abort) &&
        survey_.resource_owners_.contains(aborted)) {
      survey_.lasting_aborts_.emplace(aborted, time_ns);
    }
  }

  void add_checkpoint_if_due(BlockPosition position) {
    std::vector<Checkpoint>& checkpoints = survey_.checkpoints;
    const Field last = checkpoints.empty() ? 0 : checkpoints.back().calls_before;
    if (survey_.calls - last >= kCallsBetweenCheckpoints) {
      checkpoints.push_back({.position = position, .calls_before = survey_.calls});
    }
  }

  void count(const Tally& tally) {
    const Field calls = calls_in(tally);
    survey_.calls += calls;
    written_ = std::max(written_, as_count(tally.calls_before) + calls);
  }

  void take_mark(const Mark& mark) {
    summary_.add(mark);
    last_mark_ns_ = std::max(last_mark_ns_, mark.start_ns + mark.dur_ns);
  }

  void take_last_pulse(const Pulse& pulse) {
    if (pulse.marks_dropped > 0) {
      process_.facts.push_back(
          {.name = std::string(kMarksDropped), .value = std::to_string(pulse.marks_dropped)});
    }
    process_.dropped += as_count(pulse.calls_dropped);
    process_.exited = pulse.exited != 0;
    survey_.timer_stalled = pulse.timer_stalled != 0;
    latest_ = std::max(latest_, pulse.time);
    if (pulse.timer_silence >= 0) {
      process_.timer_heartbeat_ns = survey_.unix_ns(pulse.time) - plausible(pulse.timer_silence);
    }
  }

  Survey& survey_;
  Process& process_;
  LauncherRank launcher_;
  std::optional<Pulse> pulse_;
  std::string last_calls_;
  Field written_ = 0;
  Field latest_ = 0;
  MarkAssembler marks_{survey_.paths, [this](const Mark& mark) { take_mark(mark); }};
  MarkSummary summary_;
  StallAssembler stalls_;
  std::int64_t last_mark_ns_ = 0;
};

Survey::Survey(std::span<const Segment> segments) {
  Collector collector(*this);
  BlockCursor cursor(segments);
  const auto count_loss = [&] { losses_ += cursor.take_loss() == Loss::anything ? 1 : 0; };
  while (const std::optional<Block> block = cursor.next()) {
    count_loss();
    collector.take(*block);
  }
  count_loss();
  process.damage = cursor.damage();
  if (segments.front().number != 0) {
    process.damage.push_back(segments.front().path.filename().string() +
                             ": the first segment is missing, and with it the early facts");
  }
  if (!process.start_ns) {
    const std::string cause = process.damage.empty() ? "it is empty" : process.damage.front();
    throw InputError(segments.front().path.string() +
                     ": this journal does not say which process wrote it (" + cause + ")");
  }
  collector.finish();
  may_have_exited = process.exited || cursor.ends_in_damage();
}

const Communicator* Survey::look_up_comm(Field index) const {
  const auto place = comm_positions_.find(index);
  return place == comm_positions_.end() ? nullptr : &process.communicators[place->second];
}

std::string_view Survey::name(Field index) const {
  const auto found = names_.find(index);
  return found == names_.end() ? std::string_view() : found->second;
}

const Communicator* Survey::resource_owner(const Communicator* comm) const {
  const auto found = resource_owners_.find(comm);
  return found == resource_owners_.end() ? comm : found->second;
}

std::optional<std::int64_t> Survey::abort_after(const Communicator* comm,
                                                std::int64_t since_ns) const {
  const Communicator* const owner = resource_owner(comm);
  if (const auto lasting = lasting_aborts_.find(owner);
      lasting != lasting_aborts_.end() && lasting->second < since_ns) {
    return lasting->second;
  }
  const auto abort = aborts_.lower_bound({owner, since_ns});
  const bool exists = abort != aborts_.end() && abort->first == owner;
  return exists ? std::optional(abort->second) : std::nullopt;
}

}  // namespace nccltap::journal
