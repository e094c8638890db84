#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/note.h"
#include "analysis/step_costs.h"
#include "analysis/step_view.h"
#include "model/program_facts.h"
#include "model/vocabulary.h"

// What the analysis of one run gives. It owns all of its data, and its size follows the ranks and
// communicators, not the operations. Times of day are Unix nanoseconds on the aligned clock.
// Unknown is an empty optional, never 0.
namespace nccltap::analysis {

struct Coverage {
  int ranks_found = 0;
  int ranks_expected = 0;
  std::vector<int> missing_ranks;
  int processes = 0;
  int hosts = 0;
  // Rows of kind coll, p2p and rma over all ranks. The counts down to `with_wait` are parts of it.
  std::int64_t ops = 0;
  std::int64_t timed = 0;
  std::int64_t captured = 0;
  std::int64_t replayed = 0;
  std::int64_t unfinished = 0;
  // Those whose time could be split into wait and transfer.
  std::int64_t with_wait = 0;
  // Rows of kind setup, and failed rows of any kind.
  std::int64_t setup_calls = 0;
  std::int64_t errors = 0;
  // Calls that have no row.
  std::int64_t dropped = 0;
  // The ranks whose recording was paused, and the longest that one's was in all.
  std::vector<int> paused_ranks;
  std::int64_t paused_ns = 0;
  // From the first operation's start to the last one's end.
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> duration_ns;
  Vendor vendor = Vendor::nvidia;
  // The modes in force, joined by `+`; empty if unknown.
  std::string timing;
  // The sparsest sampling, as the N of one in N.
  int sample = 1;
  // A rank late by less than this could not have been told from the others.
  std::optional<std::int64_t> least_lateness_ns;
  // The ranks whose GPU's health was read, and the hosts whose ports' was.
  int ranks_with_gpu_health = 0;
  int hosts_with_port_health = 0;
};

struct RankSummary {
  int rank = 0;
  // Empty where unknown.
  std::string host;
  std::string gpu;
  std::string gpu_uuid;
  std::string gpu_bus_id;
  std::optional<std::int64_t> pid;
  std::optional<int> device;
  bool exited = false;
  std::int64_t ops = 0;
  std::int64_t gpu_total_ns = 0;
  // How long it waited for later ranks, and in how many collectives it was the last.
  std::optional<std::int64_t> wait_ns;
  std::int64_t times_last = 0;
  // The exposed waiting of other ranks, summed over them, in the steps in which its own time
  // exceeded its peers' the most. Empty where no step could be replayed.
  std::optional<std::int64_t> caused_wait_ns;
};

// Of gpu_share_ns over the timed calls. Quantiles may be 1% off.
struct TimeStats {
  std::int64_t min_ns = 0;
  std::int64_t mean_ns = 0;
  std::int64_t p50_ns = 0;
  std::int64_t p99_ns = 0;
  std::int64_t max_ns = 0;
};

// The calls after the start-up, in which ranks wait long for each other.
struct SteadyCalls {
  std::int64_t calls = 0;
  std::optional<std::int64_t> mean_ns;
  // The parts of that time in which a calling rank is in them, and its compute stands still for
  // them.
  std::optional<double> share;
  std::optional<double> exposed_share;
};

// One communicator, operation and size, over all ranks.
struct OperationStats {
  std::optional<CommId> comm;
  std::optional<int> comm_size;
  Kind kind = Kind::coll;
  std::string op;
  // Of one call. Where an operation has very many sizes they are put together by powers of two,
  // and these are the least and the greatest of the bucket; otherwise they are equal.
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> max_bytes;
  std::int64_t calls = 0;
  std::int64_t timed = 0;
  std::int64_t total_bytes = 0;
  // Over the timed calls.
  std::int64_t gpu_total_ns = 0;
  std::optional<TimeStats> time;
  std::optional<std::int64_t> host_mean_ns;
  // The part of the run, from 0 to 1, that a rank which calls it spends in it. Under sampling it is
  // scaled up to all calls.
  std::optional<double> share_of_run;
  // Over the whole time, waiting included.
  std::optional<double> algbw_gbs;
  std::optional<double> busbw_gbs;
  // The calls whose time could be split, their means, and busbw over the transfer alone.
  std::int64_t with_wait = 0;
  std::optional<std::int64_t> wait_mean_ns;
  std::optional<std::int64_t> transfer_mean_ns;
  std::optional<double> transfer_busbw_gbs;
  SteadyCalls steady;

