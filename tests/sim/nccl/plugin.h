// Loading a profiler plugin, and calling it. Every call lets go of the lock.
#pragma once

#include <memory>

#include "nccl/profiler_abi.h"

namespace gpusim::nccl {

struct Communicator;

// One communicator's use of the plugin.
class Plugin {
 public:
  // Null if there is no plugin, or it declines.
  static std::unique_ptr<Plugin> attach(const Communicator& comm);
  // Finalizes, and unloads the plugin after its last communicator. Later calls do nothing.
  void detach();

  // The events that the plugin wants now.
  static int mask();

  // Returns the plugin's handle, which may be null.
  void* start(EventDescriptor descriptor) const;
  void stop(void* event) const;
  void record(void* event, EventState state, std::uint64_t* timer = nullptr) const;

 private:
  const PluginTable* table_ = nullptr;
  bool is_v4_ = false;
  void* context_ = nullptr;
};

}  // namespace gpusim::nccl
