#include "collectors/tracer.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "collectors/caller.h"
#include "collectors/launcher.h"
#include "collectors/log.h"

namespace nccltap {
namespace {

// Enough for 4,096 launches between two looks of the timer. A deeper queue makes more.
constexpr std::uint32_t kStockOfPairs = 8192;
constexpr std::int64_t kPluginLag = 300 * kMillisecond;

JournalSink::Naming naming_of(const Config& config, const HostClock& clock,
                              const Tracer::Host& host) {
  return {.process = {.host = host_name(), .pid = getpid(), .start_ns = clock.start_unix_ns()},
          .launcher = read_launcher().place,
          .stem_for = host.stem_for,
          .cap_bytes = config.max_bytes};
}

GpuContexts::Plan plan_for(Timing timing, const Config& config) {
  if (timing != Timing::events) {
    return {
        .picked_watch = timing == Timing::poll ? journal::Watch::polled : journal::Watch::end_only,
        .untimed = kStockOfPairs};
  }
  const bool samples = config.sample_shift > 0 || config.sample_automatically;
  return {.timed = kStockOfPairs >> std::min(config.sample_shift, 3U),
          .untimed = samples ? kStockOfPairs / 2 : 0};
}

std::optional<int> ask(nccl::Result (*query)(nccl::Comm, int*), nccl::Comm handle) {
  int answer = -1;
  const bool answered = query != nullptr && query(handle, &answer) == nccl::kSuccess;
  return answered && answer >= 0 ? std::optional(answer) : std::nullopt;
}

std::string nccl_version_name(int code) {
  return std::to_string(code / 10000) + '.' + std::to_string(code / 100 % 100) + '.' +
         std::to_string(code % 100);
}

}  // namespace

Tracer::Tracer(Config settings, const Host& host)
    : config(std::move(settings)),
      clock(config.allow_cycle_counter),
      nvtx(config.nvtx),
      sample_shift(config.sample_shift),
      stacks(config.level == Level::full ? std::make_unique<CallStacks>(ledger) : nullptr),
      setups(*this),
      plugin(host.offers_plugin
                 ? std::make_unique<Plugin>(config.timing == TimingMode::kernel, clock,
                                            mailboxes.add(), ledger, row_counter)
                 : nullptr),
      recorder(clock, mailboxes, ledger, naming_of(config, clock, host)),
      before_timing_(host.before_timing) {
  ledger.note(fact::kVersion, version());
  for (const Fact& known : read_launcher().facts) {
    ledger.note(known);
  }
  // Last: a constructor that throws must leave no thread behind.
  recorder.start();
}

Caller& Tracer::attach_thread() {
  const std::lock_guard lock(mutex_);
  if (idle_callers_.empty()) {
    idle_callers_.push_back(new Caller(*this));
  }
  Caller& caller = *idle_callers_.back();
  idle_callers_.pop_back();
  caller.enter_thread();
  return caller;
}

void Tracer::detach_thread(Caller& caller) {
  caller.leave_thread();
  const std::lock_guard lock(mutex_);
  idle_callers_.push_back(&caller);
}

void Tracer::bind(CommState& comm) {
  using Phase = CommState::Phase;
  Phase expected = Phase::starting;
  if (!comm.phase.compare_exchange_strong(expected, Phase::being_bound)) {
    return;
  }
  const nccl::Library& library = *comm.library;
  const nccl::Comm handle = comm.handle;
  const std::optional<int> size =
      library.comm_count != nullptr ? ask(library.comm_count, handle) : comm.size;
  if (size.value_or(0) < 1) {
    comm.phase = Phase::starting;
    return;
  }
  comm.size = size;
  if (!comm.rank) {
    comm.rank = ask(library.comm_user_rank, handle);
  }
  comm.device = ask(library.comm_cu_device, handle);
  write_comm(comm);

  start_timing();
  Timer* const timer = timer_;
  if (timer != nullptr && comm.device && !is_exiting_) {
    note_gpu(*comm.device);
    comm.context = contexts_->acquire(*comm.device);
    if (comm.context == nullptr) {
      log::fault("the CUDA driver shows no context on GPU " + std::to_string(*comm.device) +
                 ", so calls there have no GPU time");
    } else {
      const std::lock_guard lock(mutex_);
      ++local_ranks_[comm.id].bound;
    }
    timer->wake();
  }
  expected = Phase::being_bound;
  comm.phase.compare_exchange_strong(expected, Phase::ready);
}

// Of a communicator's ranks in one process, only the last to end waits for the work of all.
void Tracer::unbind(CommState& comm) {
  comm.phase = CommState::Phase::ended;
  GpuContext* const context = comm.context.exchange(nullptr);
  if (context == nullptr) {
    return;
  }
  std::unique_lock lock(mutex_);
  LocalRanks& ranks = local_ranks_[comm.id];
  ranks.ended.push_back(context);
  if (ranks.ended.size() < ranks.bound) {
    return;
  }
  const std::vector<GpuContext*> ended = std::move(ranks.ended);
  local_ranks_.erase(comm.id);
  lock.unlock();
  for (GpuContext* released : ended) {
    if (contexts_->release(*released)) {
      timer_.load()->park(*released);
    }
  }
}

void Tracer::write_comm(const CommState& comm) {
  const auto known = [](std::optional<int> value) {
    return value ? *value : journal::Comm::kUnknown;
  };
  ledger.add(journal::Comm{.index = comm.index,
                           .id = static_cast<journal::Field>(comm.id),
                           .rank = known(comm.rank),
                           .size = known(comm.size),
                           .device = known(comm.device),
                           .text = comm.name});
}

void Tracer::prepare_for_abort() {
  if (Timer* timer = timer_) {
    timer->prepare_for_abort();
  }
}

void Tracer::flush() {
  if (Timer* timer = timer_) {
    timer->catch_up();
  }
  recorder.flush(kSecond);
}

void Tracer::stop_timing() {
  is_exiting_ = true;
  if (Timer* timer = timer_) {
    timer->stop();
    contexts_->park_all();
  }
  if (plugin) {
    plugin->drain(kPluginLag);
  }
}

// Not at the first call: only now has NCCL loaded the driver, and its plugin.
void Tracer::start_timing() {
  const std::lock_guard lock(start_mutex_);
  if (std::exchange(has_started_timing_, true) || is_exiting_) {
    return;
  }
  before_timing_();
  timing_ = choose_timing();
  ledger.note(fact::kTiming, timing_ == Timing::none ? "host" : name_of(timing_));
  if (timing_ == Timing::none) {
    return;
  }
  if (int code = 0; driver_.version != nullptr && driver_.version(&code) == gpu::kSuccess) {
    ledger.note(fact::kDriverVersion,
                std::to_string(code / 1000) + '.' + std::to_string(code / 10 % 100));
  }
  const bool samples = timing_ != Timing::kernel;
  if (samples && config.sample_shift > 0) {
    ledger.note(fact::kSample, std::to_string(1U << config.sample_shift));
  }
  contexts_ = std::make_unique<GpuContexts>(driver_, plan_for(timing_, config));
  Timer::Parts parts{
      .driver = driver_,
      .host = clock,
      .mailboxes = mailboxes,
      .contexts = *contexts_,
      .ledger = ledger,
      .sample_shift = samples && config.sample_automatically ? &sample_shift : nullptr,
      .memory_marks = config.level >= Level::detailed ? &marks : nullptr,
      .timing = timing_};
  if (timing_ == Timing::kernel) {
    parts.each_round = [this] { plugin->sweep(); };
  }
  timer_ = new Timer(std::move(parts));
  recorder.follow(*timer_);
}

Timing Tracer::choose_timing() {
  if (config.timing == TimingMode::host) {
    return Timing::none;
  }
  std::string why_not;
  const std::optional<gpu::Driver> loaded = gpu::load_driver(why_not);
  if (!loaded) {
    log::fault("there is no CUDA driver (" + why_not +
               "), so calls are recorded without GPU times");
    return Timing::none;
  }
  driver_ = *loaded;
  if (config.timing == TimingMode::events || config.timing == TimingMode::poll) {
    return config.timing == TimingMode::events ? Timing::events : Timing::poll;
  }
  if (config.timing == TimingMode::kernel && plugin && plugin->is_loaded()) {
    return Timing::kernel;
  }

  const bool has_one_queue = variable("CUDA_DEVICE_MAX_CONNECTIONS") == "1";
  const Timing timing = has_one_queue ? Timing::poll : Timing::events;
  if (config.timing == TimingMode::kernel) {
    const std::string cause =
        plugin ? "this NCCL did not load our profiler plugin, which needs 2.27 or later"
               : "NCCL has been given another profiler plugin, or none";
    log::warn("NCCL_TAP_TIMING=kernel falls back to " + std::string(name_of(timing)) + ": " +
              cause);
  } else if (has_one_queue) {
    log::warn(
        "CUDA_DEVICE_MAX_CONNECTIONS=1: timed events would stop compute from overlapping "
        "communication, so timing is by poll, to about 1 ms. NCCL_TAP_TIMING=kernel is finer.");
  }
  return timing;
}

void Tracer::note_library(const nccl::Library& library) {
  if (const std::lock_guard lock(mutex_); !noted_libraries_.insert(&library).second) {
    return;
  }
  if (int code = 0;
      library.get_version != nullptr && library.get_version(&code) == nccl::kSuccess) {
    ledger.note(fact::kNcclVersion, nccl_version_name(code));
  }
  ledger.note(fact::kNcclPath, library.path);
}

void Tracer::note_gpu(int device) {
  if (const std::lock_guard lock(mutex_); !noted_devices_.insert(device).second) {
    return;
  }
  const auto note = [&](std::string_view name, gpu::Result (*query)(char*, int, int)) {
    std::array<char, 256> text{};
    if (query != nullptr && query(text.data(), text.size() - 1, device) == gpu::kSuccess) {
      ledger.note(name, text.data(), device);
    }
  };
  note(fact::kGpu, driver_.device_name);
  note(fact::kGpuBus, driver_.device_bus_id);
}

}  // namespace nccltap
