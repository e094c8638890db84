// Which events NCCL gives its profiler plugin, in what order, and on which thread.
#pragma once

#include <map>
#include <memory>

#include "core/stream.h"
#include "nccl/kernel.h"
#include "nccl/plugin.h"
#include "nccl/proxy.h"
#include "nccl/work_counter.h"

namespace gpusim::nccl {

// The event that spans an outermost group, from its first operation on.
struct GroupEvent {
  std::shared_ptr<Profiler> profiler;
  void* handle = nullptr;

  void note_ending() const;
  void stop() const;
};

class Profiler : public std::enable_shared_from_this<Profiler> {
 public:
  explicit Profiler(std::unique_ptr<Plugin> plugin)
      : plugin_(std::move(plugin)), proxy_(*plugin_) {}

  const Plugin& plugin() const { return *plugin_; }

  // Within the application's call. The handles stay in the task, as parents of later events.
  void report_call(Task& task, const Communicator& comm, GroupEvent& group, int depth,
                   bool captured);

  // Puts the plan's kernel on the stream, with the events that surround a launch.
  void launch(Stream& stream, const PlanPtr& plan);

  // Returns true once the plugin has heard everything, and has been finalized.
  bool finish();

 private:
  struct Started {
    void* event;
    std::size_t task;
    bool has_channels;
    bool sends_to_itself = false;
  };

  bool needs_host_callback(const Plan& plan, const Stream& stream) const;
  static void submit_after_host_callback(Stream& stream, const PlanPtr& plan);
  // `launch` is null while the plan is only being captured.
  void report_operations(const Plan& plan, const LaunchPtr& launch, bool is_captured);
  void hand_to_proxy(const std::vector<Started>& started, const LaunchPtr& launch,
                     bool is_captured);
  void count_unreported_broadcasts(const Plan& plan);
  EventDescriptor describe_collective(const Task& task, void* group, bool counts);

  std::unique_ptr<Plugin> plugin_;
  Proxy proxy_;
  WorkCounter counter_;
  // NCCL's planner.persistent: whether the latest launch was a capture.
  bool last_launch_was_captured_ = false;
  std::shared_ptr<Timeline> host_stream_ = std::make_shared<Timeline>(nullptr);
  std::map<Function, std::uint64_t> sequence_numbers_;
};

}  // namespace gpusim::nccl
