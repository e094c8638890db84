#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "collectors/config.h"
#include "collectors/gpu/contexts.h"
#include "collectors/gpu/timer.h"
#include "collectors/health/health_watch.h"
#include "collectors/host_clock.h"
#include "collectors/waits/stream_order.h"
#include "collectors/writer/fact_queue.h"
#include "collectors/writer/mailboxes.h"

namespace nccltap {

class Plugin;

// The GPUs that the process's communicators are on: the driver, the choice of timing, and the
// timer.
class Gpus {
 public:
  struct Parts {
    const Config& config;
    const HostClock& clock;
    gpu::DriverSource& drivers;
    Mailboxes& mailboxes;
    FactQueue& fact_queue;
    // Null if it is switched off.
    HealthWatch* health;
    // Null unless NCCL was offered it.
    Plugin* plugin;
    // If it was not.
    const char* why_no_plugin;
    // Must arrange for stop() at exit.
    std::function<void()> before_start;
    std::function<void(Timer&)> timer_started;
  };

  explicit Gpus(Parts parts);

  // For one more rank of that communicator. Null if its launches cannot be timed.
  [[nodiscard]] GpuContext* acquire(CommId comm, const gpu::Runtime& runtime,
                                    std::optional<int> device);
  // Once NCCL has ended that rank.
  void release(CommId comm, GpuContext& context);

  // Notes which launches have ended by now.
  void prepare_for_abort();
  // Returns once nothing of ours will touch that context again.
  void let_go_of(const ContextEnd& end);
  // Waits, within a limit, for a fresh look at the launches in flight.
  void catch_up();
  // While the driver still works.
  void stop();

  // For what a call on one of the job's threads gave. The timer may not ask the driver again
  // before the job ends.
  void notice_failure(gpu::Result result) const noexcept;

  // Filled once a communicator has a context.
  [[nodiscard]] const gpu::Driver& driver() const { return driver_; }
  // One launch in 2 to this power is to be timed.
  [[nodiscard]] unsigned sample_shift() const {
    return sample_shift_.load(std::memory_order_relaxed);
  }
  // False where the plugin does that, and events only show that they end.
  [[nodiscard]] bool times_calls() const { return times_calls_; }
  // Timed events would then stop compute from overlapping communication.
  [[nodiscard]] bool has_one_queue() const { return driver_.has_one_queue; }
  [[nodiscard]] StreamOrder& order() { return order_; }

 private:
  struct LocalRanks {
    std::size_t bound = 0;
    std::vector<GpuContext*> ended;
  };

  void start();
  [[nodiscard]] Timing choose_timing();
  void note_gpu(int device);
  void note_error(gpu::Result result, std::optional<int> device) const;

  std::atomic<unsigned> sample_shift_;
  bool times_calls_ = true;
  gpu::Driver driver_;
  Parts parts_;
  std::unique_ptr<GpuContexts> contexts_;
  std::atomic<Timer*> timer_{nullptr};
  std::atomic<bool> is_exiting_{false};
  mutable std::atomic<bool> has_noticed_failure_{false};

  std::mutex start_mutex_;
  bool has_started_ = false;

  std::mutex mutex_;
  std::map<CommId, LocalRanks> local_ranks_;
  std::set<int> noted_devices_;
  StreamOrder order_{driver_};
};

}  // namespace nccltap
