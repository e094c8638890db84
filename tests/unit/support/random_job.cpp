#include "tests/unit/support/random_job.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>
#include <vector>

#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::test {
namespace {

using journal::Field;
using journal::Stage;
using journal::Watch;

constexpr std::int64_t kAbortTime = 60 * kSecond;
constexpr std::int64_t kUncertainty = 7 * kMicrosecond;
constexpr Field kInvalidArgument = 4;

// Records that keep their order, and the chains that may begin only after them.
struct Chain {
  std::deque<Record> records;
  std::vector<Chain> then;
};

// Calls that share a measurement, on one stream or, with one communicator, on two.
struct Launch {
  std::vector<journal::Call> calls;
  std::vector<Field> leaders;
};

// What became of an episode.
struct Fate {
  Watch watch = Watch::timed;
  Stage stage = Stage::ended_timed;
  bool is_deferred = false;
  bool is_grouped = false;
  std::int64_t return_time = 0;
};

class Generator {
 public:
  Generator(std::uint64_t seed, Ending ending) : seed_(seed), ending_(ending) {}

  RandomJob run(int episodes) {
    script_.add(journal::Name{.index = 1, .text = "RING"});
    script_.add(journal::Name{.index = 2, .text = "LL128"});
    add_setup({.op = field(Op::comm_init_rank), .comm = 1});
    while (episodes > 0 || !chains_.empty()) {
      if (episodes > 0 && (chains_.empty() || one_in(4))) {
        chains_.push_back(one_in(10) ? make_replay() : make_episode());
        --episodes;
      } else {
        write_one_record();
      }
      if (one_in(25)) {
        script_.pulse({.time = now_});
      }
    }
    script_.pulse({.time = kAbortTime - kSecond});
    now_ = kAbortTime;
    const Field aborted = ending_ == Ending::clean ? 1 : 2;
    add_setup({.op = field(Op::comm_abort), .comm = aborted, .aborts = aborted});
    script_.pulse({.time = kAbortTime + kSecond, .exited = ending_ == Ending::clean ? 1 : 0});
    job_.journal = script_.bytes();
    return std::move(job_);
  }

 private:
  // Not <random>, whose distributions differ between standard libraries.
  std::int64_t below(std::int64_t limit) {
    return field(hash_combine(seed_, draws_++) % static_cast<std::uint64_t>(limit));
  }

  bool one_in(std::int64_t cases) { return below(cases) == 0; }

  template <typename Value, std::size_t Size>
  Value one_of(const std::array<Value, Size>& values) {
    return values.at(static_cast<std::size_t>(below(Size)));
  }

  void write_one_record() {
    const auto chain = chains_.begin() + below(std::ssize(chains_));
    if (chain->records.empty()) {
      std::vector<Chain> next = std::move(chain->then);
      chains_.erase(chain);
      std::ranges::move(next, std::back_inserter(chains_));
      return;
    }
    // A failure's text comes right before the record that it belongs to.
    for (bool goes_on = true; goes_on; chain->records.pop_front()) {
      script_.add(chain->records.front());
      goes_on = std::holds_alternative<journal::Failure>(chain->records.front());
    }
  }

  void add_setup(journal::Setup setup) {
    setup.id = next_id_++;
    setup.start = now_;
    setup.duration = journal::kNone;
    script_.add(setup);
    script_.end_round();
    setup.duration = kMillisecond;
    script_.add(setup);
    job_.rows[setup.id] = {.row = {.id = setup.id,
                                   .kind = Kind::setup,
                                   .op = static_cast<Op>(setup.op),
                                   .thread = 0,
                                   .host_start_ns = kStartNs + now_,
                                   .host_dur_ns = kMillisecond},
                           .comm = setup.comm == 1 ? 0xaaaaU : 0xbbbbU};
  }

  journal::Call make_call(Field comm, Field stream) {
    now_ += 10 * kMicrosecond;
    next_id_ += one_in(8) ? below(300) : 0;
    const bool is_double = one_in(2);
    const Op op = one_of(std::array{Op::all_reduce, Op::all_gather, Op::broadcast, Op::send});
    const journal::Call call{.start = now_,
                             .duration = below(9 * kMicrosecond),
                             .count = 1 + below(Field{1} << below(40)),
                             .op = field(op),
                             .comm = comm,
                             .seq = below(1000),
                             .stream = stream,
                             .thread = below(3),
                             .dtype = field(is_double ? DataType::float64 : DataType::bfloat16),
                             .redop = field(RedOp::max),
                             .peer = below(2),
                             .id = next_id_++,
                             .flags = one_in(5) ? flag::kFirstUse : 0};
    ++job_.calls;
    const Field ranks = comm == 1 ? 8 : 2;
    job_.rows[call.id] = {
        .row = {.id = call.id,
                .kind = op == Op::send ? Kind::p2p : Kind::coll,
                .op = op,
                .flags = static_cast<Flags>(call.flags),
                .redop = op == Op::all_reduce ? std::optional(RedOp::max) : std::nullopt,
                .dtype = static_cast<DataType>(call.dtype),
                .root = op == Op::broadcast ? std::optional<int>(call.peer) : std::nullopt,
                .peer = op == Op::send ? std::optional<int>(call.peer) : std::nullopt,
                .seq = call.seq,
                .count = call.count,
                .bytes = call.count * (is_double ? 8 : 2) * (op == Op::all_gather ? ranks : 1),
                .stream = stream,
                .thread = call.thread,
                .host_start_ns = kStartNs + call.start,
                .host_dur_ns = call.duration},
        .comm = comm == 1 ? 0xaaaaU : 0xbbbbU};
    return call;
  }

