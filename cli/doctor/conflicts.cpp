#include "cli/doctor/conflicts.h"

#include <fmt/core.h>

#include "collectors/program/launcher.h"
#include "launcher/preload.h"
#include "shim/settings/settings.h"

namespace nccltap::doctor {
namespace {

bool has_one_queue() {
  return variable("CUDA_DEVICE_MAX_CONNECTIONS") == "1";
}

Check check_settings() {
  const shim::Settings settings = shim::read_settings();
  if (!settings.complaints.empty()) {
    std::string detail;
    for (const std::string& complaint : settings.complaints) {
      detail += (detail.empty() ? "" : " ") + complaint;
    }
    return {"settings", Outcome::fail, detail};
  }
  if (settings.config.level == Level::off) {
    return {"settings", Outcome::warn, "NCCL_TAP_LEVEL=off: nothing would be recorded"};
  }
  return {"settings", Outcome::pass, "no NCCL_TAP_* variable is wrong"};
}

Check check_preloads() {
  std::string others;
  for (const std::string& entry : preloads_of_others()) {
    others += (others.empty() ? "" : ", ") + entry;
  }
  if (others.empty()) {
    return {"preloads", Outcome::pass, "LD_PRELOAD holds no other library"};
  }
  return {"preloads", Outcome::warn,
          fmt::format("LD_PRELOAD holds {}. One that wraps NCCL or dlsym adds to calls' times, and "
                      "can hide calls if it comes first. The measurements keep them loaded",
                      others)};
}

Check check_injection() {
  for (const char* name : {"NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH"}) {
    if (const std::string_view tool = variable(name); !tool.empty()) {
      return {
          "injection", Outcome::warn,
          fmt::format("{}={}: that tool adds to each call's cost, and if it takes the job's NVTX "
                      "ranges, nccltap cannot",
                      name, tool)};
    }
  }
  return {"injection", Outcome::pass, "no tool is injected into NVTX or CUDA"};
}

Check check_queues() {
  if (times_events_on_one_queue()) {
    return {"queues", Outcome::warn,
            "NCCL_TAP_TIMING=events under CUDA_DEVICE_MAX_CONNECTIONS=1 can stop compute from "
            "overlapping communication. Use auto, poll or kernel"};
  }
  if (has_one_queue()) {
    return {"queues", Outcome::note,
            "CUDA_DEVICE_MAX_CONNECTIONS=1: `auto` polls, to about 1 ms. `kernel` is exact"};
  }
  return {"queues", Outcome::pass, "CUDA_DEVICE_MAX_CONNECTIONS is not 1"};
}

Check check_launch_blocking(const char* name) {
  const std::string_view value = variable(name);
  if (value.empty() || value == "0") {
    return {"launch_blocking", Outcome::pass, fmt::format("{} is off", name)};
  }
  return {"launch_blocking", Outcome::warn,
          fmt::format("{}={}: each call waits for its kernel, so nothing overlaps "
                      "and times are not those of a normal run",
                      name, value)};
}

}  // namespace

std::optional<std::string> check_plugin_slot(Prober& prober, Checks& checks) {
  const Answers answers = prober.ask({"plugin", prober.library()});
  if (answers.obstacle) {
    checks.push_back(answers.obstacle->as_check("profiler_plugin"));
    return std::nullopt;
  }
  std::string other = answers.text("other");
  if (other.empty()) {
    checks.push_back({"profiler_plugin", Outcome::pass, "NCCL's slot is free for the library"});
    return std::nullopt;
  }
  const bool is_needed = shim::read_settings().config.timing == TimingMode::kernel;
  checks.push_back({"profiler_plugin", is_needed ? Outcome::fail : Outcome::warn,
                    fmt::format("NCCL's one slot is taken by {}, so NCCL_TAP_TIMING=kernel falls "
                                "back, and rows lack algorithm and protocol",
                                other)});
  return other;
}

void check_conflicts(Checks& checks) {
  checks.insert(checks.end(), {check_preloads(), check_injection(), check_queues(),
                               check_launch_blocking("CUDA_LAUNCH_BLOCKING"), check_settings()});
}

void check_conflicts_on_amd(Checks& checks) {
  const bool is_needed = shim::read_settings().config.timing == TimingMode::kernel;
  const Check plugin{"profiler_plugin", is_needed ? Outcome::fail : Outcome::note,
                     "RCCL's is not used, so NCCL_TAP_TIMING=kernel falls back, and rows lack "
                     "algorithm and protocol"};
  checks.insert(checks.end(), {plugin, check_preloads(),
                               check_launch_blocking("HIP_LAUNCH_BLOCKING"), check_settings()});
}

bool times_events_on_one_queue() {
  return has_one_queue() && shim::read_settings().config.timing == TimingMode::events;
}

}  // namespace nccltap::doctor
