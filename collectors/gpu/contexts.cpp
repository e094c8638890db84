#include "collectors/gpu/contexts.h"

#include <algorithm>
#include <utility>

#include "collectors/log.h"

namespace nccltap {
namespace {

constexpr std::uint32_t kMostEvents = 64 * 1024;
constexpr std::uint32_t kSmallestBatch = 4;
// Each life leaks its events. A job that goes through many gets only what it uses.
constexpr int kLivesWithStock = 4;

// Creating an event must not count against a capture that another thread has under way.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const gpu::Driver& driver)
      : driver_(driver), swapped_(driver.exchange_capture_mode(&mode_) == gpu::kSuccess) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (swapped_) {
      driver_.exchange_capture_mode(&mode_);
    }
  }

 private:
  const gpu::Driver& driver_;
  int mode_ = gpu::kCaptureModeRelaxed;
  bool swapped_;
};

std::optional<unsigned long long> id_of(const gpu::Driver& driver, gpu::Context handle) {
  unsigned long long id = 0;
  const bool known =
      driver.context_id != nullptr && driver.context_id(handle, &id) == gpu::kSuccess;
  return known ? std::optional(id) : std::nullopt;
}

}  // namespace

GpuContext::GpuContext(const gpu::Driver& driver, Pool<EventBatch>& batches, gpu::Context handle,
                       int device, std::unique_ptr<GpuTiming> timing)
    : timing_(std::move(timing)),
      handle_(handle),
      device_(device),
      driver_(driver),
      batches_(batches),
      id_(id_of(driver, handle)) {}

void GpuContext::bury() {
  state_.store(State::dead);
  for (PoolStack& stock : stocks_) {
    while (EventBatch* batch = batches_.pop(stock)) {
      batches_.give(batch);
    }
  }
}

bool GpuContext::is_same_life() const {
  return !id_ || id_of(driver_, handle_) == id_;
}

EventBatch* GpuContext::take_batch(EventKind kind) {
  if (EventBatch* batch = batches_.pop(stocks_[static_cast<std::size_t>(kind)])) {
    // The timer's core wrote it last.
    for (std::size_t index = 0; index < EventBatch::kCapacity;
         index += kCacheLine / sizeof(gpu::Event)) {
      __builtin_prefetch(&batch->events[index], 1);
    }
    return batch;
  }
  return make_batch(kind, std::clamp(events_made_.load(), kSmallestBatch, EventBatch::kCapacity));
}

void GpuContext::stock_up(EventKind kind, std::uint32_t events) {
  for (std::uint32_t made = 0; made < events; made += EventBatch::kCapacity) {
    EventBatch* batch = make_batch(kind, EventBatch::kCapacity);
    if (batch == nullptr) {
      return;
    }
    give_batch(kind, batch);
  }
}

void GpuContext::give_batch(EventKind kind, EventBatch* batch) {
  if (batch->size == 0 || state() == State::dead) {
    batches_.give(batch);
  } else {
    batches_.push(stocks_[static_cast<std::size_t>(kind)], batch);
  }
}

EventBatch* GpuContext::empty_batch() {
  EventBatch* batch = batches_.take();
  if (batch != nullptr) {
    batch->size = 0;
  }
  return batch;
}

EventBatch* GpuContext::make_batch(EventKind kind, std::uint32_t events) {
  EventBatch* batch = cannot_make_ || events_made_ >= kMostEvents ? nullptr : empty_batch();
  if (batch == nullptr) {
    return nullptr;
  }
  const unsigned flags = kind == EventKind::timed ? 0 : gpu::kEventDisableTiming;
  const RelaxedCapture relaxed(driver_);
  for (; batch->size < events; ++batch->size) {
    if (driver_.create_event(&batch->events[batch->size], flags) != gpu::kSuccess) {
      cannot_make_ = true;
      log::fault(driver_.title() + " makes no more events, so some calls will have no GPU time");
      break;
    }
  }
  events_made_ += batch->size;
  if (batch->size == 0) {
    batches_.give(batch);
    return nullptr;
  }
  return batch;
}

