#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/result.h"
#include "analysis/run/layout.h"
#include "analysis/run/scan.h"
#include "model/row.h"

// Stretches of which a process has no rows: it dropped them, or its recording was paused.
namespace nccltap::analysis {

// Follows one process's rows.
class GapFinder {
 public:
  GapFinder(const Layout& layout, const Scan& scan, int source);

  // Whether a gap lies between the previous row and this one.
  [[nodiscard]] bool precedes(std::int64_t id, std::int64_t called_ns) {
    return may_have_gaps_ && look_before(id, called_ns);
  }

 private:
  [[nodiscard]] bool look_before(std::int64_t id, std::int64_t called_ns);

  bool may_have_gaps_ = false;
  std::int64_t last_id_ = -1;
  // The middle of each pause, ascending, and how many have been passed.
  std::vector<std::int64_t> pauses_ns_;
  std::size_t passed_ = 0;
};

// When its last pause ended, on its own clock.
[[nodiscard]] std::optional<std::int64_t> paused_until(const Process& process);

// How long it was paused between those times on its own clock.
[[nodiscard]] std::int64_t time_paused(const Process& process, std::int64_t from_ns,
                                       std::int64_t to_ns);

// Marks the ranks with holes in `seq` that neither a pause nor dropped calls explain.
void find_filtered_ranks(const Layout& layout, Scan& scan);

// Adds the paused ranks to the coverage, with a note.
void add_pauses(const Layout& layout, Result& result);

}  // namespace nccltap::analysis
