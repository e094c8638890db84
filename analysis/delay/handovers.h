#pragma once

#include <cstdint>

namespace nccltap::analysis {

// Follows one member's lateness from the sync point after a period's longest work, such as DDP's
// first bucket, to the next. If much less work lies between them, lateness that arises anew is much
// less too. Lateness that is the same at both was handed over.
class Handovers {
 public:
  void add_sync_point(double own, double lateness, bool needs_everyone) {
    const SyncPoint sync_point{.own = own, .lateness = lateness};
    if (latest_.own > open_.first.own) {
      open_ = {.first = latest_, .second = sync_point};
    }
    // A Broadcast hands lateness over even where it blocks.
    latest_ = needs_everyone ? sync_point : SyncPoint{};
    period_own_ += own;
  }

  void end_period();

  // The periods that could have shown a handover, and those that did.
  [[nodiscard]] std::int64_t chances() const { return chances_; }
  [[nodiscard]] std::int64_t seen() const { return seen_; }

 private:
  struct SyncPoint {
    double own = 0;
    double lateness = 0;
  };

  struct Pair {
    SyncPoint first;
    SyncPoint second;

    [[nodiscard]] bool is_unequal() const { return first.own > 0 && second.own <= first.own / 2; }
  };

  SyncPoint latest_;
  double period_own_ = 0;
  Pair open_;
  Pair previous_;
  std::int64_t chances_ = 0;
  std::int64_t seen_ = 0;
};

}  // namespace nccltap::analysis
