#include "collectors/tracer.h"

#include <unistd.h>

#include <string>
#include <utility>

#include "collectors/program/launcher.h"
#include "collectors/shield.h"
#include "model/ending_facts.h"

namespace nccltap {
namespace {

constexpr std::int64_t kPluginLag = 300 * kMillisecond;
constexpr std::int64_t kFlushLimitAtExit = 500 * kMillisecond;

JournalSink::Naming naming_of(const Config& config, const HostClock& clock,
                              const Tracer::Host& host) {
  return {.process = {.host = host_name(), .pid = getpid(), .start_ns = clock.start_unix_ns()},
          .launcher = read_launcher().place,
          .stem_for = host.stem_for,
          .cap_bytes = config.max_bytes};
}

}  // namespace

Tracer::Tracer(Config config, const Host& host)
    : config_(std::move(config)),
      clock_(config_.allow_cycle_counter),
      ranges_(config_.nvtx, host.find_symbol),
      interpreter_(config_.python ? python::Interpreter::find(host.find_symbol, fact_queue_)
                                  : nullptr),
      sampler_(interpreter_ ? std::make_unique<python::Sampler>(*interpreter_, activity_, clock_,
                                                                fact_queue_)
                            : nullptr),
      stacks_(interpreter_ || config_.level == Level::full
                  ? std::make_unique<CallStacks>(fact_queue_, config_.level == Level::full)
                  : nullptr),
      plugin_(host.offers_plugin
                  ? std::make_unique<Plugin>(config_.timing == TimingMode::kernel, clock_,
                                             mailboxes_.add(), fact_queue_, row_counter_)
                  : nullptr),
      health_(config_.health
                  ? std::make_unique<HealthWatch>(clock_, fact_queue_, [this] { recorder_.wake(); })
                  : nullptr),
      drivers_(host.runtime),
      gpus_({.config = config_,
             .clock = clock_,
             .drivers = drivers_,
             .mailboxes = mailboxes_,
             .fact_queue = fact_queue_,
             .health = health_.get(),
             .plugin = plugin_.get(),
             .why_no_plugin = host.why_no_plugin,
             .before_start = host.before_timing,
             .timer_started = [this](Timer& timer) { recorder_.follow(timer); }}),
      setups_({.clock = clock_,
               .fact_queue = fact_queue_,
               .error_texts = error_texts_,
               .comms = comms_,
               .binder = binder_,
               .gpus = gpus_}),
      recorder_(clock_, mailboxes_, fact_queue_, naming_of(config_, clock_, host)) {
  fact_queue_.note(fact::kVersion, version());
  for (const Fact& known : read_launcher().facts) {
    fact_queue_.note(known);
  }
  // Last: a constructor that throws must leave no thread behind.
  recorder_.start();
  if (sampler_) {
    shielded([this] { sampler_->start(); });
  }
  if (health_) {
    shielded([&] { health_->watch_ports(host.port_choice); });
  }
}

Caller& Tracer::attach_thread() {
  const std::lock_guard lock(mutex_);
  if (idle_callers_.empty()) {
    auto* const python =
        interpreter_ ? new python::CallFrames(*interpreter_, activity_, clock_) : nullptr;
    idle_callers_.push_back(new Caller({.clock = clock_,
                                        .comms = comms_,
                                        .gpus = gpus_,
                                        .graphs = graphs_,
                                        .mailbox = mailboxes_.add(),
                                        .plugin = plugin_.get(),
                                        .stacks = stacks_.get(),
                                        .python = python,
                                        .ranges = ranges_,
                                        .marks = marks_,
                                        .fact_queue = fact_queue_,
                                        .error_texts = error_texts_,
                                        .binder = binder_,
                                        .setups = setups_},
                                       row_counter_, config_.sample_automatically));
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

void Tracer::flush() {
  gpus_.catch_up();
  recorder_.flush(kSecond);
}

void Tracer::stop_timing() {
  if (sampler_) {
    sampler_->hand_over();
  }
  gpus_.stop();
  if (health_) {
    health_->stop();
  }
  if (plugin_) {
    plugin_->drain(kPluginLag);
  }
  // A later exit handler of the job's may crash.
  recorder_.flush(kFlushLimitAtExit);
}

bool Tracer::finish(int exit_status, std::function<void(const std::filesystem::path&)> export_files,
                    std::int64_t limit_ns) {
  fact_queue_.note(fact::kExitStatus, std::to_string(static_cast<std::uint8_t>(exit_status)));
  return recorder_.finish(std::move(export_files), limit_ns);
}

}  // namespace nccltap
