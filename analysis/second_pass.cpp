#include "analysis/second_pass.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "analysis/matcher.h"
#include "analysis/neighbourhoods.h"
#include "analysis/parallel.h"
#include "analysis/row_times.h"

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
// Neighbours take turns of about this many rows, so that all they hold fits in a core's cache.
constexpr std::size_t kMostNeighbours = 32;
constexpr std::size_t kRowsOfTurn = 96;
// A round begins by fetching all that is known of each source. So where few entries wait for its
// end, a run of up to this many rounds is read in one.
constexpr double kMostRoundsInOne = 16;
constexpr std::size_t kLeastTasksOfWorker = 4;
// For all threads. There must be a limit, as one may keep completing what another begins.
constexpr std::size_t kMostSpareEntries = 256 * 1024;

struct Cursor {
  // These last from its first row to its last, and are made by the thread that first needs them.
  std::unique_ptr<EntryMaker> maker;
  std::unique_ptr<RowSource> transcript;
  // Turns its host's times into the run's, closely enough for pacing.
  double shift = 0;
  RowSource* rows_in_full = nullptr;
  // May be null.
  RepeatSource* rows_in_short = nullptr;
  // Read, and not yet taken: one or the other, until the last.
  const Row* row = nullptr;
  std::span<const Repeat> repeats;
  // Of the next row, or of the last one that had a time.
  double time = 0;
  std::int64_t rows = 0;
  std::int64_t rows_before_round = 0;
  bool begun = false;

  [[nodiscard]] bool has_more() const { return row != nullptr || !repeats.empty(); }

  [[nodiscard]] double time_of(const Repeat& repeat) const {
    return static_cast<double>(repeat.host_start_ns) + shift;
  }

  // The first must be due.
  [[nodiscard]] std::span<const Repeat> repeats_due(double horizon, std::int64_t most_rows) const {
    std::size_t count = std::min<std::size_t>(repeats.size(), most_rows - rows);
    while (count > 1 && time_of(repeats[count - 1]) > horizon) {
      --count;
    }
    return repeats.first(count);
  }

  void fetch() {
    if (repeats.empty() && rows_in_short != nullptr) {
      repeats = rows_in_short->next_repeats();
    }
    if (!repeats.empty()) {
      row = nullptr;
      time = time_of(repeats.front());
      return;
    }
    row = rows_in_full->next();
    if (const std::int64_t called = row == nullptr ? kUnknown : call_time_of(*row);
        called != kUnknown) {
      time = static_cast<double>(called) + shift;
    }
  }
};

struct Shard {
  Shard(const Layout& layout, Matcher::Consumer consumer) : matcher(layout, std::move(consumer)) {}

  std::mutex mutex;
  Matcher matcher;
};

// Where a seat's entries are matched.
struct Route {
  std::uint8_t shard = 0;
  // Some of the other members are in another neighbourhood.
  bool is_distant = false;
};

// What one thread reuses from batch to batch. Aligned, so that no two share a cache line.
struct alignas(64) Desk {
  std::vector<Entry> entries;
  std::vector<RowContext> contexts;
  // Those wait until a circle has had all its turns, and then are matched together.
  std::vector<Entry> distant;
  std::vector<std::vector<const Entry*>> by_shard;
  std::vector<int> shards_in_use;
  SpareMembers spare;
  // Lent to one neighbourhood after another, and so still in the cache.
  Matcher::Table table;

  void sort_in(const Entry& entry, int shard) {
    if (by_shard[shard].empty()) {
      shards_in_use.push_back(shard);
    }
    by_shard[shard].push_back(&entry);
  }
};

std::size_t most_neighbours(const Study& study) {
  const std::size_t tasks = study.workers * kLeastTasksOfWorker;
  return std::clamp<std::size_t>(study.layout.sources.size() / tasks, 1, kMostNeighbours);
}

class SecondPass {
 public:
  SecondPass(Study& study, int batch_rows, PassObserver& observer)
      : study_(study),
        observer_(observer),
        neighbourhoods_(study, most_neighbours(study)),
        round_rows_(rows_of_round(batch_rows)),
        rounds_of_grace_(std::clamp(kRowsOfGrace / batch_rows, 2, kMostRoundsOfGrace)),
        routes_(study.layout.seats.size()),
        desks_(study.workers, Desk{.spare = SpareMembers(kMostSpareEntries / study.workers)}) {
    cursors_.reserve(study.layout.sources.size());
    for (int source = 0; source < std::ssize(study.layout.sources); ++source) {
      const int rank = study.layout.ranks_of(source).front();
      const std::int64_t first = study.scan.ranks[rank].first_ns.value_or(0);
      ClockPiece piece;
      const double shift = study.clocks.since_start(study.layout.ranks[rank].host, first, piece) -
                           static_cast<double>(first);
      cursors_.push_back({.shift = shift});
    }
    for (int shard = 0; shard < shard_count(study); ++shard) {
      shards_.emplace_back(
          study.layout, [&observer, shard](const Match& match) { observer.matched(shard, match); });
    }
    for (std::size_t group = 0; group < study.layout.groups.size(); ++group) {
      const int home = neighbourhoods_.home_of(study.layout.groups[group]);
      const std::size_t shard = home == kNobody ? distant_shard_of(group) : near_shard_of(home);
      for (const int seat : study.layout.groups[group].seats) {
        routes_[seat] = {.shard = static_cast<std::uint8_t>(shard), .is_distant = home == kNobody};
      }
    }
    for (Desk& desk : desks_) {
      desk.by_shard.resize(shards_.size());
    }
  }