gpu::Context GpuContexts::find_handle(int device) const {
  gpu::Context handle = nullptr;
  int current_device = -1;
  if (driver_.get_current(&handle) == gpu::kSuccess && handle != nullptr &&
      driver_.current_device(&current_device) == gpu::kSuccess && current_device == device) {
    return handle;
  }
  return primary_handle(device);
}

gpu::Context GpuContexts::primary_handle(int device) const {
  // Retaining an inactive primary context would create it.
  gpu::Context handle = nullptr;
  unsigned flags = 0;
  int is_active = 0;
  if (driver_.primary_state == nullptr || driver_.retain_primary == nullptr ||
      driver_.release_primary == nullptr ||
      driver_.primary_state(device, &flags, &is_active) != gpu::kSuccess || is_active == 0 ||
      driver_.retain_primary(&handle, device) != gpu::kSuccess) {
    return nullptr;
  }
  driver_.release_primary(device);
  return handle;
}

bool GpuContexts::reopen(GpuContext& context) {
  using State = GpuContext::State;
  if (context.state() == State::dead || !context.is_same_life()) {
    return false;
  }
  return context.state() == State::open || context.change_state(State::closing, State::open) ||
         (context.can_tell_lives() && context.change_state(State::parked, State::open));
}

GpuContext* GpuContexts::acquire(int device) {
  const gpu::Context handle = find_handle(device);
  if (handle == nullptr) {
    return nullptr;
  }
  std::unique_lock lock(mutex_);
  Use& use = uses_[handle];
  const bool is_new = use.context == nullptr || !reopen(*use.context);
  if (is_new) {
    if (use.context != nullptr) {
      use.context->bury();
    }
    use = {.context = new GpuContext(driver_, batches_, handle, device, make_timing_()),
           .lives = use.lives + 1};
  }
  if (++use.communicators == 1) {
    opened_.push_back(use.context);
  }
  const Use now = use;
  lock.unlock();

  if (is_new && now.lives <= kLivesWithStock) {
    const gpu::ContextScope scope(driver_, handle);
    now.context->timing().stock_up(*now.context);
  }
  return now.context;
}

bool GpuContexts::release(GpuContext& context) {
  const std::lock_guard lock(mutex_);
  Use& use = uses_[context.handle()];
  return use.context == &context && --use.communicators == 0 &&
         context.change_state(GpuContext::State::open, GpuContext::State::closing);
}

gpu::Context GpuContexts::handle_of(const ContextEnd& end) const {
  if (end.context != nullptr) {
    return end.context;
  }
  if (end.device) {
    return primary_handle(*end.device);
  }
  gpu::Context current = nullptr;
  int device = 0;
  const bool is_known = driver_.get_current(&current) == gpu::kSuccess &&
                        (current == nullptr || driver_.current_device(&device) == gpu::kSuccess);
  return is_known ? primary_handle(device) : current;
}

GpuContext* GpuContexts::close(const ContextEnd& end) {
  const gpu::Context handle = handle_of(end);
  const std::lock_guard lock(mutex_);
  const auto use = uses_.find(handle);
  if (use == uses_.end()) {
    return nullptr;
  }
  use->second.context->change_state(GpuContext::State::open, GpuContext::State::closing);
  return use->second.context;
}

void GpuContexts::park_all() {
  // Exit must not wait for a thread that is stuck in the driver, and neither must the timer.
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    for (const auto& [handle, use] : uses_) {
      use.context->change_state(GpuContext::State::open, GpuContext::State::parked);
    }
  }
}

std::vector<GpuContext*> GpuContexts::take_opened() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock ? std::exchange(opened_, {}) : std::vector<GpuContext*>();
}

}  // namespace nccltap
