#include "collectors/program/launcher.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "model/numbers.h"

namespace nccltap {
namespace {

struct LauncherVariables {
  const char* name;
  const char* rank;
  const char* world_size;
  const char* local_rank;
};

// Innermost first: torchrun's workers under Slurm all inherit one SLURM_PROCID.
constexpr std::array kLaunchers{
    LauncherVariables{"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"},
    LauncherVariables{"openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                      "OMPI_COMM_WORLD_LOCAL_RANK"},
    LauncherVariables{"mpich", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    LauncherVariables{"slurm", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"},
};

std::optional<int> count_in(const char* name) {
  const std::optional<int> value = parse_integer<int>(variable(name));
  return value >= 0 ? value : std::nullopt;
}

// Empty unless it tells this attempt from others: the master's address and port do not.
std::string job_name() {
  const std::string restarts(variable("TORCHELASTIC_RESTART_COUNT"));
  const std::string suffix = restarts.empty() ? "" : "/" + restarts;
  const std::string run(variable("TORCHELASTIC_RUN_ID"));
  if (!run.empty() && variable("LOCAL_WORLD_SIZE") == variable("WORLD_SIZE")) {
    return "torchrun:" + host_name() + ':' + std::to_string(getppid()) + suffix;
  }
  if (const std::string name(variable("PMIX_NAMESPACE")); !name.empty()) {
    return "pmix:" + name + suffix;
  }
  const std::string step(variable("SLURM_STEP_ID"));
  if (!step.empty() && count_in("SLURM_NTASKS") > 1) {
    return "slurm:" + std::string(variable("SLURM_JOB_ID")) + '.' + step + suffix;
  }
  return "";
}

}  // namespace

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

LauncherInfo read_launcher() {
  LauncherInfo info;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) {
      info.facts.push_back({.name = std::string(name), .value = std::string(value)});
    }
  };
  for (const LauncherVariables& launcher : kLaunchers) {
    const LauncherRank place{count_in(launcher.rank), count_in(launcher.world_size)};
    if (place.rank && (!place.world_size || place.rank < place.world_size)) {
      // A batch script is task 0 and no step, and all that it starts inherits that.
      const bool is_batch_script = launcher.name == std::string_view("slurm") && place.rank == 0 &&
                                   variable("SLURM_STEP_ID").empty();
      info.place = is_batch_script ? LauncherRank{} : place;
      add(fact::kLauncher, launcher.name);
      add(fact::kLocalRank, variable(launcher.local_rank));
      break;
    }
  }
  add(fact::kJob, job_name());
  return info;
}

}  // namespace nccltap
