#include "analysis/run/scan.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/exchange.h"
#include "analysis/run/gaps.h"
#include "analysis/run/row_tallies.h"
#include "analysis/run/row_times.h"
#include "model/gone_communicators.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

// A host that runs ahead of a stuck GPU leaves thousands. The oldest are the ones that block.
constexpr std::size_t kMostOpenCalls = 128;

// Its replay is open as a whole, so an earlier collective of that says all that it could.
bool repeats_open_replay(int endpoint, const Row& row, const std::vector<KeptCall>& open_calls) {
  return row.is_in_replay() && row.kind == Kind::coll &&
         std::ranges::any_of(open_calls, [&](const KeptCall& open) {
           return open.launch == row.launch && open.endpoint == endpoint && open.kind == Kind::coll;
         });
}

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

  void read() {
    RowSource& rows = *layout_.sources[source_];
    add_forgotten_splits(rows.process());
    rows.rewind();
    while (const Row* const row = rows.next()) {
      add(*row);
    }
    // A call that is lost still takes an id.
    const std::int64_t dropped = rows.process().dropped;
    const std::int64_t last_id = ids_.last;
    const std::optional<std::int64_t> paused = paused_until(rows.process());
    const std::optional<std::string_view> graphs = rows.process().find_fact(fact::kGraphs);
    const bool has_gaps =
        (dropped > 0 || paused) && last_id - ids_.first_call.value_or(0) >= ids_.since_first_call;
    for (RankState& state : states_) {
      RankScan& rank = scan_.ranks[state.rank];
      // A replay that only the plugin saw takes no id during a pause.
      rank.has_gaps = has_gaps || (!graphs && rank.replayed > 0 && paused > rank.first_ns);
      rank.has_unseen_replays =
          graphs ? graphs != fact::kSeen : rank.captured > 0 && rank.replayed == 0;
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

  void give_clock_samples(std::map<int, ClockSamples>& all) { all.merge(clock_samples_); }

  [[nodiscard]] const SiteTable& sites() const { return sites_; }

 private:
  struct RankState {
    int rank = 0;
    // Filled when first needed.
    std::map<CommId, int> endpoints_by_id;
    OperationTable operations;
    PatternFinder patterns;
    Histogram uncertainties;
    LaunchEdges edges;
    Exchange exchange;
    int exchange_endpoint = kNobody;
    std::optional<std::int64_t> marked_step;
  };

  RankState& state_of(int rank) {
    return states_.size() == 1 ? states_.front()
                               : *std::ranges::find(states_, rank, &RankState::rank);
  }

  // Null if they are not wanted.
  ClockSamples* clock_samples_of(int endpoint) {
    return samples_clock_[endpoint] != 0 ? &clock_samples_[endpoint] : nullptr;
  }

  void add(const Row& row) {
    const RowOwner owner = layout_.owner_of(source_, row);
    RankState& state = state_of(owner.rank);
    RankScan& rank = scan_.ranks[owner.rank];
    ++rank.rows;
    ids_.add(row);
    if (state.exchange.rows() > 0 && !state.exchange.continues_with(row)) {
      end_exchange(state);
    }
    remember(owner.endpoint, row, rank);
    if (has_call_site(row)) {
      rank.has_call_sites = true;
      sites_.add(row, row.stack);
    }
    if (moves_data(row.kind)) {
      add_operation(owner, row, state);
    } else if (row.kind == Kind::setup) {
      ++rank.setup_calls;
      if (owner.endpoint != kNobody) {
        note_setup(row, scan_.endpoints[owner.endpoint]);
      }
      if (row.op == Op::comm_split && row.status != Status::error) {
        note_split(owner, row);
      }
    }
  }

  // All ranks of the parent must call it, so that is where its absentees are.
  void note_split(RowOwner owner, const Row& row) {
    const int endpoint = endpoint_on(parent_named_in(row.info), owner.rank);
    if (endpoint == kNobody) {
      return;
    }
    ++scan_.endpoints[endpoint].splits_begun;
    std::vector<KeptCall>& open_calls = scan_.ranks[owner.rank].open_calls;
    if (!open_calls.empty() && open_calls.back().id == row.id) {
      open_calls.back().parent_endpoint = endpoint;
    }
  }

  void add_forgotten_splits(const Process& process) {
    for (const Fact& known : process.facts) {
      const std::optional<ForgottenSplits> splits = forgotten_splits_in(known);
      for (std::size_t index = 0; splits && index < states_.size(); ++index) {
        if (const int endpoint = endpoint_on(splits->parent, states_[index].rank);
            endpoint != kNobody) {
          scan_.endpoints[endpoint].splits_begun += splits->count / std::ssize(states_);
        }
      }
    }
  }

  int endpoint_on(std::optional<CommId> comm, int rank) {
    std::map<CommId, int>& endpoints = state_of(rank).endpoints_by_id;
    if (endpoints.empty()) {
      for (const int endpoint : layout_.ranks[rank].endpoints) {
        endpoints[layout_.group_of(endpoint).id] = endpoint;
      }
    }
    const auto found = comm ? endpoints.find(*comm) : endpoints.end();
    return found == endpoints.end() ? kNobody : found->second;
  }

  static void remember(int endpoint, const Row& row, RankScan& rank) {
    if (row.status == Status::error) {
      note_failure(endpoint, row, rank);
    }
    const bool open = is_unfinished(row.status) || row.status == Status::aborted;
    if (open && rank.open_calls.size() < kMostOpenCalls &&
        !repeats_open_replay(endpoint, row, rank.open_calls)) {
      rank.open_calls.emplace_back().assign(endpoint, row);
    }
    if (!rank.last_call) {
      rank.last_call.emplace().id = row.id;
    }
    if (row.id >= rank.last_call->id) {
      rank.last_call->identify(endpoint, row);
    }
  }

  void add_operation(RowOwner owner, const Row& row, RankState& state) {
    RankScan& rank = scan_.ranks[owner.rank];
    const RowFigures figures(row);
    const std::int64_t share = figures.share;
    ++rank.ops;
    const bool timed = share != kUnknown || (row.status == Status::ok && row.gpu_start_ns);
    rank.timed += timed ? 1 : 0;
    rank.replayed += row.replay ? 1 : 0;
    rank.timed_by_replay += row.is_in_replay() && row.gpu_start_ns ? 1 : 0;
    if (row.status != Status::ok) {
      rank.captured += row.status == Status::captured ? 1 : 0;
      rank.unwatched_replays +=
          row.replay && row.status == Status::issued && !row.is_in_replay() ? 1 : 0;
      rank.unfinished += is_unfinished(row.status) ? 1 : 0;
    }
    add_to(rank.gpu_total_ns, std::max<std::int64_t>(share, 0));
    state.operations.add(
        owner.endpoint == kNobody ? kNobody : layout_.endpoints[owner.endpoint].group, row,
        figures);
    if (owner.endpoint != kNobody && row.status != Status::error) {
      EndpointScan& endpoint = scan_.endpoints[owner.endpoint];
      ++endpoint.ops;
      endpoint.timed += timed ? 1 : 0;
      add_to(endpoint.gpu_total_ns, std::max<std::int64_t>(share, 0));
      note_route(row, figures, endpoint);
    }
    if (figures.launched) {
      add_launched(owner, row, figures.called, state);
    }
  }

  void add_launched(RowOwner owner, const Row& row, std::int64_t called, RankState& state) {
    RankScan& rank = scan_.ranks[owner.rank];
    const GpuSpan span = gpu_span_of(row);
    const bool begins = state.edges.begins_launch(row);
    if (begins) {
      ++rank.launches;
      note_times(row, called, span, rank, state.uncertainties);
      state.patterns.add_launch(PatternFinder::LaunchShape::of(owner.endpoint, row),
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
    if (owner.endpoint == kNobody) {
      return;
    }

    EndpointScan& endpoint = scan_.endpoints[owner.endpoint];
    endpoint.launches += begins ? 1 : 0;
    if (span.known) {
      keep_greatest(endpoint.last_gpu_end_ns, std::optional(span.end));
    }
    endpoint.sync_points += begins && row.kind == Kind::coll ? 1 : 0;
    if (row.is_in_replay() && row.status == Status::issued && row.kind == Kind::coll) {
      note_unwatched_replay(owner.endpoint, row, endpoint);
    }
    // Replays do not end together.
    if (ClockSamples* const samples =
            span.known && !row.is_in_replay() ? clock_samples_of(owner.endpoint) : nullptr) {
      samples->offer(row, span, row.comm->rank.value_or(kNobody));
    }
    if (row.kind == Kind::p2p) {
      add_transfer(owner.endpoint, row, state);
    }
  }

  void add_transfer(int endpoint, const Row& row, RankState& state) {
    if (Exchange::may_hold(row)) {
      state.exchange.add(row);
      state.exchange_endpoint = endpoint;
    } else {
      ++scan_.ranks[state.rank].transfer_launches;
    }
  }

  void end_exchange(RankState& state) {
    Exchange& exchange = state.exchange;
    if (exchange.rows() == 0) {
      return;
    }
    if (exchange.is_all_to_all()) {
      EndpointScan& endpoint = scan_.endpoints[state.exchange_endpoint];
      ExchangeTally& tally = endpoint.all_to_alls;
      ++endpoint.sync_points;
      ++tally.calls;
      add_to(tally.bytes, exchange.bytes_sent());
      tally.uneven = tally.uneven || exchange.uneven();
      if (const std::optional<std::int64_t> took = exchange.gpu_ns()) {
        ++tally.timed;
        add_to(tally.timed_bytes, exchange.bytes_sent());
        add_to(tally.gpu_ns, *took);
      }
    } else {
      ++scan_.ranks[state.rank].transfer_launches;
    }
    exchange.clear();
  }

  const Layout& layout_;
  int source_;
  const std::vector<char>& samples_clock_;
  Scan& scan_;
  std::vector<RankState> states_;
  // By endpoint.
  std::map<int, ClockSamples> clock_samples_;
  RowIds ids_;
  SiteTable sites_;
};

}  // namespace

void KeptCall::assign(int its_endpoint, const Row& row) {
  identify(its_endpoint, row);
  name = row.op_name();
  timing = row.timing;
  flags = row.flags;
  launch = row.launch;
  stack = row.stack;
  set_unless_unknown(called_ns, call_time_of(row));
  set_unless_unknown(started_ns, or_unknown(row.gpu_start_ns));
}

void KeptCall::identify(int its_endpoint, const Row& row) {
  id = row.id;
  endpoint = its_endpoint;
  kind = row.kind;
  op = row.op;
  status = row.status;
  flags = row.flags & flag::kBarrier;
  seq = row.seq;
  replay = row.replay;
  peer = row.peer;
  bytes = row.bytes;
  if (op == Op::other) {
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

const ClockSamples& Scan::clock_samples_of(int endpoint) const {
  static const ClockSamples none;
  const auto found = clock_samples.find(endpoint);
  return found != clock_samples.end() ? found->second : none;
}

Scan scan_run(const Layout& layout, int workers, const PassProgress& progress) {
  Scan scan;
  scan.endpoints.resize(layout.endpoints.size());
  scan.ranks.resize(layout.ranks.size());
  const std::vector<char> samples_clock = choose_clock_endpoints(layout);
  std::mutex table_mutex;
  std::atomic<int> done = 0;
  for_each_index(layout.sources.size(), workers, [&](std::size_t source, int worker) {
    SourceScanner scanner(layout, static_cast<int>(source), samples_clock, scan);
    scanner.read();
    {
      const std::lock_guard lock(table_mutex);
      scanner.give_operations(scan.operations);
      scanner.give_clock_samples(scan.clock_samples);
      scan.sites.add(scanner.sites(), layout.sources[source]->process());
    }
    ++done;
    if (worker == 0) {
      progress.report(done, static_cast<double>(layout.sources.size()));
    }
  });
  return scan;
}

}  // namespace nccltap::analysis
