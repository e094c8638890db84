#pragma once

#include <cstdint>
#include <functional>
#include <map>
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
  };
  using Consumer = std::function<void(const Part&)>;

  explicit FusedLaunches(const ScannedJob& job)
      : job_(job), sources_(job.layout.sources.size()), matched_(job.workers) {}

  [[nodiscard]] static bool holds(const Entry& entry) {
    return entry.kind == EntryKind::transfer && entry.traits.fused;
  }

  void row_read(int source, const Row& row, const RowContext& context);
  void entries_made(int source, std::span<const Entry> entries);
  void batch_read(int source, std::int64_t settled_rows);
  void matched(int worker, const Match& match, const std::optional<Split>& split);
  // Gives the consumer the rows of each launch in which all could be split.
  void round_ended(const Consumer& consumer);

  // How many of the source's rows will not come to a consumer any more.
  [[nodiscard]] std::int64_t settled_rows(int source) const;

 private:
  struct Launch {
    int rows = 0;
    int entries = 0;
    bool lacks_a_split = false;
    std::vector<Part> parts;
  };
  // By their first rows.
  using Launches = std::map<std::int64_t, Launch>;
  struct Source {
    std::int64_t rows = 0;
    std::int64_t settled = 0;
    Launches open;

    [[nodiscard]] Launches::iterator find(std::int64_t row);
  };
  struct MatchedRow {
    Launch* launch = nullptr;
    std::optional<Part> part;
  };

  const ScannedJob& job_;
  std::vector<Source> sources_;
  // By worker, since a launch may span communicators.
  std::vector<std::vector<MatchedRow>> matched_;
};

}  // namespace nccltap::analysis