  Fate make_fate() {
    Fate fate{.is_grouped = one_in(2)};
    if (one_in(2)) {
      fate.watch = one_of(std::array{Watch::polled, Watch::end_only, Watch::unwatched,
                                     Watch::captured, Watch::rejected, Watch::discarded});
    }
    fate.is_grouped = fate.is_grouped || fate.watch == Watch::discarded;
    fate.is_deferred = fate.watch != Watch::discarded && one_in(5);
    if (ending_ == Ending::killed && one_in(4)) {
      fate.stage = one_of(std::array{Stage::queued, Stage::running, Stage::lost});
    } else if (fate.watch == Watch::end_only) {
      fate.stage = Stage::ended;
    }
    return fate;
  }

  Chain make_episode() {
    Fate fate = make_fate();
    const Field group = next_id_;
    // One for each communicator, whose members alternate.
    std::array<Launch, 2> launches;
    std::map<Field, Field> leader_on;
    Chain chain;
    for (std::int64_t left = fate.is_grouped ? 1 + below(6) : 1; left > 0; --left) {
      const Field comm = 1 + below(2);
      journal::Call call = make_call(comm, (comm << 40) + below(2));
      Launch& launch = launches.at(static_cast<std::size_t>(comm - 1));
      if (leader_on.emplace(call.stream, call.id).second) {
        launch.leaders.push_back(call.id);
      }
      call.plugin = one_in(4) ? field(Stage::queued) + 1 : 0;
      call.watch = field(fate.is_deferred ? Watch::deferred : fate.watch);
      if (fate.is_grouped) {
        call.watch = field(Watch::grouped);
        call.group = job_.rows.lower_bound(group)->first + 1;
        call.launch = leader_on[call.stream] + 1;
      }
      fate.return_time = call.start + call.duration;
      launch.calls.push_back(call);
      add_call(chain, call);
    }
    if (fate.is_grouped || fate.is_deferred) {
      now_ += 20 * kMicrosecond;
      fate.return_time = now_;
      chain.then.push_back(
          make_launch_records(leader_on, job_.rows.lower_bound(group)->first, fate));
    }
    for (const Launch& launch : launches) {
      follow(chain, launch, fate);
    }
    return chain;
  }

  void add_call(Chain& chain, journal::Call call) {
    const bool is_rejected = call.watch == field(Watch::rejected);
    call.result = is_rejected ? kInvalidArgument : 0;
    Record last = call;
    if (one_in(3)) {
      last = journal::Return{.id = call.id,
                             .duration = std::exchange(call.duration, 0),
                             .watch = std::exchange(call.watch, field(Watch::calling)),
                             .flags = call.flags,
                             .group = std::exchange(call.group, 0),
                             .launch = std::exchange(call.launch, 0),
                             .result = std::exchange(call.result, 0)};
      chain.records.emplace_back(call);
    }
    if (is_rejected) {
      chain.records.emplace_back(journal::Failure{.id = call.id, .text = "bad root"});
    }
    chain.records.push_back(last);
  }

  static Chain make_launch_records(const std::map<Field, Field>& leader_on, Field group,
                                   const Fate& fate) {
    Chain chain;
    const auto add_all = [&](Watch watch, std::int64_t time) {
      for (const auto& [stream, id] : leader_on) {
        const bool is_rejected = watch == Watch::rejected;
        if (is_rejected) {
          chain.records.emplace_back(journal::Failure{.id = id, .text = "bad root"});
        }
        chain.records.emplace_back(journal::Launch{.time = time,
                                                   .id = id,
                                                   .group = group - id,
                                                   .watch = field(watch),
                                                   .result = is_rejected ? kInvalidArgument : 0});
      }
    };
    if (fate.is_grouped && fate.is_deferred) {
      add_all(Watch::deferred, fate.return_time - kMicrosecond);
    }
    add_all(fate.watch, fate.return_time);
    return chain;
  }

