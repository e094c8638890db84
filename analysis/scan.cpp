#include "analysis/scan.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "analysis/arithmetic.h"
#include "analysis/exchange.h"
#include "analysis/gaps.h"
#include "analysis/repeat_sums.h"
#include "analysis/row_tallies.h"
#include "analysis/row_times.h"
#include "model/gone_communicators.h"

namespace nccltap::analysis {
namespace {

// A host that runs ahead of a stuck GPU leaves thousands. The oldest are the ones that block.
constexpr std::size_t kMostOpenCalls = 128;

struct RowIds {
  std::int64_t count = 0;
  std::int64_t last = -1;
  // From the first call that moves data.
  std::optional<std::int64_t> first_call;
  std::int64_t since_first_call = 0;

  void add(const Row& row) {
    ++count;
    last = row.id < kImplausible ? std::max(last, row.id) : last;
    if (!first_call && moves_data(row.kind)) {
      first_call = plausible(row.id);
    }
    since_first_call += first_call ? 1 : 0;
  }
  // After a row of their shape.
  void add_repeats(std::int64_t repeats, std::int64_t last_id) {
    count += repeats;
    since_first_call += repeats;
    last = std::max(last, last_id);
  }
};

// Reads one process.
class SourceScanner {
 public:
  SourceScanner(const Layout& layout, int source, const std::vector<char>& samples_clock,
                Scan& scan)
      : layout_(layout), source_(source), samples_clock_(samples_clock), scan_(scan) {
    for (const int rank : layout.ranks_of(source)) {
      states_.emplace_back().rank = rank;
    }
  }

  // `writer` may be null.
  void read(TranscriptWriter* writer) {
    RowSource& rows = *layout_.sources[source_];
    add_forgotten_splits(rows.process());
    add_all(rows, writer);
    for (const std::unique_ptr<Shape>& shape : shapes_) {
      if (shape && shape->sums.calls() > 0) {
        settle(*shape);
      }
    }
    // A call that is lost still takes an id.
    const std::int64_t dropped = rows.process().dropped;
    const std::int64_t last_id = ids_.last;
    const std::optional<std::int64_t> paused = paused_until(rows.process());
    const bool has_gaps =
        (dropped > 0 || paused) && last_id - ids_.first_call.value_or(0) >= ids_.since_first_call;
    for (RankState& state : states_) {
      RankScan& rank = scan_.ranks[state.rank];
      // A replay during a pause takes no id.
      rank.has_gaps = has_gaps || (rank.replayed > 0 && paused > rank.first_ns);
      rank.may_lack_its_last_calls = dropped > 0 && (paused || dropped > last_id + 1 - ids_.count);
      rank.paused_until_ns = paused;
      end_exchange(state);
      if (rank.last_call && rank.last_call->op != Op::other) {
        rank.last_call->name = name_of(rank.last_call->op);
      }
      if (state.uncertainties.count() > 0) {
        rank.usual_uncertainty_ns = state.uncertainties.quantile(0.5);
      }
      rank.pattern = state.patterns.pattern();
      rank.broke_pattern = state.patterns.broke_pattern();
      std::ranges::stable_sort(rank.open_calls, {}, &KeptCall::id);
    }
  }

  void give_operations(OperationTable& table) {
    for (RankState& state : states_) {
      table.merge(std::move(state.operations));
    }
  }

  void give_clock_samples(ClockSampleStore& store, int worker) const {
    for (const auto& [seat, samples] : clock_samples_) {
      store.keep(seat, samples, worker);
    }
  }

  [[nodiscard]] const SiteTable& sites() const { return sites_; }

 private:
  struct RankState {
    int rank = 0;
    // Filled when first needed.
    std::map<CommId, int> seats_by_id;
    OperationTable operations;
    PatternFinder patterns;
    Histogram uncertainties;
    LaunchEdges edges;
    Exchange exchange;
    int exchange_seat = kNobody;
    std::optional<std::int64_t> marked_step;
    // Whether its first launch of transfers has ended, and whom that only received from.
    bool placed_in_pipeline = false;
    int receives_from = kNobody;
    bool sends = false;
  };

  // What the Repeats of one shape have in common, and their sums.
  struct Shape {
    // With the id and the seq of the latest.
    Row row;
    std::string range;
    Place place;
    RankState* state = nullptr;
    RankScan* rank = nullptr;
    Reach* reach = nullptr;
    ClockSamples* clock_samples = nullptr;
    PatternFinder::Launch launch;
    RepeatSums sums;
  };

