#include "core/api.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "core/device.h"
#include "core/log.h"
#include "core/op_log.h"
#include "core/settings.h"
#include "core/stream_log.h"
#include "core/timeline.h"

namespace gpusim {
namespace {

bool initialized = false;
bool forked_after_init = false;
std::atomic<bool> exiting{false};

// exit() destroys the calling thread's thread-local objects before it runs any handler.
struct ExitWatch {
  ~ExitWatch() { exiting = true; }
};

void start_child() {
  forked_after_init = initialized;
  reset_lock_after_fork();
  reset_log_after_fork();
  reset_callers_after_fork();
  forget_ops_after_fork();
  forget_stream_calls_after_fork();
  forget_timelines_after_fork();
  unlock_model();
}

[[gnu::constructor]] void watch_process() {
  pthread_atfork(lock_model, unlock_model, start_child);
  if (gettid() == getpid()) {
    [[maybe_unused]] thread_local ExitWatch watch;
  }
}

void check_process() {
  if (forked_after_init) {
    // A job may ask the runtime, to learn that it cannot use CUDA here.
    if (this_caller().current_call->api == Api::driver)
      report_violation("driver_call_after_fork");
    fail(Status::not_initialized);
  }
  require(!exiting || !settings().early_shutdown, Status::deinitialized);
}

bool driver_works() {
  return settings().driver == DriverKind::present || settings().driver == DriverKind::old;
}

}  // namespace

void initialize() {
  check_process();
  require(device_count() > 0, Status::no_device);
  initialized = true;
}

void admit(Api api) {
  if (api == Api::driver) {
    check_process();
    require(initialized && driver_works(), Status::not_initialized);
  } else {
    mark_job_thread();
    initialize();
  }
}

void admit_to_init() {
  require(!is_amd(), Status::no_device);
  require(driver_works(), Status::no_device);
  initialize();
}

Status conclude(Api api, Status status) {
  if (api == Api::runtime && status != Status::success && status != Status::not_ready)
    this_caller().last_runtime_error = status;
  return status;
}

void store_text(char* out, int capacity, std::string_view text) {
  require(out != nullptr && capacity > 0);
  out[text.copy(out, capacity - 1)] = '\0';
}

}  // namespace gpusim
