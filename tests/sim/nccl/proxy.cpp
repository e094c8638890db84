#include "nccl/proxy.h"

#include <algorithm>

#include "core/lock.h"

namespace gpusim::nccl {
namespace {

// The first channel starts with the operation, and the last ends with it. Each differs by this.
constexpr Time kChannelOffset = 32;
constexpr int kRingEntries = 64;

}  // namespace

void Proxy::watch(const LaunchPtr& launch, const Step& step, void* parent, int channels) {
  if (finishing_)
    return;
  for (int number = 0; number < channels; ++number)
    channels_.push_back({launch, &step, parent, number, channels});
  if (running_)
    return;
  running_ = true;
  // It outlives its thread, because the communicator's end waits for finish().
  start_thread("gpusim-proxy", [this] { run(); });
}

bool Proxy::finish() {
  finishing_ = true;
  return !running_;
}

void Proxy::run() {
  const Locked locked;
  while (!finishing_ || !channels_.empty())
    wait_until([&] { return report() || (finishing_ && channels_.empty()); });
  running_ = false;
}

bool Proxy::report() {
  advance();
  bool reported = false;
  for (auto channel = channels_.begin(); channel != channels_.end();) {
    const Launch& launch = *channel->launch;
    const Step& step = *channel->step;
    const bool cut_short = launch.end != kNever && step.end == kNever;
    if (launch.plan->comm->interrupted() || cut_short) {
      channel = channels_.erase(channel);
    } else if (launch.steps.front().start > now()) {
      break;  // Nor has any later launch started.
    } else if (channel->started && step.end <= now()) {
      report_end(*channel);
      channel = channels_.erase(channel);
      reported = true;
    } else {
      // All channels get to start before the first of them ends.
      if (!channel->started && step.start <= now()) {
        report_start(*channel);
        reported = true;
      }
      ++channel;
    }
  }
  return reported;
}

void Proxy::report_start(Channel& channel) const {
  const Step& step = *channel.step;
  Time start = step.start + std::min(channel.number * kChannelOffset, step.cost / 2);
  // The device has written a later operation's start over this one's entry in its ring.
  if (channel.launch->overruns_ring)
    start += kRingEntries * std::min(step.cost, 1000 * kMillisecond);
  EventDescriptor descriptor{.type = kKernelChannel, .parent = channel.parent};
  descriptor.kernel_channel = {static_cast<std::uint8_t>(channel.number),
                               static_cast<std::uint64_t>(gpu_time(start))};
  channel.started = true;
  channel.event = plugin_.start(descriptor);
}

void Proxy::report_end(const Channel& channel) const {
  const Step& step = *channel.step;
  const Time early = std::min((channel.count - 1 - channel.number) * kChannelOffset, step.cost / 2);
  auto timer = static_cast<std::uint64_t>(gpu_time(step.end - early));
  plugin_.record(channel.event, EventState::kernel_channel_stop, &timer);
  plugin_.stop(channel.event);
}

}  // namespace gpusim::nccl
