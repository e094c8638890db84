#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collectors/calls/caller.h"
#include "collectors/calls/comm_binder.h"
#include "collectors/config.h"
#include "collectors/gpu/gpus.h"
#include "collectors/graphs/graphs.h"
#include "collectors/plugin/plugin.h"
#include "collectors/program/call_stacks.h"
#include "collectors/python/sampler.h"
#include "collectors/writer/journal_sink.h"
#include "collectors/writer/recorder.h"

namespace nccltap {

// Owns all that a traced process has, and gives each part what that needs of the others. Made at
// the first NCCL call and never destroyed, since NCCL may be called from any destructor.
class Tracer {
 public:
  // What the shim knows or does for it.
  struct Host {
    // NCCL has been told to load us as its profiler.
    bool offers_plugin = false;
    const char* why_no_plugin = "";
    // NCCL_IB_HCA, wherever it is set.
    std::string port_choice;
    // That of the first NCCL to be called.
    gpu::Runtime runtime;
    decltype(JournalSink::Naming::stem_for) stem_for;
    // Must arrange for stop_timing() at exit.
    void (*before_timing)() = nullptr;
    // In any loaded object, which must then stay loaded.
    python::Interpreter::FindSymbol find_symbol = nullptr;
  };

  Tracer(Config config, const Host& host);

  [[nodiscard]] const Config& config() const { return config_; }
  // Null unless NCCL was offered it.
  [[nodiscard]] Plugin* plugin() const { return plugin_.get(); }
  [[nodiscard]] const HostClock& clock() const { return clock_; }
  [[nodiscard]] const gpu::Runtime& runtime() const { return drivers_.runtime(); }
  [[nodiscard]] bool is_paused() const { return marks_.is_paused(); }
  [[nodiscard]] StreamOrder& order() { return gpus_.order(); }
  [[nodiscard]] Graphs& graphs() { return graphs_; }

  // A thread's state, which it hands back when it ends.
  [[nodiscard]] Caller& attach_thread();
  void detach_thread(Caller& caller);

  // Returns once nothing of ours will touch that context again.
  void let_go_of(const ContextEnd& end) { gpus_.let_go_of(end); }
  void notice_failure(gpu::Result result) const { gpus_.notice_failure(result); }
  // Waits, within a limit, until the journal holds what has happened.
  void flush();

  // The first half of exit, while the driver still works.
  void stop_timing();
  // The second: ends the journal, and gives `export_files` its stem. False if that took too long.
  [[nodiscard]] bool finish(int exit_status,
                            std::function<void(const std::filesystem::path&)> export_files,
                            std::int64_t limit_ns);

 private:
  const Config config_;
  const HostClock clock_;
  const CallRanges ranges_;
  RowCounter row_counter_;
  Mailboxes mailboxes_;
  FactQueue fact_queue_;
  ErrorTexts error_texts_;
  const ProgramMarks& marks_ = ProgramMarks::of_process();
  python::Activity activity_;
  // These two are null unless Python's stacks are read, and the next unless any are.
  const std::unique_ptr<python::Interpreter> interpreter_;
  const std::unique_ptr<python::Sampler> sampler_;
  const std::unique_ptr<CallStacks> stacks_;
  const std::unique_ptr<Plugin> plugin_;
  // Null if it is switched off.
  const std::unique_ptr<HealthWatch> health_;
  gpu::DriverSource drivers_;
  Gpus gpus_;
  Graphs graphs_{fact_queue_, drivers_};
  CommTable comms_;
  CommBinder binder_{fact_queue_, gpus_};
  SetupCalls setups_;
  Recorder recorder_;

  std::mutex mutex_;
  std::vector<Caller*> idle_callers_;
};

}  // namespace nccltap
