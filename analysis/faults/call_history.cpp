#include "analysis/faults/call_history.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "model/hash.h"

namespace nccltap::analysis {
namespace {

// Ranks that are out of step by one call seldom agree in the arguments of many.
constexpr std::size_t kCallsLookedBack = 4096;

// What a stack says of the calls that come from it.
struct CallKind {
  // A hash of the job's own frames, or 0 if there are none.
  std::uint64_t line = 0;
  bool is_from_torch = false;
  // For a send or receive: whether PyTorch takes it for part of a collective, if that can be told.
  std::optional<bool> is_collective;
};

CallKind kind_of_stack(std::span<const Site> frames) {
  constexpr std::size_t kFramesOfTheCall = 8;
  CallKind kind{.is_from_torch =
                    !frames.empty() && frames.front().path.find("/torch/") != std::string::npos};
  for (const Site& frame : frames) {
    if (authorship_of(frame.path) != Authorship::framework) {
      kind.line = hash_combine(kind.line ^ hash_bytes(frame.function), frame.line);
    }
  }
  for (const Site& frame : frames.first(std::min(frames.size(), kFramesOfTheCall))) {
    const std::string_view name = frame.function;
    if (is_any_of(name, "all_to_all", "all_to_all_single", "gather", "scatter")) {
      kind.is_collective = kind.is_collective.value_or(true);
    } else if (is_any_of(name, "send", "recv", "isend", "irecv", "batch_isend_irecv")) {
      kind.is_collective = kind.is_collective.value_or(false);
    }
  }
  return kind;
}

struct PastCall {
  std::int64_t seq = 0;
  std::int64_t stack = 0;
  std::uint64_t line = 0;
};

// One rank's calls on a communicator, up to the finding's.
struct CallHistory {
  CallHistory(const Layout& layout, int its_rank, CommId comm, std::int64_t seq)
      : rank(its_rank), stacks(stacks_of(layout.process_of(rank))) {
    const int source = layout.ranks[rank].source;
    RowSource& rows = *layout.sources[source];
    rows.rewind();
    while (const Row* const row = rows.next()) {
      const RowOwner owner = layout.owner_of(source, *row);
      if (owner.rank == rank && owner.endpoint != kNobody && row->seq && !row->replay &&
          layout.group_of(owner.endpoint).id == comm) {
        add(*row, seq);
      }
    }
    rows.rewind();
  }

  // PyTorch counts a group as one, and so its all-to-alls too, which are sends and receives to
  // NCCL.
  void add(const Row& row, std::int64_t seq) {
    const std::int64_t stack = row.stack.value_or(kNobody);
    const auto [known, is_new] = kinds.try_emplace(stack);
    CallKind& kind = known->second;
    kind = is_new ? kind_of_stack(python_frames_of(stacks, stack)) : kind;
    const bool is_collective = row.kind == Kind::coll;
    const bool is_new_launch = !row.launch || row.launch != launch;
    launch = row.launch;
    can_count =
        can_count && (is_collective ? row.seq == collectives++ : kind.is_collective.has_value());
    launches += is_new_launch && (is_collective || kind.is_collective == true) ? 1 : 0;
    if (!is_collective) {
      return;
    }
    lines.insert(kind.line);
    if (row.seq == seq && can_count && kind.is_from_torch && row.status != Status::captured) {
      watchdog_seq = launches;
    }
    if (row.seq <= seq) {
      latest.push_back({row.seq.value_or(0), stack, kind.line});
      if (latest.size() > kCallsLookedBack) {
        latest.pop_front();
      }
    }
  }

  int rank;
  Stacks stacks;
  std::map<std::int64_t, CallKind> kinds;
  std::optional<std::int64_t> launch;
  std::int64_t collectives = 0;
  std::int64_t launches = 0;
  bool can_count = true;
  std::optional<std::int64_t> watchdog_seq;
  std::deque<PastCall> latest;
  std::set<std::uint64_t> lines;
};

// The calls from which on the two were out of step. Sides that are in step go from one line to the
// next together, and in the two branches of an `if`, each has a line that the other never uses.
std::optional<std::array<PastCall, 2>> first_odd_calls_of(const CallHistory& one,
                                                          const CallHistory& other) {
  std::optional<std::array<PastCall, 2>> first;
  std::uint64_t agreed_line = 0;
  for (const PastCall& call : one.latest) {
    const auto partner = std::ranges::lower_bound(other.latest, call.seq, {}, &PastCall::seq);
    if (partner == other.latest.end() || partner->seq != call.seq || call.line == 0 ||
        partner->line == 0) {
      continue;
    }
    if (call.line != partner->line &&
        (other.lines.contains(call.line) || one.lines.contains(partner->line))) {
      first = first.value_or(std::array{call, *partner});
      agreed_line = 0;
    } else if (const std::uint64_t before = std::exchange(agreed_line, call.line);
               before != 0 && before != call.line) {
      first.reset();
    }
  }
  return first;
}

// A dump has PyTorch's own numbers, less one.
bool is_dump(const Process& process) {
  return process.find_fact(fact::kJob).value_or("").starts_with(fact::kJobOfDumps);
}

}  // namespace

void add_call_history(ScannedJob& job, Finding& finding) {
  const Layout& layout = job.layout;
  if (!is_any_of(finding.kind, FindingKind::hang, FindingKind::mismatch) || !finding.comm ||
      !finding.seq || is_any_of(finding.op, name_of(Op::send), name_of(Op::recv))) {
    return;
  }
  const std::int64_t seq = *finding.seq;
  const CommId comm = *finding.comm;
  std::vector<std::pair<Party*, CallHistory>> sides;
  for (Party& party : finding.parties) {
    const int rank = party.ranks.empty() ? kNobody : layout.rank_numbered(party.ranks.front());
    if (rank == kNobody || sides.size() == 2 ||
        (!sides.empty() && sides.front().second.rank == rank)) {
      continue;
    }
    if (is_dump(layout.process_of(rank))) {
      finding.watchdog_seq = seq + 1;
      return;
    }
    if (job.scan.ranks[rank].has_call_sites) {
      sides.emplace_back(&party, CallHistory(layout, rank, comm, seq));
    }
  }
  for (const auto& [party, history] : sides) {
    finding.watchdog_seq = finding.watchdog_seq ? finding.watchdog_seq : history.watchdog_seq;
  }
  const bool is_out_of_step =
      finding.kind == FindingKind::mismatch || finding.cause == Cause::extra_call;
  const auto odd = is_out_of_step && sides.size() == 2
                       ? first_odd_calls_of(sides[0].second, sides[1].second)
                       : std::nullopt;
  if (!odd || odd->front().seq >= seq) {
    return;
  }
  for (std::size_t side = 0; side < sides.size(); ++side) {
    const auto& [party, history] = sides[side];
    const PastCall& call = odd->at(side);
    party->whereabouts.insert(
        party->whereabouts.begin(),
        {.moment = Moment::odd_call,
         .ranks = {layout.ranks[history.rank].global},
         .stack = job.scan.sites.pool.add(layout.process_of(history.rank)).of(call.stack),
         .site = leading_site_of(python_frames_of(history.stacks, call.stack)),
         .seq = call.seq});
  }
}

}  // namespace nccltap::analysis