  [[nodiscard]] bool is_start_up() const { return steady.calls == 0; }
};

struct CommunicatorSummary {
  CommId id = 0;
  std::string name;
  CommLabel label;
  std::optional<int> size;
  // The global ranks that were found, in the communicator's order.
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  // The call that made it, such as CommSplit; empty if unseen.
  std::string created_by;
  // The longest that any member spent in creating it, and in ending it.
  std::optional<std::int64_t> setup_ns;
  std::optional<std::int64_t> teardown_ns;
  std::int64_t ops = 0;
  // Summed over its ranks.
  std::int64_t gpu_total_ns = 0;
  std::optional<std::int64_t> wait_total_ns;
  std::optional<std::int64_t> transfer_total_ns;
  std::optional<CommunicatorBudget> budget;
};

// Launches in which a rank sent to and received from the other ranks of a communicator. Their
// calls are also in the operations, as Send and Recv.
struct AllToAllStats {
  CommId comm = 0;
  std::optional<int> comm_size;
  // Over all ranks, like an operation's calls.
  std::int64_t calls = 0;
  std::int64_t timed = 0;
  // Bytes really sent: in all, and by one rank in one launch.
  std::int64_t total_bytes = 0;
  std::int64_t mean_bytes = 0;
  // Some launch sent its peers different amounts.
  bool uneven = false;
  std::int64_t gpu_total_ns = 0;
  std::optional<std::int64_t> mean_ns;
  std::optional<double> algbw_gbs;
  std::optional<double> busbw_gbs;
  // From the last rank's arrival, where the timing resolves it.
  std::optional<std::int64_t> transfer_mean_ns;
  std::optional<double> transfer_busbw_gbs;
};

// Bytes whose route the call itself fixes: Send, PutSignal, AlltoAll, Gather and Scatter.
struct ByteMatrix {
  // At most 256. Cell i covers the ranks from i * ranks_per_cell on.
  int side = 0;
  int ranks_per_cell = 1;
  // bytes[source * side + destination]. Empty if there are none.
  std::vector<std::int64_t> bytes;
  // Of the other collectives, whose route NCCL chooses, and of calls to unknown ranks.
  std::int64_t unrouted_bytes = 0;
};

// One step, or in a long run the mean of several in a row.
struct Step {
  std::int64_t first = 0;
  std::int64_t steps = 1;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  // The union of a rank's operations over the step's length, averaged over ranks.
  std::optional<double> communicating_share;
};

struct Steps {
  // The rows said which step they belong to; otherwise the calls' pattern did.
  bool marked = false;
  std::int64_t count = 0;
  // On the lowest rank that has steps.
  std::int64_t calls_per_step = 0;
  std::int64_t mean_ns = 0;
  std::int64_t p50_ns = 0;
  std::int64_t max_ns = 0;
  std::optional<double> communicating_share;
  // At most 512.
  std::vector<Step> series;
};

struct ClockAlignment {
  std::string host;
  int ranks = 0;
  // The host whose clock it is aligned with: its own name for a reference, and for a host that
  // shares no suitable operation with another.
  std::string reference;
  // What to add to the host's times at Coverage::start_ns, and how fast that grows. All three are
  // empty if it could not be aligned.
  std::optional<std::int64_t> offset_ns;
  std::optional<double> drift_ppm;
  std::optional<std::int64_t> error_ns;
  // The operations that the fit rests on.
  int samples = 0;
};

// How long after the other members' median each rank reached its collectives.
struct LatenessGrid {
  // At most 256 and 128. Row i covers the ranks from i * ranks_per_row on.
  int rows = 0;
  int columns = 0;
  int ranks_per_row = 1;
  std::int64_t start_ns = 0;
  std::int64_t column_ns = 0;
  // cells[row * columns + column]: the mean lateness of the row's latest rank, 0 if early, and
  // empty where nothing was measured. No cells at all if nothing was.
  std::vector<std::optional<std::int64_t>> cells;
};

// A version or an NCCL_* variable, with the ranks that had one of its values.
struct Setting {
  std::string name;
  // Empty where it was not set.
  std::string value;
  std::vector<int> ranks;
};

// The ranges with one path, over all processes.
struct RangeStats {
  std::string path;
  Category category = Category::none;
  // Of those that were closed, by their time on the host.
  int processes = 0;
  std::int64_t calls = 0;
  std::int64_t total_ns = 0;
  std::optional<std::int64_t> mean_ns;
  std::optional<std::int64_t> min_ns;
  std::optional<std::int64_t> max_ns;
  // The part of its recorded time that a process which has the range spends in it.
  std::optional<double> share_of_run;
  // The operations that were called from inside, inner ranges included.
  std::int64_t ops = 0;
  std::int64_t gpu_total_ns = 0;
};

// The GPU that had the most memory in use.
struct MemoryPeak {
  // "used", "reserved" or "allocated", as in MemoryUse.
  std::string measure;
  std::int64_t bytes = 0;
  int rank = 0;
  std::string host;
  std::optional<int> device;
  // The lowest peak of any GPU.
  std::int64_t least_bytes = 0;
};

// The calls of one operation from one place in the program, over all ranks.
struct CallSite {
  std::string range;
  // A key of Result::stacks.
  std::optional<std::int64_t> stack;
  std::string op;
  std::int64_t calls = 0;
  std::int64_t gpu_total_ns = 0;
};

// How the job ended, and what of it the record cannot show. Ranks are global.
struct Conclusion {
  enum class End : std::uint8_t { by_itself, told_to_stop, still_running, perhaps_running };

