#include "collectors/gpu/gpus.h"

#include <array>
#include <string>
#include <utility>

#include "collectors/log.h"
#include "collectors/plugin/plugin.h"
#include "collectors/shield.h"

namespace nccltap {
namespace {

// The plugin times only calls, so forks, joins and replays are left to what `auto` would choose.
GpuTimingMaker maker_of(Timing timing, bool has_one_queue) {
  const bool polls = timing == Timing::poll || (timing == Timing::kernel && has_one_queue);
  return polls ? make_poll_timing : make_event_timing;
}

// As nvidia-smi writes it.
std::string uuid_text(const gpu::Uuid& bytes) {
  std::string text = "GPU";
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    text += is_any_of(index, 0U, 4U, 6U, 8U, 10U) ? "-" : "";
    text += to_hex(0x100 + bytes[index]).substr(1);
  }
  return text;
}

}  // namespace

Gpus::Gpus(Parts parts) : sample_shift_(parts.config.sample_shift), parts_(std::move(parts)) {}

GpuContext* Gpus::acquire(CommId comm, const gpu::Runtime& runtime, std::optional<int> device) {
  start();
  Timer* const timer = timer_;
  if (timer == nullptr || !device || is_exiting_) {
    return nullptr;
  }
  if (runtime != parts_.drivers.runtime()) {
    log::fault(
        "this process has NCCLs for two GPU runtimes, and only calls on the first are timed");
    return nullptr;
  }
  note_gpu(*device);
  GpuContext* const context = contexts_->acquire(*device);
  if (context == nullptr) {
    log::fault(driver_.title() + " shows no context on GPU " + std::to_string(*device) +
               ", so calls there have no GPU time");
  } else {
    const std::lock_guard lock(mutex_);
    ++local_ranks_[comm].bound;
    order_.add_gpu(*context);
  }
  timer->wake();
  return context;
}

// Of a communicator's ranks in one process, only the last to end waits for the work of all.
void Gpus::release(CommId comm, GpuContext& context) {
  std::unique_lock lock(mutex_);
  LocalRanks& ranks = local_ranks_[comm];
  ranks.ended.push_back(&context);
  if (ranks.ended.size() < ranks.bound) {
    return;
  }
  const std::vector<GpuContext*> ended = std::move(ranks.ended);
  local_ranks_.erase(comm);
  lock.unlock();
  for (GpuContext* released : ended) {
    if (contexts_->release(*released)) {
      timer_.load()->park(*released);
    }
  }
}

void Gpus::prepare_for_abort() {
  if (Timer* timer = timer_) {
    timer->prepare_for_abort();
  }
}

void Gpus::let_go_of(const ContextEnd& end) {
  if (Timer* timer = timer_) {
    timer->let_go_of(end);
  }
}

void Gpus::catch_up() {
  if (Timer* timer = timer_) {
    timer->catch_up();
  }
}

void Gpus::stop() {
  is_exiting_ = true;
  if (Timer* timer = timer_) {
    timer->stop();
    contexts_->park_all();
  }
}

// Not at the first call: only now has NCCL loaded the driver, and its plugin.
void Gpus::start() {
  const std::lock_guard lock(start_mutex_);
  if (std::exchange(has_started_, true) || is_exiting_) {
    return;
  }
  parts_.before_start();
  const Timing timing = choose_timing();
  parts_.fact_queue.note(fact::kTiming, timing == Timing::none ? "host" : name_of(timing));
  if (timing == Timing::none) {
    return;
  }
  if (int code = 0; driver_.version != nullptr && driver_.version(&code) == gpu::kSuccess) {
    parts_.fact_queue.note(fact::kDriverVersion,
                           std::to_string(code / 1000) + '.' + std::to_string(code / 10 % 100));
  }
  parts_.fact_queue.note(fact::kWaits, fact::kUnseen);
  const bool samples = timing != Timing::kernel;
  if (!samples) {
    sample_shift_ = 0;
    times_calls_ = false;
  }
  if (samples && parts_.config.sample_shift > 0) {
    parts_.fact_queue.note(fact::kSample, std::to_string(1U << parts_.config.sample_shift));
  }
  contexts_ =
      std::make_unique<GpuContexts>(driver_, [this, make = maker_of(timing, has_one_queue())] {
        return make(driver_, parts_.clock, parts_.config);
      });
  Timer::Parts timer_parts{
      .driver = driver_,
      .host = parts_.clock,
      .mailboxes = parts_.mailboxes,
      .contexts = *contexts_,
      .fact_queue = parts_.fact_queue,
      .sample_shift = samples && parts_.config.sample_automatically ? &sample_shift_ : nullptr,
      .memory_marks =
          parts_.config.level >= Level::detailed ? &ProgramMarks::of_process() : nullptr,
      .times_calls = times_calls_};
  timer_parts.each_round = [this, timing, noted = fact::kUnseen]() mutable {
    if (const std::string_view sight = order_.sight(); std::exchange(noted, sight) != sight) {
      parts_.fact_queue.note(fact::kWaits, sight);
    }
    if (timing == Timing::kernel) {
      parts_.plugin->sweep();
    }
  };
  timer_parts.on_error = [this](gpu::Result result, int device) { note_error(result, device); };
  timer_ = new Timer(std::move(timer_parts));
  parts_.timer_started(*timer_);
}

