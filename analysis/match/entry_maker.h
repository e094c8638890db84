#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/delay/own_clock.h"
#include "analysis/match/entry.h"
#include "analysis/run/exchange.h"
#include "analysis/run/gaps.h"
#include "analysis/run/row_times.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// How many launches a step has on the endpoint, or 1 if that is unknown or too many to keep apart.
[[nodiscard]] int slots_of(const ScannedJob& job, int endpoint);

// What the second pass knows of a row before it is matched.
struct RowContext {
  RowOwner owner;
  Kind kind = Kind::coll;
  // Its communicator has no other member.
  bool is_alone = false;
  std::optional<std::int64_t> step;
  // How many gaps its source has had so far.
  int gaps = 0;
  // For the first row of a launch: its times, its slot, and whether it ends a whole step.
  const Entry* launch = nullptr;
  bool completes_step = false;
};

// Turns one process's rows into entries.
class EntryMaker {
 public:
  EntryMaker(ScannedJob& job, int source);

  // Appends the entries that are complete with this row.
  [[nodiscard]] RowContext add(const Row& row, std::vector<Entry>& entries);
  void finish(std::vector<Entry>& entries);

  // No entry that is yet to come covers a row before this one.
  [[nodiscard]] std::int64_t settled_rows() const;

 private:
  // The rank's running totals at an endpoint's latest sync point.
  struct EndpointState {
    int endpoint = 0;
    int slots = 1;
    int next_slot = 0;
    bool follows_gap = false;
    std::int64_t launch = -1;
    std::int64_t breaks = -1;
    std::int64_t step = -1;
    double own = 0;
    double doubt = 0;
    double in_calls = 0;
  };

  struct RankState {
    int rank = 0;
    int host = 0;
    const RankScan* scanned = nullptr;
    LaunchEdges edges;
    StepCounter steps;
    std::vector<EndpointState> endpoints;
    std::int64_t launches = 0;
    // No later one is taken for warm-up.
    std::int64_t early_launches = 0;
    // Of the latest launch, or -1.
    std::int64_t step = -1;
    // The endpoint of the previous launch and of this one, if no member can leave it early.
    int met_before = kNobody;
    int met = kNobody;

    // Calls may be well ahead of their starts.
    ClockPiece at_calls;
    ClockPiece at_starts;
    double own = 0;
    double doubt = 0;
    double in_calls = 0;
    // Counts the stretches over which the own clock means nothing.
    std::int64_t breaks = 0;
    OwnClock clock;

    // What the rows of the current launch have in common.
    Entry launch;
    RecentTallies tallies;
  };

  void note_gap();
  void begin_launch(const Row& row, RowContext& context, RankState& state) const;
  void time_launch(Entry& launch, const Row& row, bool is_alone, RankState& state) const;
  void place_on_gpu(Entry& launch, const GpuSpan& span, RankState& state) const;
  static void place_in_step(Entry& launch, Signature signature, RowContext& context,
                            RankState& state);
  void add_entry(const Row& row, RowOwner owner, RankState& state, std::vector<Entry>& entries);
  [[nodiscard]] OperationTally* tally_of(const Row& row, int group, RankState& state) const;
  [[nodiscard]] RankState& state_of(int rank);
  static EndpointState& state_of(int endpoint, RankState& state);
  static void make_sync_point(Entry& entry, EndpointState& endpoint, RankState& state);
  void end_exchange(std::vector<Entry>& entries);

  ScannedJob& job_;
  int source_;
  GapFinder gap_finder_;
  std::vector<RankState> states_;
  std::int64_t rows_ = 0;
  int gaps_ = 0;
  // An exchange has one communicator, and so one rank.
  Exchange exchange_;
  Entry exchange_entry_;
};

}  // namespace nccltap::analysis
