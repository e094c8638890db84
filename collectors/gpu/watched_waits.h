#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "collectors/gpu/contexts.h"
#include "collectors/gpu/spent_events.h"
#include "collectors/writer/entries.h"
#include "collectors/writer/mailboxes.h"

namespace nccltap {

// The forks and joins in flight in one context, and what its launches waited for. For the timer.
class WatchedWaits {
 public:
  WatchedWaits(GpuContext& context, const HostClock& host, const TickScale& scale, Mailbox& mailbox)
      : context_(context), host_(host), scale_(scale), mailbox_(mailbox) {}

  void add(const Mailbox& from, const WaitEntry& entry);
  [[nodiscard]] bool has_points() const { return !lanes_.empty(); }
  [[nodiscard]] bool saw_change() const { return saw_change_; }

  // With the context current. Posts the joins that were reached. Returns the driver's error, if
  // any.
  [[nodiscard]] gpu::Result poll(SpentEvents& spent);
  // Adds what that launch waited for to the news of it, and forgets it if that is the last.
  void describe(LaunchUpdate& progress, bool is_last);
  // With no driver call.
  void give_up(SpentEvents& spent);

 private:
  struct Mark {
    WaitEntry entry;
    // The launches on other streams that the same join waits for.
    std::vector<std::int64_t> others;
  };
  // All threads' marks on one stream, in the order in which they are reached. A reader gives a
  // launch to the first join that it meets.
  struct Lane {
    std::deque<Mark> marks;
    // When the mark that was made at `blocked_mark` had last not been reached.
    std::int64_t blocked_at = 0;
    Ticks blocked_mark = 0;
  };
  struct Launch {
    WaitEntry entry;
    bool is_fork_reached = false;
    std::optional<std::int64_t> fork_time;
  };

  [[nodiscard]] gpu::Result poll(Lane& lane, SpentEvents& spent);
  void post_join(const Mark& mark, std::optional<Estimate> time);

  GpuContext& context_;
  const HostClock& host_;
  const TickScale& scale_;
  Mailbox& mailbox_;
  std::map<gpu::Stream, Lane> lanes_;
  // Each thread's join whose last entry has yet to come.
  std::map<const Mailbox*, std::vector<std::int64_t>> begun_joins_;
  std::map<std::int64_t, Launch> launches_;
  bool saw_change_ = false;
};

}  // namespace nccltap