  End end = End::by_itself;
  std::map<int, std::vector<int>> failed_by_status;
  std::vector<int> killed;
  // The longest wait that was open at the end, and the ranks absent from it.
  std::optional<OpenWait> last_wait;
  std::vector<int> awaited;

  // Set if the job spent most of its time replaying CUDA graphs that were not recorded: the time
  // seen, and the whole. Its rows are then of the warm-up, and say nothing of its pace.
  std::optional<std::pair<double, double>> seen_and_whole_ns;
  bool hides_replays = false;
  bool saw_a_launch_end = false;
  // Dumps that do not say when they were taken, and whose waits are counted up to the time-out.
  bool assumes_timeout = false;
  // The ranks whose records are so.
  std::vector<int> stale;
  std::vector<int> cut;
  std::vector<int> filtered;
  std::vector<int> without_meta_rows;
  std::vector<int> ending_in_pause;

  // How many ranks could be measured against peers, and the least cost for which one is named.
  std::size_t comparable_ranks = 0;
  double least_cost_share = 0;
  // Some were compared in too few steps to say whether they are slow.
  bool has_unproven_ranks = false;
};

// Ranks that stand alike in a hang.
struct WaitingRanks {
  std::vector<int> ranks;
  // What they wait in. Empty for ranks that wait for nobody, whose `role` says how they are absent.
  std::optional<CallMention> call;
  // Of that call.
  std::optional<Site> site;
  Role role = Role::entered;
  bool is_at_fault = false;
  double waited_ns = 0;
  // How many they wait in, of which `call` is one.
  int operations = 0;
  // How many waits lie between them and where the waiting ends.
  int depth = 0;
  // Those that they wait for, as indices into Result::wait_chain.
  std::vector<int> awaited;
};

struct Result {
  Conclusion conclusion;
  // The most urgent first. None for a healthy run.
  std::vector<Finding> findings;
  // Empty where no step could be replayed, which a note explains.
  std::optional<Budget> budget;
  // The largest first.
  std::vector<Loss> losses;
  // A typical step, and then that of each finding whose step was kept.
  std::vector<StepView> step_views;
  // If there is a hang. By depth.
  std::vector<WaitingRanks> wait_chain;
  // All that the GPUs and ports showed in the whole run, the gravest first.
  std::vector<HealthEvidence> health;
  std::vector<Note> notes;
  Coverage coverage;
  std::vector<RankSummary> ranks;
  // By GPU time, then calls, greatest first.
  std::vector<OperationStats> operations;
  // The largest first.
  std::vector<CommunicatorSummary> communicators;
  std::vector<AllToAllStats> all_to_alls;
  ByteMatrix matrix;
  std::optional<Steps> steps;
  std::vector<ClockAlignment> clocks;
  LatenessGrid lateness;
  // By name. A name comes more than once where ranks differ.
  std::vector<Setting> settings;
  // At most 5,000, the longest first.
  std::vector<RangeStats> ranges;
  std::vector<MemoryPeak> memory;
  // In no order. None if no call has a range or a stack.
  std::vector<CallSite> call_sites;
  // Numbered for the whole run.
  Stacks stacks;
};

}  // namespace nccltap::analysis
