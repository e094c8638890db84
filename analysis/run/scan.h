#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/arguments.h"
#include "analysis/options.h"
#include "analysis/run/clock_samples.h"
#include "analysis/run/layout.h"
#include "analysis/run/step_pattern.h"
#include "analysis/tables/call_sites.h"
#include "analysis/tables/operation_table.h"

// The first pass: all that one process's rows tell without another's. Times here are on each
// host's own clock.
namespace nccltap::analysis {

// A row that is remembered.
struct KeptCall {
  std::int64_t id = 0;
  int endpoint = kNobody;
  Kind kind = Kind::coll;
  Op op = Op::other;
  Status status = Status::ok;
  Timing timing = Timing::none;
  Flags flags = 0;
  std::string name;
  std::optional<std::int64_t> seq;
  std::optional<std::int64_t> replay;
  std::optional<std::int64_t> launch;
  std::optional<int> peer;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> called_ns;
  std::optional<std::int64_t> started_ns;
  // As its process numbers them.
  std::optional<std::int64_t> stack;
  // For a split: the endpoint in the communicator that is being split.
  int parent_endpoint = kNobody;

  void assign(int its_endpoint, const Row& row);
  // Only what tells the user which call it is, and no name that `op` gives.
  void identify(int its_endpoint, const Row& row);
};

// The calls of one rank that failed with one result.
struct Failures {
  KeptCall first;
  std::string result;
  std::string text;
  Arguments arguments;
  std::int64_t count = 0;
};

struct RankScan {
  std::int64_t rows = 0;
  std::int64_t ops = 0;
  std::int64_t launches = 0;
  std::int64_t timed = 0;
  std::int64_t captured = 0;
  std::int64_t replayed = 0;
  // Those that have only their whole replay's times, with the job's own kernels in them.
  std::int64_t timed_by_replay = 0;
  // Those that only the plugin saw, and whose ends it did not.
  std::int64_t unwatched_replays = 0;
  // It may have replayed calls that have no rows.
  bool has_unseen_replays = false;
  std::int64_t unfinished = 0;
  std::int64_t setup_calls = 0;
  std::int64_t gpu_total_ns = 0;
  // Launches that ended, and those of them whose times are known.
  std::int64_t ended_launches = 0;
  std::int64_t placed_launches = 0;
  std::int64_t polled_launches = 0;
  // The median of a sample of the placed launches.
  std::int64_t usual_uncertainty_ns = 0;
  std::int64_t longest_launch_ns = 0;
  std::optional<std::int64_t> first_ns;
  std::optional<std::int64_t> last_ns;
  std::optional<std::int64_t> last_gpu_end_ns;
  // Its process lost calls between its first and last rows, or may have lost some after them.
  // The size cap removes only the oldest, which is neither.
  bool has_gaps = false;
  bool may_lack_its_last_calls = false;
  // Rows were taken out of its file afterwards, so any call may lack one.
  bool was_filtered = false;
  // When its last pause ended. Calls in a pause leave gaps too.
  std::optional<std::int64_t> paused_until_ns;
  // Some row has a range or a stack.
  bool has_call_sites = false;

  // Unfinished or aborted, in call order: the oldest, if there are very many.
  std::vector<KeptCall> open_calls;
  // Without its launch, its times, and any flag but a barrier's.
  std::optional<KeptCall> last_call;
  std::vector<Failures> failures;

  std::optional<StepPattern> pattern;
  bool broke_pattern = false;
  // The steps that its rows name, and their calls.
  std::int64_t marked_steps = 0;
  std::int64_t marked_calls = 0;
  std::optional<std::int64_t> least_step;
  std::optional<std::int64_t> greatest_step;

  // Launches of sends and receives, other than all-to-alls.
  std::int64_t transfer_launches = 0;

  [[nodiscard]] bool is_fully_timed() const {
    return placed_launches > 0 && placed_launches * 10 >= ended_launches * 9;
  }
};

// How far one rank has come with a communicator's collectives, or with one peer in one direction.
struct Reach {
  std::optional<std::int64_t> last_seq;
  std::optional<std::int64_t> last_call_ns;
  // Of that last call.
  Op op = Op::other;
  Status status = Status::ok;
  // The numbers between its first call's and its last's that have no row.
  std::int32_t holes = 0;
};

// How far one rank has come with the replays of a captured call.
struct ReplayReach {
  std::int64_t launched = 0;
  std::int64_t finished = 0;
};

// A captured call: its seq, and for a transfer the peer and whether it sends.
using CapturedCall = std::tuple<std::int64_t, int, bool>;

[[nodiscard]] inline CapturedCall captured_call(std::int64_t seq, Op op, std::optional<int> peer) {
  return {seq, peer.value_or(kNobody), op == Op::send};
}

struct PeerScan {
  Reach sent;
  Reach received;
  std::int64_t bytes_sent = 0;
};

struct ExchangeTally {
  std::int64_t calls = 0;
  std::int64_t timed = 0;
  std::int64_t bytes = 0;
  std::int64_t timed_bytes = 0;
  std::int64_t gpu_ns = 0;
  bool uneven = false;
};

struct EndpointScan {
  std::int64_t ops = 0;
  std::int64_t timed = 0;
  std::int64_t launches = 0;
  // Launches of collectives and of all-to-alls.
  std::int64_t sync_points = 0;
  std::int64_t gpu_total_ns = 0;
  std::optional<std::int64_t> last_gpu_end_ns;
  Reach collectives;
  std::map<CapturedCall, ReplayReach> replays;
  // The first collective of the last replay whose end was not watched.
  std::unique_ptr<KeptCall> last_unwatched_replay;
  // By rank in the communicator.
  std::map<int, PeerScan> peers;
  std::int64_t bytes_to_each = 0;
  std::int64_t unrouted_bytes = 0;
  ExchangeTally all_to_alls;

  std::string created_by;
  std::optional<std::int64_t> setup_ns;
  std::optional<std::int64_t> teardown_ns;
  // When it first began to end the communicator, and when it aborted it.
  std::optional<std::int64_t> left_ns;
  std::optional<std::int64_t> aborted_ns;
  std::int64_t splits_begun = 0;
};

struct Scan {
  std::vector<RankScan> ranks;
  std::vector<EndpointScan> endpoints;
  OperationTable operations;
  RunSites sites;
  // Of the endpoints that speak for their hosts, and only until the clocks are fitted.
  std::map<int, ClockSamples> clock_samples;

  [[nodiscard]] std::int64_t rows() const;
  [[nodiscard]] const ClockSamples& clock_samples_of(int endpoint) const;
};

[[nodiscard]] Scan scan_run(const Layout& layout, int workers, const PassProgress& progress);

}  // namespace nccltap::analysis