  void run(const Progress& progress) {
    const auto total = static_cast<double>(study_.scan.rows());
    // A little more than an even part, or a last round would visit all sources for a few rows.
    const double rounds = std::max(std::round(total / static_cast<double>(round_rows_)), 1.0);
    const double wanted = std::max(1.02 * total / rounds, 1.0);
    double stretch = std::max(study_.clocks.duration_ns() * wanted / std::max(total, 1.0), 1.0);
    double earliest = 0;
    double rows_read = 0;
    while (earliest != kNever) {
      run_round(earliest, stretch);
      earliest = kNever;
      double rows = 0;
      for (Cursor& cursor : cursors_) {
        cursor.rows_before_round = cursor.rows;
        earliest = cursor.has_more() ? std::min(earliest, cursor.time) : earliest;
        rows += static_cast<double>(cursor.rows);
      }
      stretch *= std::clamp(wanted / std::max(rows - rows_read, 1.0), 0.5, 2.0);
      stretch = std::clamp(stretch, 1.0, std::max(study_.clocks.duration_ns(), 1.0));
      rows_read = rows;
      progress.report(rows_read, total);
    }
    for_each_matcher([](Matcher& matcher) { matcher.finish(); });
    observer_.round_ended();
  }

 private:
  [[nodiscard]] std::size_t rows_of_round(int batch_rows) const {
    const double share = observer_.needs_rows() ? 1 : neighbourhoods_.share_that_waits(study_.scan);
    const double usual = static_cast<double>(study_.layout.sources.size()) * batch_rows;
    const auto all = static_cast<double>(study_.scan.rows());
    // In a single round each source's state is freed at once, which leaves room for those waiting.
    const bool takes_one = all * share <= usual && all <= usual * kMostRoundsInOne;
    return std::max(static_cast<std::size_t>(takes_one ? all : usual), kLeastRoundRows);
  }

  // Half of the shards are for each kind of communicator.
  [[nodiscard]] std::size_t near_shard_of(std::size_t neighbourhood) const {
    return neighbourhood % (shards_.size() / 2);
  }
  [[nodiscard]] std::size_t distant_shard_of(std::size_t group) const {
    return (shards_.size() / 2) + (group % (shards_.size() / 2));
  }

  void swap_table(std::size_t neighbourhood, int worker) {
    Shard& shard = shards_[near_shard_of(neighbourhood)];
    const std::lock_guard lock(shard.mutex);
    shard.matcher.swap_table_if_idle(desks_[worker].table);
  }

  void run_round(double from, double stretch) {
    for_each_index_apart(
        neighbourhoods_.count(), study_.workers, [&](std::size_t index, int worker) {
          swap_table(index, worker);
          for (const Neighbourhoods::Circle& circle : neighbourhoods_.circles_in(index)) {
            read_in_turns(circle, worker, from, stretch);
          }
          swap_table(index, worker);
        });
    deliver_distant();
    if (is_crowded()) {
      for_each_matcher(
          [this](Matcher& matcher) { matcher.give_up_before(round_ - rounds_of_grace_); });
    }
    ++round_;
    observer_.round_ended();
  }

  void read_in_turns(const Neighbourhoods::Circle& circle, int worker, double from,
                     double stretch) {
    const std::size_t rows = round_rows_ / cursors_.size();
    const std::size_t turns = std::max<std::size_t>(rows / kRowsOfTurn, 1);
    for (std::size_t turn = 1; turn <= turns; ++turn) {
      const double part = static_cast<double>(turn) / static_cast<double>(turns);
      // The limit paces sources that have no times, and bounds a burst.
      const auto limit = static_cast<std::int64_t>(2 * rows * turn / turns);
      for (const int source : circle) {
        read_batch(source, worker, from + (stretch * part), limit);
        match_batch(desks_[worker]);
      }
    }
    match_distant(desks_[worker]);
  }

  void deliver_distant() {
    std::vector<Matcher*> due;
    for (Shard& shard : shards_) {
      if (shard.matcher.distant_are_due()) {
        due.push_back(&shard.matcher);
      }
    }
    for_each_index(due.size(), study_.workers,
                   [&](std::size_t index, int /*worker*/) { due[index]->deliver_distant(); });
  }

  [[nodiscard]] bool is_crowded() const {
    std::size_t held = 0;
    for (const Shard& shard : shards_) {
      held += shard.matcher.held();
    }
    return held > std::max(kHeldForEachSource * cursors_.size(), kLeastHeld);
  }