Timing Gpus::choose_timing() {
  if (parts_.config.timing == TimingMode::host) {
    return Timing::none;
  }
  const gpu::Driver* const loaded = parts_.drivers.load();
  if (loaded == nullptr) {
    log::fault(std::string("there is no ") + parts_.drivers.runtime().name() + " driver (" +
               parts_.drivers.why_not() + "), so calls are recorded without GPU times");
    return Timing::none;
  }
  driver_ = *loaded;
  if (parts_.config.timing == TimingMode::events || parts_.config.timing == TimingMode::poll) {
    return parts_.config.timing == TimingMode::events ? Timing::events : Timing::poll;
  }
  if (parts_.config.timing == TimingMode::kernel && parts_.plugin != nullptr &&
      parts_.plugin->is_loaded()) {
    return Timing::kernel;
  }

  const Timing timing = has_one_queue() ? Timing::poll : Timing::events;
  if (parts_.config.timing == TimingMode::kernel) {
    const std::string cause =
        parts_.plugin != nullptr
            ? "this NCCL did not load our profiler plugin, which needs 2.27 or later"
            : parts_.why_no_plugin;
    log::warn("NCCL_TAP_TIMING=kernel falls back to " + std::string(name_of(timing)) + ": " +
              cause);
  } else if (has_one_queue()) {
    log::warn(
        "CUDA_DEVICE_MAX_CONNECTIONS=1: timed events would stop compute from overlapping "
        "communication, so timing is by poll, to about 1 ms. NCCL_TAP_TIMING=kernel is finer.");
  }
  return timing;
}

void Gpus::note_gpu(int device) {
  if (const std::lock_guard lock(mutex_); !noted_devices_.insert(device).second) {
    return;
  }
  const auto note = [&](std::string_view name, gpu::Result (*query)(char*, int, int)) {
    std::array<char, 256> text{};
    if (query != nullptr && query(text.data(), text.size() - 1, device) == gpu::kSuccess) {
      parts_.fact_queue.note(name, text.data(), device);
    }
    return std::string(text.data());
  };
  note(fact::kGpu, driver_.device_name);
  const std::string bus_id = note(fact::kGpuBus, driver_.device_bus_id);
  if (gpu::Uuid uuid{};
      driver_.device_uuid != nullptr && driver_.device_uuid(&uuid, device) == gpu::kSuccess) {
    parts_.fact_queue.note(fact::kGpuUuid, uuid_text(uuid), device);
  }
  if (parts_.health != nullptr && driver_.has_nvml && !bus_id.empty()) {
    shielded([&] { parts_.health->watch_gpu(device, bus_id); });
  }
}

void Gpus::notice_failure(gpu::Result result) const noexcept {
  if (gpu::is_lasting(result) && timer_ != nullptr && !has_noticed_failure_.exchange(true)) {
    int device = 0;
    const bool is_known = driver_.current_device(&device) == gpu::kSuccess;
    shielded([&] { note_error(result, is_known ? std::optional(device) : std::nullopt); });
  }
}

void Gpus::note_error(gpu::Result result, std::optional<int> device) const {
  parts_.fact_queue.note(fact::kDriverError, driver_.describe(result), device);
  if (parts_.health != nullptr) {
    parts_.health->look_now();
  }
}

}  // namespace nccltap
