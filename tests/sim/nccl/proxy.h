// A communicator's proxy thread, which tells the plugin when each channel began and ended its work.
#pragma once

#include <list>
#include <memory>

#include "nccl/kernel.h"
#include "nccl/plugin.h"

namespace gpusim::nccl {

class Proxy {
 public:
  explicit Proxy(const Plugin& plugin) : plugin_(plugin) {}

  // `parent` is the plugin's handle for the operation.
  void watch(const LaunchPtr& launch, const Step& step, void* parent, int channels);
  // Returns true once it has reported everything, and its thread has gone.
  bool finish();

 private:
  struct Channel {
    LaunchPtr launch;
    const Step* step;
    void* parent;
    int number;
    int count;
    bool started = false;
    void* event = nullptr;
  };

  void run();
  bool report();
  void report_start(Channel& channel) const;
  void report_end(const Channel& channel) const;

  const Plugin& plugin_;
  std::list<Channel> channels_;
  bool running_ = false;
  bool finishing_ = false;
};

}  // namespace gpusim::nccl
