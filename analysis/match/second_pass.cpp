#include "analysis/match/second_pass.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "analysis/match/matcher.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/row_times.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// Fewer would not repay starting the threads.
constexpr std::size_t kLeastRoundRows = 16384;
// An operation that one member's file lost never completes. Once this many entries wait, those are
// given up that have waited for so many of each source's rows.
constexpr std::size_t kHeldForEachSource = 384;
constexpr std::size_t kLeastHeld = 400'000;
constexpr int kRowsOfGrace = 192;
constexpr int kMostRoundsOfGrace = 4;

// How far one source has been read.
struct Cursor {
  // Lasts from its first row to its last.
  std::unique_ptr<EntryMaker> maker;
  bool begun = false;
  // Turns its host's times into the run's, closely enough for pacing.
  double shift = 0;
  // Read, and not yet taken. Null after the last.
  const Row* row = nullptr;
  // Of that row, or of the last one that had a time.
  double time = 0;
  // What this round has made of it.
  std::size_t rows = 0;
  std::vector<Entry> entries;

  void advance(RowSource& source) {
    row = source.next();
    if (const std::int64_t called = row == nullptr ? kUnknown : call_time_of(*row);
        called != kUnknown) {
      time = static_cast<double>(called) + shift;
    }
  }
};

// A round first reads each source, and then matches each communicator. Neither needs a lock.
class SecondPass {
 public:
  SecondPass(ScannedJob& job, int batch_rows, PassObserver& observer)
      : job_(job),
        layout_(job.layout),
        observer_(observer),
        round_rows_(std::max(layout_.sources.size() * batch_rows, kLeastRoundRows)),
        rounds_of_grace_(std::clamp(kRowsOfGrace / batch_rows, 2, kMostRoundsOfGrace)),
        cursors_(layout_.sources.size()),
        arrivals_(layout_.groups.size()) {
    for (int source = 0; source < std::ssize(cursors_); ++source) {
      const int rank = layout_.ranks_of(source).front();
      const std::int64_t first = job.scan.ranks[rank].first_ns.value_or(0);
      ClockPiece piece;
      cursors_[source].shift = job.clocks.since_start(layout_.ranks[rank].host, first, piece) -
                               static_cast<double>(first);
    }
  }

  void run(const PassProgress& progress) {
    const auto total = static_cast<double>(job_.scan.rows());
    const auto wanted = static_cast<double>(round_rows_);
    const double duration = std::max(job_.clocks.duration_ns(), 1.0);
    double length = duration * wanted / std::max(total, 1.0);
    double rows_read = 0;
    for (double earliest = 0; earliest != kNever;) {
      run_round(earliest + length);
      earliest = kNever;
      double rows = 0;
      for (const Cursor& cursor : cursors_) {
        earliest = cursor.row != nullptr ? std::min(earliest, cursor.time) : earliest;
        rows += static_cast<double>(cursor.rows);
      }
      length *= std::clamp(wanted / std::max(rows, 1.0), 0.5, 2.0);
      length = std::clamp(length, 1.0, duration);
      rows_read += rows;
      progress.report(rows_read, total);
    }
    give_up_before(round_);
    observer_.round_ended();
  }

 private:
  void run_round(double horizon) {
    for_each_index(cursors_.size(), job_.workers, [&](std::size_t source, int worker) {
      read_batch(static_cast<int>(source), worker, horizon);
    });
    match_batches();
    if (is_crowded()) {
      give_up_before(round_ - rounds_of_grace_);
    }
    std::erase_if(matchers_, [](const auto& open) { return open.second.held() == 0; });
    ++round_;
    observer_.round_ended();
  }

  void read_batch(int source, int worker, double horizon) {
    Cursor& cursor = cursors_[source];
    RowSource& rows = *layout_.sources[source];
    cursor.rows = 0;
    cursor.entries.clear();
    if (!std::exchange(cursor.begun, true)) {
      cursor.maker = std::make_unique<EntryMaker>(job_, source);
      rows.rewind();
      cursor.advance(rows);
    } else if (!cursor.maker) {
      return;
    }
    // The limit paces sources that have no times, and bounds a burst.
    const std::size_t most_rows = 2 * round_rows_ / cursors_.size();
    for (; cursor.row != nullptr && cursor.time <= horizon && cursor.rows < most_rows;
         ++cursor.rows) {
      const RowContext context = cursor.maker->add(*cursor.row, cursor.entries);
      observer_.row_read(worker, source, *cursor.row, context);
      cursor.advance(rows);
    }
    if (cursor.row == nullptr) {
      cursor.maker->finish(cursor.entries);
    }
    observer_.entries_made(source, cursor.entries);
    observer_.batch_read(source, cursor.maker->settled_rows());
    if (cursor.row == nullptr) {
      cursor.maker.reset();
    }
  }

  void match_batches() {
    std::vector<int> groups;
    for (const Cursor& cursor : cursors_) {
      for (const Entry& entry : cursor.entries) {
        const int group = layout_.endpoints[entry.endpoint].group;
        if (arrivals_[group].empty()) {
          groups.push_back(group);
          matchers_.try_emplace(group, layout_, group);
        }
        arrivals_[group].push_back(&entry);
      }
    }
    for_each_index(groups.size(), job_.workers, [&](std::size_t index, int worker) {
      const int group = groups[index];
      matchers_.at(group).add(std::exchange(arrivals_[group], {}), round_, consumer_on(worker));
    });
  }

  [[nodiscard]] bool is_crowded() const {
    std::size_t held = 0;
    for (const auto& [group, matcher] : matchers_) {
      held += matcher.held();
    }
    return held > std::max(kHeldForEachSource * cursors_.size(), kLeastHeld);
  }

  void give_up_before(int round) {
    for (auto& [group, matcher] : matchers_) {
      matcher.give_up_before(round, consumer_on(0));
    }
  }

  [[nodiscard]] Matcher::Consumer consumer_on(int worker) const {
    return [this, worker](const Match& match) { observer_.matched(worker, match); };
  }

  ScannedJob& job_;
  const Layout& layout_;
  PassObserver& observer_;
  std::size_t round_rows_;
  int rounds_of_grace_;
  std::vector<Cursor> cursors_;
  // By group: this round's entries, in the order of their sources.
  std::vector<std::vector<const Entry*>> arrivals_;
  // Of the groups that have incomplete operations.
  std::map<int, Matcher> matchers_;
  int round_ = 0;
};

}  // namespace

void run_second_pass(ScannedJob& job, const Options& options, int batch_rows,
                     PassObserver& observer) {
  SecondPass(job, batch_rows, observer).run(PassProgress(options, ScannedJob::kFirstPass, 1));
}

}  // namespace nccltap::analysis