  [[gnu::flatten]] void add_all(RowSource& rows, TranscriptWriter* writer) {
    rows.rewind();
    RepeatSource* const repeats = rows.repeats();
    while (true) {
      while (repeats != nullptr && add_repeats(*repeats, writer)) {
      }
      const Row* const row = rows.next();
      if (row == nullptr) {
        return;
      }
      add(*row);
      if (writer != nullptr) {
        writer->add(*row);
      }
    }
  }

  // False if the next row is none.
  bool add_repeats(RepeatSource& source, TranscriptWriter* writer) {
    const std::span<const Repeat> repeats = source.next_repeats();
    for (const Repeat& repeat : repeats) {
      if (repeat.shape < shapes_.size() && shapes_[repeat.shape]) [[likely]] {
        add(repeat, *shapes_[repeat.shape]);
      } else {
        add_first_of_shape(repeat.shape, source.row_of(repeat));
      }
    }
    if (writer != nullptr) {
      writer->add(repeats, source);
    }
    return !repeats.empty();
  }

  [[gnu::noinline]] void add_first_of_shape(std::size_t number, const Row& row) {
    add(row);
    constexpr std::size_t kUsualShapes = 16;
    shapes_.resize(std::max({shapes_.size(), number + 1, kUsualShapes}));
    shapes_[number] = std::make_unique<Shape>();
    Shape& shape = *shapes_[number];
    shape.range = row.range;
    shape.row = row;
    shape.row.range = shape.range;
    shape.place = layout_.place_of(source_, row);
    shape.state = &state_of(shape.place.rank);
    shape.rank = &scan_.ranks[shape.place.rank];
    SeatScan& seat = scan_.seats[shape.place.seat];
    shape.reach = reach_of(row, seat);
    shape.clock_samples = clock_samples_of(shape.place.seat);
    shape.launch = PatternFinder::Launch::of(shape.place.seat, row);
  }

  void add(const Repeat& repeat, Shape& shape) {
    RankState& state = *shape.state;
    const GpuSpan span = gpu_span_of(repeat);
    Row& row = shape.row;
    row.id = repeat.id;
    row.seq = repeat.seq;
    if (state.exchange.rows() > 0) {
      end_exchange(state);
    }
    shape.sums.add(repeat, span);
    advance(*shape.reach, row, repeat.host_start_ns);
    note_placed_launch(span, *shape.rank, state.uncertainties);
    state.edges.pass_repeat();
    state.patterns.add_launch(shape.launch, span.start);
    if (repeat.step != 0) {
      note_step(repeat.step - 1, state.marked_step, *shape.rank);
    }
    if (shape.clock_samples != nullptr) {
      shape.clock_samples->offer(row, span, row.comm->rank.value_or(kNobody));
    }
    if (row.kind == Kind::p2p) {
      add_transfer(shape.place.seat, row, state);
    }
  }

  void settle(Shape& shape) {
    const Row& row = shape.row;
    ids_.add_repeats(shape.sums.calls(), row.id);
    remember(shape.place.seat, row, *shape.rank);
    shape.sums.give(row, *shape.rank);
    shape.sums.give(row, scan_.seats[shape.place.seat]);
    shape.sums.give(row, sites_);
    shape.sums.give(row, *shape.state->operations.find(layout_.seats[shape.place.seat].group, row));
  }

  RankState& state_of(int rank) {
    return states_.size() == 1 ? states_.front()
                               : *std::ranges::find(states_, rank, &RankState::rank);
  }

  // Null if they are not wanted.
  ClockSamples* clock_samples_of(int seat) {
    return samples_clock_[seat] != 0 ? &clock_samples_[seat] : nullptr;
  }

  void add(const Row& row) {
    const Place place = layout_.place_of(source_, row);
    RankState& state = state_of(place.rank);
    RankScan& rank = scan_.ranks[place.rank];
    ++rank.rows;
    ids_.add(row);
    if (state.exchange.rows() > 0 && !state.exchange.continues_with(row)) {
      end_exchange(state);
    }
    remember(place.seat, row, rank);
    if (has_call_site(row)) [[unlikely]] {
      rank.has_call_sites = true;
      sites_.add(row, row.stack);
    }
    if (moves_data(row.kind)) {
      add_operation(place, row, state);
    } else if (row.kind == Kind::setup) {
      ++rank.setup_calls;
      if (place.seat != kNobody) {
        note_setup(row, scan_.seats[place.seat]);
      }
      if (row.op == Op::comm_split && row.status != Status::error) {
        note_split(place, row);
      }
    }
  }

  // All ranks of the parent must call it, so that is where its absentees are.
  [[gnu::noinline]] void note_split(Place place, const Row& row) {
    const int seat = seat_on(parent_named_in(row.info), place.rank);
    if (seat == kNobody) {
      return;
    }
    ++scan_.seats[seat].splits_begun;
    std::vector<KeptCall>& open_calls = scan_.ranks[place.rank].open_calls;
    if (!open_calls.empty() && open_calls.back().id == row.id) {
      open_calls.back().parent_seat = seat;
    }
  }

