#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/run/exchange.h"
#include "analysis/run/gaps.h"
#include "analysis/run/row_times.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// What the second pass knows of a row before it is matched.
struct RowContext {
  RowOwner owner;
  Kind kind = Kind::coll;
  // It has a communicator, which may have other members.
  bool has_peers = false;
  bool is_warm_up = false;
  std::optional<std::int64_t> step;
  // How many gaps its source has had so far.
  int gaps = 0;
  // For the first row of a launch: its times, and whether it ends a whole step.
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
  struct RankState {
    int rank = 0;
    int host = 0;
    const RankScan* scanned = nullptr;
    LaunchEdges edges;
    StepCounter steps;
    std::int64_t launches = 0;
    // No later one is taken for warm-up.
    std::int64_t early_launches = 0;
    // The endpoints on which the latest launch has a sync point.
    std::vector<int> synced;
    // For each endpoint whose launches may still be running, when they end.
    std::vector<std::pair<int, double>> busy;

    // Calls may be well ahead of their starts.
    ClockPiece at_calls;
    ClockPiece at_starts;

    // What the rows of the current launch have in common.
    Entry launch;
    RecentTallies tallies;
  };

  void begin_launch(const Row& row, RowContext& context, RankState& state) const;
  void time_launch(Entry& launch, const Row& row, RankState& state) const;
  static void queue_on_communicator(Entry& launch, RankState& state);
  static void place_in_step(const Row& row, RowContext& context, RankState& state);
  void add_entry(const Row& row, RowOwner owner, RankState& state, std::vector<Entry>& entries);
  [[nodiscard]] OperationTally* tally_of(const Row& row, int group, RankState& state) const;
  [[nodiscard]] RankState& state_of(int rank);
  static void make_sync_point(Entry& entry, RankState& state);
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
