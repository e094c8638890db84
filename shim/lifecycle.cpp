#include "shim/lifecycle.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "collectors/calls/caller.h"
#include "collectors/log.h"
#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "exporters/bounded_export.h"
#include "exporters/process_files.h"
#include "shim/exit_export.h"
#include "shim/loaded_objects.h"
#include "shim/nvtx_injection.h"
#include "shim/settings/nccl_files.h"
#include "shim/settings/plugin_slot.h"
#include "shim/settings/settings.h"

namespace nccltap::shim {

constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]];
constinit std::atomic<bool> is_switched_off{false};
constinit std::atomic<Tracer*> started_tracer{nullptr};

namespace {

// All that exit waits for us, with room left under the time that we promise.
constexpr std::int64_t kExitLimit = (kHostExportTime.count() - 1) * kSecond;
// For an export that has run out of time to clean up.
constexpr std::int64_t kExportMargin = 700 * kMillisecond;

constinit std::mutex start_lock;
constinit bool has_hooks = false;
constinit pthread_key_t thread_key{};
constinit std::atomic<bool> has_stopped_timing{false};
constinit std::atomic<std::int64_t> exit_time_used{0};

void detach_thread(void* /*value*/) {
  if (Caller* caller = std::exchange(this_thread.caller, nullptr)) {
    shielded([&] { started_tracer.load()->detach_thread(*caller); });
  }
}

// The child has none of our threads, and must not write its parent's rows. It may start afresh.
void forget_parent() {
  started_tracer = nullptr;
  this_thread.caller = nullptr;
  has_stopped_timing = false;
  std::construct_at(&start_lock);
  reset_route_lock();
  shielded(python::MemoryFile::close);
}

// Registered once CUDA is in use, so that it runs before CUDA's own exit handlers.
void stop_timing() {
  Tracer* const running = started_tracer;
  if (running == nullptr || has_stopped_timing.exchange(true)) {
    return;
  }
  const std::int64_t start = read_clock(CLOCK_MONOTONIC);
  shielded([&] { running->stop_timing(); });
  exit_time_used = read_clock(CLOCK_MONOTONIC) - start;
}

// Registered first, so that it runs last: static destructors call NCCL too.
void finish(int status, void* /*argument*/) {
  stop_timing();
  Tracer* const running = started_tracer;
  if (running == nullptr) {
    return;
  }
  shielded([&] {
    const std::int64_t limit = std::max(kExitLimit - exit_time_used, 2 * kExportMargin);
    const std::int64_t deadline = read_clock(CLOCK_MONOTONIC) + limit - kExportMargin;
    const auto export_files = [running, deadline](const std::filesystem::path& stem) {
      export_at_exit(running->config(), stem, deadline);
    };
    if (!running->finish(status, export_files, limit)) {
      log::fault("writing to " + running->config().folder.string() +
                 " is stalled, so the job exits without the last records");
    }
  });
}

[[gnu::constructor]] void register_finish() {
  // Unlike atexit, this is not run early with our own destructors.
  on_exit(finish, nullptr);
}

void start() {
  const Settings settings = read_settings();
  log::set_level(settings.log_level);
  for (const std::string& complaint : settings.complaints) {
    log::warn(complaint);
  }
  if (settings.config.level == Level::off) {
    return;
  }
  if (!has_hooks) {
    if (pthread_key_create(&thread_key, detach_thread) != 0 ||
        pthread_atfork(nullptr, nullptr, forget_parent) != 0) {
      log::fault("nothing is recorded, since the process is out of thread keys or memory");
      return;
    }
    has_hooks = true;
  }
  // The level may have been set since we were loaded.
  claim_nvtx_injection();
  const Config& config = settings.config;
  const bool wants_plugin = config.timing == TimingMode::kernel || config.level >= Level::detailed;
  // Only a traced call starts us.
  const nccl::Library& library = *this_thread.inside->library;
  // RCCL's profiler interface has other events than NCCL's, and in some versions gives clock ticks.
  const bool offers_plugin = wants_plugin && !library.is_rccl() && claim_plugin_slot(own_path());
  const auto stem_for = [folder = config.folder](const Process& process) {
    return folder / folder_of(process) / stem_of(process);
  };
  started_tracer = new Tracer(
      config,
      {.offers_plugin = offers_plugin,
       .why_no_plugin = library.is_rccl() ? "RCCL's profiler interface is not supported"
                                          : "NCCL has been given another profiler plugin, or none",
       .port_choice = config.health ? nccl_setting("NCCL_IB_HCA") : "",
       .runtime = library.runtime,
       .stem_for = stem_for,
       .before_timing = [] { std::atexit(stop_timing); },
       .find_symbol = find_and_pin});
}

Tracer* start_once() {
  const std::lock_guard lock(start_lock);
  if (started_tracer == nullptr && !is_switched_off) {
    shielded(start);
    is_switched_off = started_tracer == nullptr;
  }
  return started_tracer;
}

}  // namespace

Caller* attach_this_thread(bool may_start) noexcept {
  shielded([&] {
    Tracer* running = started_tracer;
    if (running == nullptr && may_start) {
      running = start_once();
    }
    if (running != nullptr) {
      this_thread.caller = &running->attach_thread();
      pthread_setspecific(thread_key, this_thread.caller);
    }
  });
  return this_thread.caller;
}

}  // namespace nccltap::shim
