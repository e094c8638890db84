#include "analysis/annotate.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/match/fused_launches.h"
#include "analysis/match/second_pass.h"
#include "analysis/match/split.h"
#include "analysis/run/scanned_job.h"
#include "analysis/tables/step_meter.h"
#include "model/row_copy.h"

namespace nccltap::analysis {
namespace {

// Whole rows wait here, so batches are small.
constexpr int kAnnotatedBatchRows = 16;
// Beyond this many waiting rows, a source's oldest go out without their wait and transfer: the
// operation that holds them up has lost a member.
constexpr std::size_t kMostRowsHeld = 600'000;
constexpr std::size_t kLeastRowsHeld = 256;

struct HeldRow {
  explicit HeldRow(const Row& row) : copy(row) {}

  RowCopy copy;
  Annotation annotation;
  bool awaits_match = false;
};

struct Backlog {
  std::deque<HeldRow> rows;
  // The number of the first of them.
  std::int64_t first = 0;
};

// What matching found for some rows.
struct MatchedRows {
  int source = 0;
  int rows = 0;
  std::int64_t first_row = 0;
  std::optional<std::int64_t> wait_ns;
  std::optional<std::int64_t> transfer_ns;
  std::optional<int> last_rank;
  std::optional<RowPlace> awaited;
};

bool is_split_by_its_match(const Entry& entry) {
  return entry.traits.timed && !FusedLaunches::holds(entry);
}

class Annotator final : public PassObserver {
 public:
  Annotator(const ScannedJob& job, const RowVisitor& visit)
      : job_(job),
        visit_(visit),
        steps_(job),
        fused_(job),
        backlogs_(job.layout.sources.size()),
        outcomes_(job.workers),
        most_held_(
            std::max(kMostRowsHeld / std::max<std::size_t>(backlogs_.size(), 1), kLeastRowsHeld)) {}

  void row_read(int /*worker*/, int source, const Row& row, const RowContext& context) override {
    fused_.row_read(source, row, context);
    Backlog& backlog = backlogs_[source];
    const RowPlace place{.rank = job_.layout.ranks[context.owner.rank].global,
                         .row = backlog.first + std::ssize(backlog.rows)};
    HeldRow& held = backlog.rows.emplace_back(row);
    held.annotation.place = place;
    held.annotation.step = steps_.counts(context.owner.rank) ? context.step : row.step;
    if (context.owner.endpoint != kNobody) {
      held.annotation.comm = job_.layout.group_of(context.owner.endpoint).id;
    }
    const int host = job_.layout.ranks[context.owner.rank].host;
    const std::optional<std::int64_t> time =
        plausible(row.gpu_start_ns ? row.gpu_start_ns : row.host_start_ns);
    if (time && job_.clocks.is_aligned(host)) {
      held.annotation.clock_offset_ns = job_.clocks.offset(host, *time);
    }
  }

  void entries_made(int source, std::span<const Entry> entries) override {
    fused_.entries_made(source, entries);
    for (const Entry& entry : entries) {
      if (is_split_by_its_match(entry)) {
        for_rows(source, entry.first_row, entry.rows,
                 [](HeldRow& held) { held.awaits_match = true; });
      }
    }
  }

  void batch_read(int source, std::int64_t settled_rows) override {
    fused_.batch_read(source, settled_rows);
  }

  void matched(int worker, const Match& match) override {
    correct_late_returns(job_, match);
    const std::optional<Split> split = Split::of(job_, match);
    fused_.matched(match, split);
    for (const Entry& member : match.members) {
      if (is_split_by_its_match(member)) {
        outcomes_[worker].push_back(split ? outcome_of(member, split->division_of(member),
                                                       split->certain_last_endpoint(),
                                                       split->awaited_by(member))
                                          : rows_of(member));
      }
    }
  }

  void round_ended() override {
    fused_.round_ended([this](const FusedLaunches::Part& part) {
      outcomes_.front().push_back(
          outcome_of(part.entry, part.division, part.last_endpoint, part.awaited));
    });
    for (std::vector<MatchedRows>& outcomes : outcomes_) {
      for (const MatchedRows& outcome : outcomes) {
        for_rows(outcome.source, outcome.first_row, outcome.rows, [&](HeldRow& held) {
          held.awaits_match = false;
          held.annotation.wait_ns = outcome.wait_ns;
          held.annotation.transfer_ns = outcome.transfer_ns;
          held.annotation.last_rank = outcome.last_rank;
          held.annotation.awaited = outcome.awaited;
        });
      }
      outcomes.clear();
    }
    release(most_held_);
  }

  // Gives out the rows that are ready, and as many more as leaves `most_held` to each source.
  void release(std::size_t most_held) {
    for (std::size_t source = 0; source < backlogs_.size(); ++source) {
      Backlog& backlog = backlogs_[source];
      const std::int64_t settled = fused_.settled_rows(static_cast<int>(source));
      while (!backlog.rows.empty()) {
        const HeldRow& held = backlog.rows.front();
        const bool ready = !held.awaits_match && backlog.first < settled;
        if (!ready && backlog.rows.size() <= most_held) {
          break;
        }
        visit_(job_.layout.sources[source]->process(), held.copy.row(), held.annotation);
        backlog.rows.pop_front();
        ++backlog.first;
      }
    }
  }

 private:
  [[nodiscard]] MatchedRows rows_of(const Entry& entry) const {
    return {.source = job_.layout.ranks[job_.layout.endpoints[entry.endpoint].rank].source,
            .rows = entry.rows,
            .first_row = entry.first_row};
  }

  [[nodiscard]] MatchedRows outcome_of(const Entry& entry, const Division& division,
                                       std::optional<int> last_endpoint,
                                       std::optional<Latecomer> awaited) const {
    MatchedRows outcome = rows_of(entry);
    outcome.wait_ns = rounded(division.wait);
    if (entry.traits.has_duration && is_resolved(division.transfer, division.error)) {
      outcome.transfer_ns = rounded(division.transfer);
    }
    if (last_endpoint) {
      outcome.last_rank = job_.layout.global_of_endpoint(*last_endpoint);
    }
    if (awaited && is_resolved(division.wait, division.error)) {
      outcome.awaited = {.rank = job_.layout.global_of_endpoint(awaited->endpoint),
                         .row = awaited->first_row};
    }
    return outcome;
  }

  template <typename Action>
  void for_rows(int source, std::int64_t first, int count, const Action& action) {
    Backlog& backlog = backlogs_[source];
    for (std::int64_t row = std::max(first, backlog.first); row < first + count; ++row) {
      action(backlog.rows[row - backlog.first]);
    }
  }

  const ScannedJob& job_;
  const RowVisitor& visit_;
  StepMeter steps_;
  FusedLaunches fused_;
  std::vector<Backlog> backlogs_;
  // By worker.
  std::vector<std::vector<MatchedRows>> outcomes_;
  std::size_t most_held_;
};

}  // namespace

void annotate(const Run& run, const Options& options, const RowVisitor& visit) {
  ScannedJob job(run, options);
  Annotator annotator(job, visit);
  run_second_pass(job, options, kAnnotatedBatchRows, annotator);
  annotator.release(0);
}

}  // namespace nccltap::analysis
