#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/match/entry_maker.h"
#include "analysis/match/split.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// A launch of several sends and receives waits until the last of its peers arrives. Its rows are
// matched one by one, so each is held here until all are. An all-to-all is matched whole instead.
// The calls are those of a PassObserver.
class FusedLaunches {
 public:
  struct Part {
    Entry entry;
    Division division;
    // The endpoint at either end of this row that came last, if that is beyond the error.
    std::optional<int> last_endpoint;
    // The peer whose arrival ended the whole launch's wait.
    std::optional<Latecomer> awaited;
  };
  using Consumer = std::function<void(const Part&)>;

  explicit FusedLaunches(const ScannedJob& job) : job_(job), sources_(job.layout.sources.size()) {}

  [[nodiscard]] static bool holds(const Entry& entry) {
    return entry.kind == EntryKind::transfer && entry.traits.fused;
  }

  void row_read(int source, const Row& row, const RowContext& context);
  void entries_made(int source, std::span<const Entry> entries);
  void batch_read(int source, std::int64_t settled_rows);
  void matched(const Match& match, const std::optional<Split>& split);
  // Gives the consumer the rows of each launch in which all could be split.
  void round_ended(const Consumer& consumer);

  // How many of the source's rows will not come to a consumer any more.
  [[nodiscard]] std::int64_t settled_rows(int source) const;

 private:
  struct Launch {
    std::int64_t first_row = 0;
    int rows = 0;
    // It holds something else too, as an all-to-all does.
    bool is_dropped = false;
  };
  enum class State : std::uint8_t { unmatched, split, unsplit };
  struct HeldRow {
    std::int64_t row = 0;
    State state = State::unmatched;
  };
  // All are in the order of the rows, and keep their places while communicators are matched.
  struct Source {
    std::int64_t rows = 0;
    std::int64_t settled = 0;
    std::vector<Launch> open;
    std::vector<HeldRow> held;
    // One for each of those.
    std::vector<Part> parts;

    void settle(const Consumer& consumer);
  };

  const ScannedJob& job_;
  std::vector<Source> sources_;
};

}  // namespace nccltap::analysis