  void add_forgotten_splits(const Process& process) {
    for (const Fact& known : process.facts) {
      const std::optional<ForgottenSplits> splits = forgotten_splits_in(known);
      for (std::size_t index = 0; splits && index < states_.size(); ++index) {
        if (const int seat = seat_on(splits->parent, states_[index].rank); seat != kNobody) {
          scan_.seats[seat].splits_begun += splits->count / std::ssize(states_);
        }
      }
    }
  }

  int seat_on(std::optional<CommId> comm, int rank) {
    std::map<CommId, int>& seats = state_of(rank).seats_by_id;
    if (seats.empty()) {
      for (const int seat : layout_.ranks[rank].seats) {
        seats[layout_.group_of(seat).id] = seat;
      }
    }
    const auto found = comm ? seats.find(*comm) : seats.end();
    return found == seats.end() ? kNobody : found->second;
  }

  static void remember(int seat, const Row& row, RankScan& rank) {
    if (row.status == Status::error) {
      note_failure(seat, row, rank);
    }
    const bool open = is_unfinished(row.status) || row.status == Status::aborted;
    if (open && rank.open_calls.size() < kMostOpenCalls) [[unlikely]] {
      rank.open_calls.emplace_back().assign(seat, row);
    }
    if (!rank.last_call) [[unlikely]] {
      rank.last_call.emplace().id = row.id;
    }
    if (row.id >= rank.last_call->id) {
      rank.last_call->identify(seat, row);
    }
  }

  void add_operation(Place place, const Row& row, RankState& state) {
    RankScan& rank = scan_.ranks[place.rank];
    const RowFigures figures(row);
    const std::int64_t share = figures.share;
    ++rank.ops;
    const bool timed = share != kUnknown || (row.status == Status::ok && row.gpu_start_ns);
    rank.timed += timed ? 1 : 0;
    rank.replayed += row.replay ? 1 : 0;
    if (row.status != Status::ok) [[unlikely]] {
      rank.captured += row.status == Status::captured ? 1 : 0;
      rank.unwatched_replays += row.replay && row.status == Status::issued ? 1 : 0;
      rank.unfinished += is_unfinished(row.status) ? 1 : 0;
    }
    add_to(rank.gpu_total_ns, std::max<std::int64_t>(share, 0));
    state.operations.add(place.seat == kNobody ? kNobody : layout_.seats[place.seat].group, row,
                         figures);
    if (place.seat != kNobody && row.status != Status::error) {
      SeatScan& seat = scan_.seats[place.seat];
      ++seat.ops;
      seat.timed += timed ? 1 : 0;
      add_to(seat.gpu_total_ns, std::max<std::int64_t>(share, 0));
      note_route(row, figures, seat);
    }
    if (figures.launched) {
      add_launched(place, row, figures.called, state);
    }
  }

  void add_launched(Place place, const Row& row, std::int64_t called, RankState& state) {
    RankScan& rank = scan_.ranks[place.rank];
    const GpuSpan span = gpu_span_of(row);
    const bool begins = state.edges.begins_launch(row);
    if (begins) {
      ++rank.launches;
      note_times(row, called, span, rank, state.uncertainties);
      state.patterns.add_launch(PatternFinder::Launch::of(place.seat, row),
                                span.known ? span.start : called);
    } else {
      state.patterns.add_to_last_launch();
    }
    if (is_unfinished(row.status) || row.status == Status::aborted) {
      state.patterns.mark_unfinished();
    }
    if (row.step) {
      note_step(*row.step, state.marked_step, rank);
    }
    if (place.seat == kNobody) {
      return;
    }

    SeatScan& seat = scan_.seats[place.seat];
    seat.launches += begins ? 1 : 0;
    seat.meetings += begins && row.kind == Kind::coll ? 1 : 0;
    if (begins && span.known && (row.flags & flag::kFirstUse) == 0) {
      ++seat.placed_launches;
      add_to(seat.held_ns, span.end - span.arrival);
    }
    if (ClockSamples* const samples = span.known ? clock_samples_of(place.seat) : nullptr) {
      samples->offer(row, span, row.comm->rank.value_or(kNobody));
    }
    if (row.kind == Kind::p2p) {
      add_transfer(place.seat, row, state);
    }
  }

