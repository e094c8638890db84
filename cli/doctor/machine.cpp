#include "cli/doctor/machine.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "cli/doctor/trial.h"

namespace nccltap::doctor {
namespace {

// Such as 550.54.15. Empty where the kernel module does not say, as in some containers.
std::string driver_release() {
  std::ifstream file("/sys/module/nvidia/version");
  std::string release;
  file >> release;
  return release;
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
  const char* const devices = std::getenv("CUDA_VISIBLE_DEVICES");
  return devices != nullptr ? fmt::format(" (CUDA_VISIBLE_DEVICES={})", devices) : "";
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
  if (answers.obstacle) {
    checks.push_back(answers.obstacle->as_check("driver"));
    checks.back().detail += visibility_note();
    return machine;
  }
  const std::string release = driver_release();
  checks.push_back(
      {"driver", Outcome::pass,
       "for CUDA " + machine.cuda_version + (release.empty() ? "" : ", kernel module " + release)});
  machine.gpus = gpus_in(answers);
  if (machine.gpus.empty()) {
    checks.push_back({"gpus", Outcome::fail, "the driver shows none" + visibility_note()});
  } else {
    checks.push_back({"gpus", Outcome::pass, machine.gpus_text() + visibility_note()});
  }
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
