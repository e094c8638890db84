// The child process of `nccltap doctor`: all that can hang or crash happens here.
#include <cstdio>
#include <exception>
#include <functional>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/doctor/probe/experiments.h"
#include "cli/doctor/probe/health.h"
#include "cli/doctor/probe/hip.h"
#include "cli/doctor/probe/peers.h"
#include "cli/doctor/probe/protocol.h"
#include "collectors/health/nvml.h"
#include "shim/settings/plugin_slot.h"

namespace nccltap::probe {
namespace {

using Words = std::span<const std::string>;

constexpr const char* kUsage =
    "this is run by `nccltap doctor`, as: driver | hip RCCL | version NCCL | plugin LIBRARY | "
    "nvml | ports | call-once STAND_IN | stand-in STAND_IN 0 EXPERIMENT... | "
    "nccl NCCL 0|0,0|0,1 EXPERIMENT... | peers NCCL";

void answer(const std::string& key, const std::string& value) {
  // On a line of its own whatever others have printed, and out before any crash.
  const std::string line = '\n' + std::string(kAnswerPrefix) + key + ' ' + value + '\n';
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

void answer(const std::string& key, std::int64_t value) {
  answer(key, std::to_string(value));
}

void answer(const std::vector<GpuDescription>& gpus) {
  for (const GpuDescription& gpu : gpus) {
    answer("gpu", gpu.name);
    answer("capability", std::to_string(gpu.major) + '.' + std::to_string(gpu.minor));
    answer("mebibytes", static_cast<std::int64_t>(gpu.bytes >> 20));
  }
}

void answer(const std::vector<SensorTrial>& trials) {
  for (const SensorTrial& trial : trials) {
    answer("name", trial.name);
    answer("signs", trial.signs);
    answer("amiss", trial.amiss);
    answer("clock_mhz", trial.clock_mhz);
    answer("state_ns", trial.state_ns);
    answer("counters_ns", trial.counters_ns);
  }
}

void describe_nvml() {
  try {
    answer(try_gpu_sensors());
  } catch (const nvml::Unavailable& error) {
    answer("absent", error.what());
  }
}

void describe_driver() {
  try {
    answer("version", driver_version());
  } catch (const LoadError& error) {
    answer("absent", error.what());
    return;
  }
  answer(describe_gpus());
}

void describe_hip(const std::string& name) {
  const SharedObject rccl(name);
  answer("version", hip_version(rccl));
  answer(describe_amd_gpus(rccl));
}

void describe_nccl(const std::string& name) {
  if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
    answer("preloaded", "yes");
  }
  const SharedObject library(name);
  answer("path", library.path());
  answer("version", nccl_version(library));
  answer("is_rccl", uses_hip(library) ? 1 : 0);
}

// This may load the other plugin.
void describe_plugin_slot(const std::string& own_library) {
  if (const auto other = shim::other_profiler_plugin(own_library)) {
    answer("other", *other);
  }
}

void call_without_gpu(const std::string& stand_in) {
  Communicators communicators(stand_in, {0});
  const Communicators::Operands no_work;
  communicators.all_reduce({&no_work, 1}, kPlainCount);
  communicators.destroy();
  answer("calls", communicators.calls_made());
}

void run_experiment(Workload& workload, const std::string& name) {
  if (name == "cost") {
    const CallCost cost = time_brief_calls(workload);
    answer("caller_ns", cost.caller_ns);
    answer("finished_ns", cost.finished_ns);
  } else if (name == "lengths") {
    call_for_known_lengths(workload);
  } else if (name == "overlap") {
    answer("both_ns", time_call_and_compute(workload));
  } else {
    throw std::invalid_argument("the experiments are cost, lengths and overlap");
  }
}

void run_experiments(Workload& workload, Words names) {
  warm_up(workload);
  for (const std::string& name : names) {
    run_experiment(workload, name);
  }
  workload.verify();
  workload.communicators().destroy();
  answer("calls", workload.communicators().calls_made());
}

void be_peer(const std::string& library, const Peer& peer) {
  const PeerResult result = wait_for_late_peer(library, peer);
  answer("calls", result.calls);
  if (peer.rank == 0) {
    answer("waited_ns", result.waited_ns);
  }
}

std::vector<int> devices_in(const std::string& list) {
  std::vector<int> devices;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    devices.push_back(std::stoi(word));
  }
  return devices;
}

int status_of(const std::function<void()>& task) {
  try {
    task();
    return 0;
  } catch (const std::exception& error) {
    answer("error", error.what());
    return 1;
  }
}

void run(Words words) {
  const std::string task = words.empty() ? "" : words[0];
  if (task == "driver") {
    describe_driver();
  } else if (task == "nvml") {
    describe_nvml();
  } else if (task == "ports") {
    answer(try_port_sensors());
  } else if (task == "hip" && words.size() == 2) {
    describe_hip(words[1]);
  } else if (task == "version" && words.size() == 2) {
    describe_nccl(words[1]);
  } else if (task == "plugin" && words.size() == 2) {
    describe_plugin_slot(words[1]);
  } else if (task == "call-once" && words.size() == 2) {
    call_without_gpu(words[1]);
  } else if (task == "stand-in" && words.size() >= 3) {
    StandInWorkload workload(words[1]);
    run_experiments(workload, words.subspan(3));
  } else if (task == "nccl" && words.size() >= 3) {
    NcclWorkload workload(words[1], devices_in(words[2]));
    run_experiments(workload, words.subspan(3));
  } else if (task == "peers" && words.size() == 2) {
    run_two_processes(
        [&](const Peer& peer) { return status_of([&] { be_peer(words[1], peer); }); });
  } else {
    throw std::invalid_argument(kUsage);
  }
}

}  // namespace
}  // namespace nccltap::probe

int main(int argc, char** argv) {
  return nccltap::probe::status_of(
      [&] { nccltap::probe::run(std::vector<std::string>(argv + 1, argv + argc)); });
}
