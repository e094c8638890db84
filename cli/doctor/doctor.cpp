#include "cli/doctor/doctor.h"

#include <algorithm>
#include <csignal>
#include <memory>

#include "cli/doctor/conflicts.h"
#include "cli/doctor/folder.h"
#include "cli/doctor/health.h"
#include "cli/doctor/presentation.h"
#include "console/console.h"
#include "console/errors.h"
#include "console/values.h"

namespace nccltap::cli {
namespace {

struct DoctorOptions {
  bool json = false;
  std::string nccl;
  Words modes{"events", "poll", "kernel", "host"};
  std::chrono::seconds time_limit{55};
};

Words modes_in(const std::string& text) {
  Words modes;
  for (const std::string& word : split_at_commas(text)) {
    const std::string mode = one_of(word, {"events", "poll", "kernel", "host", "none"});
    if (mode != "none" && std::ranges::find(modes, mode) == modes.end()) {
      modes.push_back(mode);
    }
  }
  return modes;
}

doctor::Diagnosis diagnose(const DoctorOptions& options) {
  doctor::Prober prober(options.time_limit);
  doctor::Diagnosis diagnosis;
  auto& [site, checks] = diagnosis;
  site.machine = doctor::inspect_machine(prober, checks);
  doctor::Checks of_libraries{doctor::check_library(prober)};
  site.nccl = doctor::find_nccl(prober, options.nccl, !site.machine.gpus.empty(), of_libraries);
  if (site.nccl && site.nccl->is_rccl) {
    checks.clear();
    site.machine = doctor::inspect_amd_machine(prober, site.nccl->path, checks);
  }
  checks.insert(checks.end(), of_libraries.begin(), of_libraries.end());
  if (site.uses_rccl()) {
    doctor::check_conflicts_on_amd(checks);
  } else {
    site.other_plugin = doctor::check_plugin_slot(prober, checks);
    doctor::check_conflicts(checks);
  }
  checks.push_back(doctor::check_output_folder());
  checks.push_back(site.machine.gpus.empty() || site.uses_rccl()
                       ? doctor::Check{"health.gpus", doctor::Outcome::note,
                                       "not read: NVML needs an NVIDIA GPU"}
                       : doctor::check_gpu_health(prober));
  checks.push_back(doctor::check_port_health(prober));

  if (!options.json && !site.machine.gpus.empty() && !site.uses_rccl() && !options.modes.empty()) {
    tell("measuring, for at most " + std::to_string(options.time_limit.count()) + " s");
  }
  const doctor::Checks measured = doctor::measure_modes(prober, site, options.modes);
  checks.insert(checks.end(), measured.begin(), measured.end());
  return diagnosis;
}

int run_doctor(const DoctorOptions& options) {
  try {
    const doctor::Diagnosis diagnosis = diagnose(options);
    print(options.json ? doctor::json_of(diagnosis) : doctor::text_of(diagnosis));
    return diagnosis.count(doctor::Outcome::fail) > 0 ? kFoundSomething : kDone;
  } catch (const Interrupted& interrupted) {
    // Only now that the temporary files are gone.
    std::raise(interrupted.signal());
    throw;
  }
}

}  // namespace

void add_doctor(CommandLine& command_line) {
  const Subcommand command =
      command_line.add("doctor", "Check whether tracing works here, how exactly, and at what cost",
                       "  nccltap doctor\n"
                       "  nccltap doctor --nccl /opt/nccl/lib/libnccl.so.2 --json");
  const auto options = std::make_shared<DoctorOptions>();
  command.flag("--json", "Print one JSON object instead of text", options->json);
  command.option("--nccl", "PATH", "The NCCL or RCCL library that your job loads",
                 [options](const std::string& path) { options->nccl = path; });
  command.option("--modes", "LIST", "Which of events,poll,kernel,host to measure (all), or none",
                 [options](const std::string& text) { options->modes = modes_in(text); });
  command.option("--time-limit", "SECONDS", "For everything (55); one measurement gets a third",
                 [options](const std::string& text) {
                   options->time_limit = std::chrono::seconds(positive_number(text));
                 });
  command.action([options](const Words& operands) {
    if (!operands.empty()) {
      throw UsageError("doctor takes only options, not " + operands.front());
    }
    return run_doctor(*options);
  });
}

}  // namespace nccltap::cli
