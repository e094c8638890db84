#include "analysis/second_pass.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <limits>
#include <vector>

#include "analysis/matcher.h"
#include "analysis/parallel.h"
#include "analysis/row_times.h"

namespace nccltap::analysis {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// Fewer would not repay starting the threads.
constexpr std::size_t kLeastRoundRows = 16384;
// An operation that one member's file lost never completes. Such are given up once this many
// rounds' worth of entries wait.
constexpr std::size_t kRoundsHeld = 8;
constexpr std::size_t kLeastHeld = 400'000;
constexpr std::int64_t kRoundsOfGrace = 4;

struct Cursor {
  EntryMaker maker;
  // Turns its host's times into the run's, closely enough for pacing.
  double shift = 0;
  // Read, and not yet taken. Null after the last.
  const Row* row = nullptr;
  // Of that row, or of the last one that had a time.
  double time = 0;
  std::int64_t rows = 0;
  bool begun = false;
};

class SecondPass {
 public:
  SecondPass(Study& study, int batch_rows, PassObserver& observer)
      : study_(study),
        observer_(observer),
        round_rows_(std::max(study.layout.sources.size() * batch_rows, kLeastRoundRows)) {
    cursors_.reserve(study.layout.sources.size());
    for (int source = 0; source < std::ssize(study.layout.sources); ++source) {
      const int rank = study.layout.ranks_of(source).front();
      const std::int64_t first = study.scan.ranks[rank].first_ns.value_or(0);
      const double shift = study.clocks.since_start(study.layout.ranks[rank].host, first) -
                           static_cast<double>(first);
      cursors_.push_back({.maker = EntryMaker(study, source), .shift = shift});
    }
    for (int shard = 0; shard < shard_count(study); ++shard) {
      matchers_.emplace_back(
          study.layout, [&observer, shard](const Match& match) { observer.matched(shard, match); });
    }
    for (Outboxes& outboxes : outboxes_) {
      outboxes.assign(study.workers, std::vector<std::vector<Entry>>(matchers_.size()));
    }
  }

  void run(const Progress& progress) {
    const auto total = static_cast<double>(study_.scan.rows());
    const auto wanted = static_cast<double>(round_rows_);
    double stretch = std::max(study_.clocks.duration_ns() * wanted / std::max(total, 1.0), 1.0);
    double earliest = 0;
    double rows_read = 0;
    while (earliest != kNever) {
      run_round(earliest + stretch, false);
      earliest = kNever;
      double rows = 0;
      for (const Cursor& cursor : cursors_) {
        earliest = cursor.row != nullptr ? std::min(earliest, cursor.time) : earliest;
        rows += static_cast<double>(cursor.rows);
      }
      stretch *= std::clamp(wanted / std::max(rows - rows_read, 1.0), 0.5, 2.0);
      stretch = std::clamp(stretch, 1.0, std::max(study_.clocks.duration_ns(), 1.0));
      rows_read = rows;
      progress.report(rows_read, total);
    }
    run_round(kNever, true);
  }

 private:
  // By worker, then by shard.
  using Outboxes = std::vector<std::vector<std::vector<Entry>>>;

  // Matches the previous round's entries while it reads this round's.
  void run_round(double horizon, bool is_last) {
    std::size_t held = 0;
    for (const Matcher& matcher : matchers_) {
      held += matcher.held();
    }
    const bool crowded = held > std::max(kRoundsHeld * round_rows_, kLeastHeld);
    for_each_index(
        matchers_.size() + cursors_.size(), study_.workers, [&](std::size_t task, int worker) {
          if (task >= matchers_.size()) {
            read_batch(static_cast<int>(task - matchers_.size()), worker, horizon);
            return;
          }
          match_shard(task);
          if (is_last || crowded) {
            matchers_[task].give_up_before(is_last ? round_ + 1 : round_ - kRoundsOfGrace);
          }
        });
    ++round_;
    observer_.round_ended();
  }

  void match_shard(std::size_t shard) {
    for (std::vector<std::vector<Entry>>& of_worker : outboxes_[(round_ + 1) % 2]) {
      for (const Entry& entry : of_worker[shard]) {
        matchers_[shard].add(entry, round_);
      }
      of_worker[shard].clear();
    }
  }

  void read_batch(int source, int worker, double horizon) {
    Cursor& cursor = cursors_[source];
    if (!cursor.begun) {
      cursor.begun = true;
      study_.layout.sources[source]->rewind();
      fetch(source);
    }
    // The limit paces sources that have no times, and bounds a burst.
    const std::size_t limit = 2 * round_rows_ / cursors_.size();
    std::vector<Entry> entries;
    for (std::size_t taken = 0; cursor.row != nullptr && cursor.time <= horizon && taken < limit;
         ++taken) {
      observer_.row_read(source, worker, *cursor.row, cursor.maker.add(*cursor.row, entries));
      ++cursor.rows;
      fetch(source);
      if (cursor.row == nullptr) {
        cursor.maker.finish(entries);
      }
      post(source, worker, entries);
    }
    observer_.batch_read(source, cursor.maker.settled_rows());
  }

  void fetch(int source) {
    Cursor& cursor = cursors_[source];
    cursor.row = study_.layout.sources[source]->next();
    if (cursor.row == nullptr) {
      return;
    }
    if (const std::int64_t called = call_time_of(*cursor.row); called != kUnknown) {
      cursor.time = static_cast<double>(called) + cursor.shift;
    }
  }

  void post(int source, int worker, std::vector<Entry>& entries) {
    observer_.entries_made(source, entries);
    std::vector<std::vector<Entry>>& by_shard = outboxes_[round_ % 2][worker];
    for (const Entry& entry : entries) {
      const auto group = static_cast<std::uint32_t>(study_.layout.seats[entry.seat].group);
      by_shard[group % static_cast<std::uint32_t>(by_shard.size())].push_back(entry);
    }
    entries.clear();
  }

  Study& study_;
  PassObserver& observer_;
  std::size_t round_rows_;
  std::vector<Cursor> cursors_;
  std::deque<Matcher> matchers_;
  std::array<Outboxes, 2> outboxes_;
  std::int64_t round_ = 0;
};

}  // namespace

int shard_count(const Study& study) {
  // Many small shards balance the threads, and each one's operations stay in the cache. The count
  // is prime because communicators of one kind are numbered with a stride.
  constexpr int kMostShards = 127;
  return std::clamp(static_cast<int>(study.layout.groups.size()), 1, kMostShards);
}

void run_second_pass(Study& study, const Options& options, int batch_rows, PassObserver& observer) {
  SecondPass(study, batch_rows, observer).run(Progress(options, Study::kFirstPass, 1));
}

}  // namespace nccltap::analysis
