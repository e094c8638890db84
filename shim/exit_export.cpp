#include "shim/exit_export.h"

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <string_view>

#include "collectors/log.h"
#include "collectors/program/launcher.h"
#include "exporters/bounded_export.h"
#include "model/numbers.h"

namespace nccltap::shim {
namespace {

namespace fs = std::filesystem;

// For ranks that each have a folder of their own, and so cannot see each other's journals.
std::int64_t announced_local_ranks(const Process& process) {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                           "SLURM_STEP_TASKS_PER_NODE"}) {
    // Slurm's is like `8(x2),4`.
    const std::string_view text = variable(name);
    if (const auto ranks = parse_integer<int>(text.substr(0, text.find_first_of("(,")))) {
      return *ranks;
    }
  }
  const bool has_own_folder = variable("NCCL_TAP_DIR").find("%p") != std::string_view::npos;
  return has_own_folder ? process.world_size.value_or(1) : 1;
}

}  // namespace

void export_at_exit(const Config& config, const fs::path& stem, std::int64_t deadline) {
  if (!config.export_csv && !config.export_chrome) {
    return;
  }
  const std::array journal{journal::segment_path(stem, 0)};
  try {
    journal::Reader reader(journal.front());
    const Process& process = reader.process();
    const std::int64_t sharers =
        std::max(count_contemporaries(stem, process), announced_local_ranks(process));
    const ExportShare share{
        .bytes = kHostExportBytes / sharers,
        .deadline = std::chrono::steady_clock::time_point(std::chrono::nanoseconds(deadline))};
    if (!export_within(share, reader, stem, {config.export_csv, config.export_chrome})) {
      log::warn("not all calls were exported at exit. " + reason_for_cut_export() +
                export_command(config.folder, journal));
    }
  } catch (const std::exception& error) {
    log::fault(std::string("cannot export: ") + error.what() +
               ". To try again: " + export_command(config.folder, journal));
  }
}

}  // namespace nccltap::shim
