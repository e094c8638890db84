#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "collectors/gpu/contexts.h"
#include "collectors/gpu/sampling.h"
#include "collectors/gpu/watched_context.h"
#include "collectors/host_clock.h"
#include "collectors/program/marks.h"
#include "collectors/threads.h"
#include "collectors/writer/fact_queue.h"
#include "collectors/writer/mailboxes.h"

namespace nccltap {

// The thread that asks the driver how launches are doing. The driver can hang it, so no other
// thread waits for it without a limit.
class Timer {
 public:
  struct Parts {
    const gpu::Driver& driver;
    const HostClock& host;
    Mailboxes& mailboxes;
    GpuContexts& contexts;
    FactQueue& fact_queue;
    // Null unless it is to choose the sampling.
    std::atomic<unsigned>* sample_shift;
    // Null unless it is to sample the GPUs' memory.
    ProgramMarks* memory_marks;
    bool times_calls;
    std::function<void()> each_round;
    // Is given the error that has ended the timing on a device.
    std::function<void(gpu::Result, int)> on_error;
  };

  explicit Timer(Parts parts);

  void wake() { rounds_.wake(); }
  // Waits for one fresh round.
  void catch_up();
  // Notes which launches have ended by now, and which have not.
  void prepare_for_abort();
  // Finishes a closing context's launches, and returns once nothing of ours will touch it.
  void park(GpuContext& context);
  // Likewise for good, before the job ends a context whose communicators may still be there.
  void let_go_of(const ContextEnd& end);
  // Waits up to a second for the launches in flight. The driver is not called afterwards.
  void stop();

  // For the writer.
  void note_calls(std::int64_t now);
  [[nodiscard]] std::int64_t last_heard() const { return last_heard_.load(); }
  [[nodiscard]] bool is_stalled(std::int64_t now) const;
  [[nodiscard]] std::vector<LaunchUpdate> take_sightings() { return sightings_.take(); }

 private:
  struct Watched {
    WatchedContext launches;
    std::optional<std::int64_t> closing_since;
    std::int64_t next_memory_sample = 0;
  };

  // For the job's threads. Whether the condition came true in time.
  template <typename Condition>
  bool await(std::int64_t limit_ns, Condition condition);

  void run();
  // Returns how long to sleep.
  [[nodiscard]] std::int64_t do_round();
  [[nodiscard]] std::size_t collect_launches();
  Watched& watch(GpuContext& context);
  void serve(GpuContext& context, Watched& watched, std::int64_t now);
  [[nodiscard]] gpu::Result enter(const GpuContext& context);
  void look_for_lasting_error(GpuContext& context, WatchedContext& launches);
  void sample_memory(const GpuContext& context);
  [[nodiscard]] gpu::Result poll(const GpuContext& context, WatchedContext& launches);
  void fail(GpuContext& context, WatchedContext& launches, gpu::Result result);
  void govern_sampling(std::int64_t now);

  Parts parts_;
  TickScale scale_;
  Mailbox& mailbox_;
  Sightings sightings_;
  Rounds rounds_;
  std::map<GpuContext*, Watched> watched_;
  SampleGovernor governor_;
  unsigned sparsest_shift_ = 0;
  bool is_relaxed_ = false;
  bool is_polling_ = false;
  bool has_launches_ = false;
  std::int64_t last_round_ = 0;
  std::int64_t alert_until_ = 0;

  std::atomic<std::int64_t> last_heard_{0};
  std::atomic<std::int64_t> stuck_since_{-1};
  std::atomic<std::int64_t> calls_seen_at_{0};
  std::atomic<bool> is_working_{false};
  std::atomic<std::int64_t> stop_by_{0};
  std::atomic<bool> has_stopped_{false};
  std::atomic<std::uint64_t> aborts_announced_{0};
  std::atomic<std::uint64_t> aborts_prepared_{0};
};

}  // namespace nccltap
