#include "cli/liveness.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <fstream>
#include <string>
#include <thread>

#include "exporters/bounded_export.h"
#include "journal/reader.h"

namespace nccltap::cli {
namespace {

// Long enough for two heartbeats.
constexpr std::chrono::seconds kWatchFor{2};

bool ran_here(const Process& process) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return process.pid && process.host == name.data();
}

}  // namespace

bool is_running_here(const Process& process) {
  if (!ran_here(process)) {
    return false;
  }
  // "PID (NAME) STATE ...". A zombie is dead: in a container, often nobody collects it.
  std::string status;
  std::ifstream file("/proc/" + std::to_string(process.pid.value_or(0)) + "/stat");
  std::getline(file, status, '\0');
  const std::size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && status[name_end + 2] != 'Z';
}

bool Liveness::may_still_write(const Source& journal) const {
  const Process& process = journal.rows->process();
  if (ran_here(process)) {
    return is_running_here(process);
  }
  if (process.exited) {
    // Its heartbeat has stopped, but it writes its own files for this long.
    const std::chrono::nanoseconds last_beat(process.heartbeat_ns.value_or(0));
    return std::chrono::system_clock::now().time_since_epoch() - last_beat < kHostExportTime;
  }
  std::this_thread::sleep_until(opened_ + kWatchFor);
  return journal::Reader(journal.file).process().heartbeat_ns != process.heartbeat_ns;
}

}  // namespace nccltap::cli