  // Adds what the timer and the plugin say of a launch, and what its rows must then be.
  void follow(Chain& chain, const Launch& launch, const Fate& fate) {
    const bool is_watched = fate.watch >= Watch::timed && fate.watch <= Watch::end_only;
    std::int64_t start = 0;
    std::int64_t end = 0;
    for (const Field id : is_watched ? launch.leaders : std::vector<Field>()) {
      const journal::Progress last{.start = fate.return_time + below(kMillisecond),
                                   .duration = kMillisecond + below(kMillisecond),
                                   .uncertainty = kUncertainty,
                                   .id = id,
                                   .stage = field(fate.stage)};
      start = std::max(start, last.start);
      end = std::max(end, last.start + last.duration);
      Chain& timer = chain.then.emplace_back();
      if (fate.stage == Stage::ended_timed && one_in(2)) {
        const Stage stage = one_of(std::array{Stage::running, Stage::running_timed, Stage::ending});
        timer.records.emplace_back(
            journal::Progress{.start = last.start + 5, .id = id, .stage = field(stage)});
      }
      if (fate.stage != Stage::queued) {
        timer.records.emplace_back(last);
      }
    }
    for (const journal::Call& call : launch.calls) {
      SavedRow& saved = job_.rows[call.id];
      expect(saved, fate, call.comm);
      if (is_watched || fate.watch == Watch::unwatched) {
        saved.row.launch = launch.calls.front().id;
        saved.row.launch_ops = static_cast<int>(launch.calls.size());
        add_algorithm(chain, call, saved);
      }
      if (is_watched && fate.stage == Stage::ended_timed) {
        saved.row.timing = fate.watch == Watch::polled ? Timing::poll : Timing::events;
        saved.row.gpu_start_ns = kStartNs + start;
        saved.row.gpu_dur_ns = end - start;
        saved.row.uncertainty_ns = kUncertainty;
      }
      if (fate.watch == Watch::discarded) {
        job_.rows.erase(call.id);
      }
    }
  }

  static void expect(SavedRow& saved, const Fate& fate, Field comm) {
    Row& row = saved.row;
    if (fate.watch == Watch::rejected) {
      row.status = Status::error;
      row.seq.reset();
      saved.info = "ncclInvalidArgument: bad root";
      return;
    }
    row.launch_return_ns = kStartNs + fate.return_time;
    if (fate.watch == Watch::captured) {
      row.status = Status::captured;
    } else if (fate.watch == Watch::unwatched) {
      row.status = Status::issued;
    } else if (fate.stage == Stage::ended || fate.stage == Stage::ended_timed) {
      row.status = Status::ok;
    } else if (comm == 2) {
      row.status = Status::aborted;
    } else if (fate.stage == Stage::lost) {
      row.status = Status::unknown;
    } else {
      row.status = fate.stage == Stage::queued ? Status::queued : Status::running;
    }
  }

  static void add_algorithm(Chain& chain, const journal::Call& call, SavedRow& saved) {
    if (call.plugin != 0) {
      chain.then.push_back({.records = {journal::Kernel{.id = call.id, .algo = 1, .proto = 2}}});
      saved.algo = "RING";
      saved.proto = "LL128";
    }
  }

  Chain make_replay() {
    journal::Call call = make_call(1, 0);
    call.watch = field(Watch::replayed);
    call.replay = 1 + below(100);
    call.duration = 0;
    call.plugin = field(Stage::ended_timed) + 1;
    journal::Kernel kernel{.start = call.start + below(kMillisecond),
                           .uncertainty = kUncertainty,
                           .stage = field(Stage::running_timed),
                           .id = call.id};
    Chain chain{.records = {call, kernel}};
    kernel.stage = field(Stage::ended_timed);
    kernel.duration = 1 + below(kMillisecond);
    chain.records.emplace_back(kernel);

    Row& row = job_.rows[call.id].row;
    row.timing = Timing::kernel;
    row.replay = call.replay;
    row.launch = call.id;
    row.launch_ops = 1;
    row.host_dur_ns.reset();
    row.launch_return_ns = row.host_start_ns;
    row.gpu_start_ns = kStartNs + kernel.start;
    row.gpu_dur_ns = kernel.duration;
    row.uncertainty_ns = kUncertainty;
    return chain;
  }

  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  Ending ending_;
  JournalScript script_;
  std::vector<Chain> chains_;
  RandomJob job_;
  std::int64_t now_ = 0;
  std::int64_t next_id_ = 0;
};

}  // namespace

RandomJob make_random_job(std::uint64_t seed, int episodes, Ending ending) {
  return Generator(seed, ending).run(episodes);
}

}  // namespace nccltap::test
