#include "cli/doctor/machine.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>

#include "cli/doctor/trial.h"

namespace nccltap::doctor {
namespace {

// With a release such as 550.54.15. Empty where the kernel module does not say, as in some
// containers.
std::string module_note(const std::string& module) {
  std::ifstream file("/sys/module/" + module + "/version");
  std::string release;
  file >> release;
  return release.empty() ? "" : ", kernel module " + release;
}

std::vector<GpuInfo> gpus_in(const Answers& answers) {
  const Words names = answers.all("gpu");
  const Words capabilities = answers.all("capability");
  const Words sizes = answers.all("mebibytes");
  std::vector<GpuInfo> gpus;
  gpus.reserve(sizes.size());
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    gpus.push_back({.name = names.at(index),
                    .capability = capabilities.at(index),
                    .mebibytes = parse_integer<std::int64_t>(sizes[index]).value_or(0)});
  }
  return gpus;
}

std::string visibility_note() {
  std::string note;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    const char* const devices = std::getenv(name);
    note += devices != nullptr ? fmt::format(" ({}={})", name, devices) : "";
  }
  return note;
}

void check_driver_and_gpus(const Answers& answers, Check if_it_starts, Machine& machine,
                           Checks& checks) {
  if (answers.obstacle) {
    checks.push_back(answers.obstacle->as_check("driver"));
    checks.back().detail += visibility_note();
    return;
  }
  checks.push_back(std::move(if_it_starts));
  machine.gpus = gpus_in(answers);
  if (machine.gpus.empty()) {
    checks.push_back({"gpus", Outcome::fail, "the driver shows none" + visibility_note()});
  } else {
    checks.push_back({"gpus", Outcome::pass, machine.gpus_text() + visibility_note()});
  }
}

}  // namespace

std::string Machine::gpus_text() const {
  std::map<std::string, int> counts;
  for (const GpuInfo& gpu : gpus) {
    ++counts[gpu.name];
  }
  std::string text;
  for (const auto& [name, count] : counts) {
    text += fmt::format("{}{} x {}", text.empty() ? "" : ", ", count, name);
  }
  return text;
}

Machine inspect_machine(Prober& prober, Checks& checks) {
  const Answers answers = prober.ask({"driver"});
  if (const std::string absent = answers.text("absent"); !absent.empty()) {
    checks.push_back({"driver", Outcome::not_checked,
                      "there is none, so calls would get no GPU times here: " + absent});
    return {};
  }
  Machine machine;
  if (const std::int64_t version = answers.number("version"); version > 0) {
    machine.cuda_version = fmt::format("{}.{}", version / 1000, version / 10 % 100);
  }
  const std::string detail = "for CUDA " + machine.cuda_version + module_note("nvidia");
  check_driver_and_gpus(answers, {"driver", Outcome::pass, detail}, machine, checks);
  return machine;
}

Machine inspect_amd_machine(Prober& prober, const std::string& rccl, Checks& checks) {
  constexpr std::int64_t kFirstWithoutFences = 50'600'000;
  const Answers answers = prober.ask({"hip", rccl});
  const std::int64_t version = answers.number("version");
  Machine machine;
  if (version > 0) {
    machine.hip_version = fmt::format("{}.{}", version / 10'000'000, version / 100'000 % 100);
  }
  Check driver{"driver", Outcome::pass, "for HIP " + machine.hip_version + module_note("amdgpu")};
  if (version < kFirstWithoutFences) {
    driver.outcome = Outcome::warn;
    driver.detail += "; calls get GPU times from ROCm 5.6 on";
  }
  check_driver_and_gpus(answers, driver, machine, checks);
  return machine;
}

Check check_library(Prober& prober) {
  const Subject subject{.kind = Subject::Kind::no_gpu, .library = prober.stand_in()};
  const Trial trial = run_trial(prober, {.subject = subject, .mode = "host"});
  if (trial.obstacle) {
    return trial.obstacle->as_check("library");
  }
  return {"library", Outcome::pass, prober.library().string() + " loads, and records a call"};
}

}  // namespace nccltap::doctor