  [[gnu::noinline]] void add_transfer(int seat, const Row& row, RankState& state) {
    state.sends = state.sends || row.op == Op::send;
    if (!state.placed_in_pipeline && row.op == Op::recv && row.peer) {
      const int peer = layout_.seat_in(layout_.group_of(seat), *row.peer);
      // Without its file, the stage before still makes this one a later stage.
      state.receives_from = peer == kNobody ? state.rank : layout_.seats[peer].rank;
    }
    if (Exchange::may_hold(row)) {
      state.exchange.add(row);
      state.exchange_seat = seat;
    } else {
      count_transfer_launch(state);
    }
  }

  void count_transfer_launch(RankState& state) {
    RankScan& rank = scan_.ranks[state.rank];
    ++rank.transfer_launches;
    if (state.sends && state.receives_from != kNobody) {
      // A launch in both directions, as in PyTorch's greeting of neighbours, shows no order.
      state.sends = false;
      state.receives_from = kNobody;
    } else if (!state.placed_in_pipeline) {
      state.placed_in_pipeline = true;
      rank.upstream = state.sends ? kNobody : state.receives_from;
    }
  }

  [[gnu::noinline]] void end_exchange(RankState& state) {
    Exchange& exchange = state.exchange;
    if (exchange.rows() == 0) {
      return;
    }
    if (exchange.is_all_to_all()) {
      SeatScan& seat = scan_.seats[state.exchange_seat];
      ExchangeTally& tally = seat.all_to_alls;
      ++seat.meetings;
      ++tally.calls;
      add_to(tally.bytes, exchange.bytes_sent());
      tally.uneven = tally.uneven || exchange.uneven();
      if (const std::optional<std::int64_t> took = exchange.gpu_ns()) {
        ++tally.timed;
        add_to(tally.timed_bytes, exchange.bytes_sent());
        add_to(tally.gpu_ns, *took);
      }
      state.sends = false;
      state.receives_from = kNobody;
    } else {
      count_transfer_launch(state);
    }
    exchange.clear();
  }

  const Layout& layout_;
  int source_;
  const std::vector<char>& samples_clock_;
  Scan& scan_;
  std::vector<RankState> states_;
  std::vector<std::unique_ptr<Shape>> shapes_;
  // By seat.
  std::map<int, ClockSamples> clock_samples_;
  RowIds ids_;
  SiteTable sites_;
};

}  // namespace

[[gnu::noinline]] void KeptCall::assign(int its_seat, const Row& row) {
  identify(its_seat, row);
  name = row.op_name();
  timing = row.timing;
  flags = row.flags;
  copy_in_parts(launch, row.launch);
  set_unless_unknown(called_ns, call_time_of(row));
  set_unless_unknown(started_ns, or_unknown(row.gpu_start_ns));
}

void KeptCall::identify(int its_seat, const Row& row) {
  id = row.id;
  seat = its_seat;
  kind = row.kind;
  op = row.op;
  status = row.status;
  copy_in_parts(seq, row.seq);
  copy_in_parts(replay, row.replay);
  copy_in_parts(peer, row.peer);
  copy_in_parts(bytes, row.bytes);
  if (op == Op::other) [[unlikely]] {
    name = row.op_name();
  }
}

std::int64_t Scan::rows() const {
  std::int64_t total = 0;
  for (const RankScan& rank : ranks) {
    total += rank.rows;
  }
  return total;
}

Scan scan_run(const Layout& layout, Transcripts& transcripts, int workers,
              const Progress& progress) {
  Scan scan;
  scan.clock_samples = ClockSampleStore(layout.seats.size(), workers);
  std::vector<char> samples_clock;
  side_by_side(workers, {[&] { scan.seats.resize(layout.seats.size()); },
                         [&] { scan.ranks.resize(layout.ranks.size()); },
                         [&] { samples_clock = choose_clock_seats(layout); }});
  std::mutex table_mutex;
  std::atomic<int> done = 0;
  for_each_index_apart(layout.sources.size(), workers, [&](std::size_t source, int worker) {
    SourceScanner scanner(layout, static_cast<int>(source), samples_clock, scan);
    std::optional<TranscriptWriter> writer =
        transcripts.writer_for(static_cast<int>(source), worker);
    scanner.read(writer ? &*writer : nullptr);
    if (writer) {
      transcripts.keep(static_cast<int>(source), worker, *writer);
    }
    scanner.give_clock_samples(scan.clock_samples, worker);
    const Stacks stacks = stacks_of(layout.sources[source]->process());
    {
      const std::lock_guard lock(table_mutex);
      scanner.give_operations(scan.operations);
      scan.sites.add(scanner.sites(), stacks);
    }
    ++done;
    if (worker == 0) {
      progress.report(done, static_cast<double>(layout.sources.size()));
    }
  });
  return scan;
}

}  // namespace nccltap::analysis
