#include "cli/doctor/presentation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "model/vocabulary.h"
#include "report/json_document.h"
#include "report/terminal.h"

namespace nccltap::doctor {
namespace {

using report::Json;

// In the order of Outcome.
constexpr std::array kJsonWords{"pass", "note", "warn", "fail", "not_checked"};
constexpr std::array kTextWords{"ok", "note", "warning", "FAILED", "not checked"};

std::string verdict_of(const Diagnosis& diagnosis) {
  const Machine& machine = diagnosis.site.machine;
  const std::string where =
      machine.gpus.empty() ? "With no GPU to measure on" : "On " + machine.gpus_text();
  return fmt::format("{}: {} failed, {} passed, {} with a warning, {} not checked.", where,
                     diagnosis.count(Outcome::fail), diagnosis.count(Outcome::pass),
                     diagnosis.count(Outcome::warn), diagnosis.count(Outcome::not_checked));
}

Json check_json(const Check& check) {
  Json figures = Json::object();
  for (const auto& [name, value] : check.figures) {
    figures[name] = value;
  }
  return {{"name", check.name},
          {"status", kJsonWords[static_cast<std::size_t>(check.outcome)]},
          {"detail", check.detail},
          {"figures", figures}};
}

Json gpu_json(const GpuInfo& gpu) {
  return {{"name", gpu.name}, {"capability", gpu.capability}, {"memory_mib", gpu.mebibytes}};
}

Json nccl_json(const std::optional<Nccl>& nccl) {
  if (!nccl) {
    return {};
  }
  return {{"path", nccl->path}, {"version", nccl->version_text()}, {"source", nccl->source}};
}

}  // namespace

int Diagnosis::count(Outcome outcome) const {
  return static_cast<int>(std::ranges::count(checks, outcome, &Check::outcome));
}

std::string text_of(const Diagnosis& diagnosis) {
  std::string text;
  for (const Check& check : diagnosis.checks) {
    const char* const word = kTextWords[static_cast<std::size_t>(check.outcome)];
    text += report::paragraph(check.detail, fmt::format("{:<12}{:<26}", word, check.name));
  }
  return text + '\n' + report::paragraph(verdict_of(diagnosis));
}

std::string json_of(const Diagnosis& diagnosis) {
  const Site& site = diagnosis.site;
  report::JsonDocument document;
  document.add("schema", 1);
  document.add("nccltap_version", version());
  document.add("verdict", verdict_of(diagnosis));
  document.add("failed", diagnosis.count(Outcome::fail));
  document.add("cuda_version", report::or_null(site.machine.cuda_version));
  document.add("hip_version", report::or_null(site.machine.hip_version));
  document.add_list("gpus", site.machine.gpus, gpu_json);
  document.add("nccl", nccl_json(site.nccl));
  document.add_list("checks", diagnosis.checks, check_json);
  return std::move(document).finish();
}

}  // namespace nccltap::doctor