  void for_each_matcher(const std::function<void(Matcher&)>& action) {
    for_each_index(shards_.size(), study_.workers,
                   [&](std::size_t shard, int /*worker*/) { action(shards_[shard].matcher); });
  }

  [[gnu::noinline]] void begin(int source) {
    Cursor& cursor = cursors_[source];
    RowSource& original = *study_.layout.sources[source];
    cursor.begun = true;
    cursor.maker = std::make_unique<EntryMaker>(study_, source);
    cursor.transcript = study_.transcripts.reader_for(source, original);
    cursor.rows_in_full = cursor.transcript ? cursor.transcript.get() : &original;
    cursor.rows_in_short = observer_.needs_rows() ? nullptr : cursor.rows_in_full->repeats();
    cursor.rows_in_full->rewind();
    cursor.fetch();
  }

  [[gnu::flatten]] void read_batch(int source, int worker, double horizon, std::int64_t limit) {
    Cursor& cursor = cursors_[source];
    if (!cursor.begun) {
      begin(source);
    } else if (!cursor.maker) {
      return;
    }
    const std::int64_t most_rows = cursor.rows_before_round + limit;
    std::vector<Entry>& entries = desks_[worker].entries;
    while (cursor.has_more() && cursor.time <= horizon && cursor.rows < most_rows) {
      if (cursor.row != nullptr) {
        take_row(source, worker, *cursor.row);
      } else {
        take_repeats(source, worker, cursor.repeats_due(horizon, most_rows));
      }
      cursor.fetch();
    }
    if (!cursor.has_more()) {
      cursor.maker->finish(entries);
    }
    observer_.entries_made(source, entries);
    observer_.batch_read(source, cursor.maker->settled_rows());
    if (!cursor.has_more()) {
      cursor.maker.reset();
      cursor.transcript.reset();
    }
  }

  void take_row(int source, int worker, const Row& row) {
    Cursor& cursor = cursors_[source];
    const RowContext context = cursor.maker->add(row, desks_[worker].entries);
    observer_.row_read(source, row, context);
    if (context.launch != nullptr) {
      observer_.launches_read(worker, {&context, 1});
    }
    ++cursor.rows;
  }

  // At least one of them.
  void take_repeats(int source, int worker, std::span<const Repeat> repeats) {
    Cursor& cursor = cursors_[source];
    Desk& desk = desks_[worker];
    cursor.maker->add(repeats, desk.entries, desk.contexts);
    observer_.launches_read(worker, desk.contexts);
    std::size_t taken = desk.contexts.size();
    cursor.rows += std::ssize(desk.contexts);
    if (taken < repeats.size()) {
      const Repeat& first_of_shape = repeats[taken++];
      const Row& row = cursor.rows_in_short->row_of(first_of_shape);
      take_row(source, worker, row);
      cursor.maker->learn_shape(first_of_shape, row, desk.entries);
    }
    cursor.time = cursor.time_of(repeats[taken - 1]);
    cursor.repeats = cursor.repeats.subspan(taken);
  }

  void match_batch(Desk& desk) {
    for (const Entry& entry : desk.entries) {
      if (const Route route = routes_[entry.seat]; route.is_distant) {
        desk.distant.push_back(entry);
      } else {
        desk.sort_in(entry, route.shard);
      }
    }
    match_sorted(desk, false);
    desk.entries.clear();
  }

  [[gnu::noinline]] void match_distant(Desk& desk) {
    for (const Entry& entry : desk.distant) {
      desk.sort_in(entry, routes_[entry.seat].shard);
    }
    match_sorted(desk, true);
    desk.distant.clear();
  }

  // Shard by shard, to take each lock once.
  void match_sorted(Desk& desk, bool are_distant) {
    for (const int index : desk.shards_in_use) {
      Shard& shard = shards_[index];
      const std::lock_guard lock(shard.mutex);
      if (are_distant) {
        shard.matcher.add_distant(desk.by_shard[index], round_);
      } else {
        shard.matcher.add(desk.by_shard[index], round_, desk.spare);
      }
      desk.by_shard[index].clear();
    }
    desk.shards_in_use.clear();
  }

  Study& study_;
  PassObserver& observer_;
  Neighbourhoods neighbourhoods_;
  std::size_t round_rows_;
  int rounds_of_grace_;
  std::vector<Cursor> cursors_;
  std::deque<Shard> shards_;
  // By seat.
  std::vector<Route> routes_;
  std::vector<Desk> desks_;
  int round_ = 0;
};

}  // namespace

int shard_count(const Study& study) {
  // With many shards, threads seldom wait for the same one. Each half is prime because
  // communicators of one kind are numbered with a stride.
  constexpr int kMostOfEachKind = 127;
  return 2 * std::clamp(static_cast<int>(study.layout.groups.size()), 1, kMostOfEachKind);
}

void run_second_pass(Study& study, const Options& options, int batch_rows, PassObserver& observer) {
  SecondPass(study, batch_rows, observer).run(Progress(options, Study::kFirstPass, 1));
}

}  // namespace nccltap::analysis
