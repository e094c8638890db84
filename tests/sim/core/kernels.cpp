#include "core/kernels.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/faults.h"
#include "core/immortal.h"
#include "core/lock.h"

namespace gpusim {
namespace {

class Kernel : public Work {
 public:
  Kernel(Time length, std::function<void()> effect) : length_(length), effect_(std::move(effect)) {}

  Time run(Time start, Time /*horizon*/) override {
    if (effect_)
      std::exchange(effect_, nullptr)();
    return later_by(start, length_);
  }

 private:
  Time length_;
  std::function<void()> effect_;
};

class Gate : public Work {
 public:
  explicit Gate(MarkPtr opened) : opened_(std::move(opened)) {}

  Time run(Time start, Time /*horizon*/) override { return std::max(start, opened_->at); }

 private:
  MarkPtr opened_;
};

struct Gates {
  std::vector<MarkPtr> opened;
};

struct Callback {
  std::function<void()> function;
  MarkPtr returned;
};

struct Callbacks {
  std::multimap<Time, Callback> due;
  bool thread_started = false;
};

void run_callbacks() {
  const Locked locked;
  std::multimap<Time, Callback>& due = immortal<Callbacks>().due;
  while (true) {
    wait_until([&] { return !due.empty() && due.begin()->first <= now(); });
    const Callback callback = std::move(due.extract(due.begin()).mapped());
    {
      const Unlocked unlocked;
      callback.function();
    }
    callback.returned->at = now();
    advance();
  }
}

class HostFunction : public Work {
 public:
  explicit HostFunction(std::function<void()> function) : function_(std::move(function)) {}

  Time run(Time start, Time /*horizon*/) override {
    if (!returned_)
      returned_ = call_back_at(start, std::move(function_));
    return returned_->at;
  }

 private:
  std::function<void()> function_;
  MarkPtr returned_;
};

Command holding_the_queue(std::unique_ptr<Work> work) {
  return {.work = std::move(work), .after = {}, .queue_use = QueueUse::holds};
}

}  // namespace

void launch_kernel(const StreamPtr& stream, Time length, std::function<void()> effect) {
  wait_for_room(stream);
  if (length != kNever && has_begun(settings().throttle, *stream->context->device))
    length = static_cast<Time>(static_cast<double>(length) * settings().throttle.factor);
  submit(*stream, NodeKind::work, [length, effect = std::move(effect)](Stream& lane, Replay&) {
    enqueue(lane, holding_the_queue(std::make_unique<Kernel>(length, effect)));
  });
}

int launch_gate(const StreamPtr& stream) {
  const auto opened = std::make_shared<Mark>();
  submit(*stream, NodeKind::work, [opened](Stream& lane, Replay&) {
    enqueue(lane, holding_the_queue(std::make_unique<Gate>(opened)));
  });
  std::vector<MarkPtr>& gates = immortal<Gates>().opened;
  gates.push_back(opened);
  return static_cast<int>(gates.size()) - 1;
}

void open_gate(int gate) {
  Time& opened = immortal<Gates>().opened.at(gate)->at;
  opened = std::min(opened, now());
  advance();
}

MarkPtr call_back_at(Time time, std::function<void()> function) {
  auto returned = std::make_shared<Mark>();
  auto& callbacks = immortal<Callbacks>();
  callbacks.due.emplace(time, Callback{std::move(function), returned});
  if (!std::exchange(callbacks.thread_started, true))
    start_thread("gpusim-callback", run_callbacks);
  return returned;
}

Command host_function(std::function<void()> function) {
  return {.work = std::make_unique<HostFunction>(std::move(function)), .after = {}};
}

void launch_host_function(Stream& stream, std::function<void()> function) {
  submit(stream, NodeKind::host, [function = std::move(function)](Stream& lane, Replay&) {
    enqueue(lane, host_function(function));
  });
}

}  // namespace gpusim
