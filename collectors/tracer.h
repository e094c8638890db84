#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "collectors/call_stacks.h"
#include "collectors/comm_table.h"
#include "collectors/config.h"
#include "collectors/environment_record.h"
#include "collectors/error_texts.h"
#include "collectors/gpu_contexts.h"
#include "collectors/host_clock.h"
#include "collectors/journal_sink.h"
#include "collectors/ledger.h"
#include "collectors/mailboxes.h"
#include "collectors/nvtx_ranges.h"
#include "collectors/plugin.h"
#include "collectors/program_marks.h"
#include "collectors/recorder.h"
#include "collectors/row_ids.h"
#include "collectors/setup_calls.h"
#include "collectors/timer.h"

namespace nccltap {

class Caller;

// All that a traced process has. Made at its first NCCL call and never destroyed, since NCCL may be
// called from any destructor.
class Tracer {
 public:
  // What the shim knows or does for it.
  struct Host {
    // NCCL has been told to load us as its profiler.
    bool offers_plugin = false;
    decltype(JournalSink::Naming::stem_for) stem_for;
    // Must arrange for stop_timing() at exit.
    void (*before_timing)() = nullptr;
  };

  Tracer(Config settings, const Host& host);

  // A thread's state, which it hands back when it ends.
  [[nodiscard]] Caller& attach_thread();
  void detach_thread(Caller& caller);

  // Learns a communicator's rank, size and GPU, if it has finished starting.
  void bind(CommState& comm);
  // Once NCCL has ended it.
  void unbind(CommState& comm);
  void write_comm(const CommState& comm);
  // Notes which launches have ended by now.
  void prepare_for_abort();

  // Returns once nothing of ours will touch that context again.
  void let_go_of(const ContextEnd& end) {
    if (Timer* timer = timer_) {
      timer->let_go_of(end);
    }
  }

  // Waits, within a limit, until the journal holds what has happened.
  void flush();

  // The first half of exit, while the driver still works.
  void stop_timing();

  // Records its version and path, the first time.
  void note_library(const nccl::Library& library);

  // Valid once a communicator has a context.
  [[nodiscard]] const gpu::Driver& driver() const { return driver_; }

  const Config config;
  const HostClock clock;
  const NvtxRanges nvtx;
  std::atomic<unsigned> sample_shift;
  RowCounter row_counter;
  Mailboxes mailboxes;
  Ledger ledger;
  EnvironmentRecord environment{ledger};
  ErrorTexts error_texts;
  ProgramMarks& marks = ProgramMarks::of_process();
  // Null below level `full`.
  const std::unique_ptr<CallStacks> stacks;
  CommTable comms;
  SetupCalls setups;
  const std::unique_ptr<Plugin> plugin;
  Recorder recorder;

 private:
  struct LocalRanks {
    std::size_t bound = 0;
    std::vector<GpuContext*> ended;
  };

  void start_timing();
  [[nodiscard]] Timing choose_timing();
  void note_gpu(int device);

  void (*before_timing_)();
  gpu::Driver driver_;
  Timing timing_ = Timing::none;
  std::unique_ptr<GpuContexts> contexts_;
  std::atomic<Timer*> timer_{nullptr};
  std::atomic<bool> is_exiting_{false};

  std::mutex start_mutex_;
  bool has_started_timing_ = false;

  std::mutex mutex_;
  std::vector<Caller*> idle_callers_;
  std::map<CommId, LocalRanks> local_ranks_;
  std::set<int> noted_devices_;
  std::set<const nccl::Library*> noted_libraries_;
};

}  // namespace nccltap
