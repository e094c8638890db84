#include "inputs/liveness.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>

#include "console/console.h"
#include "exporters/bounded_export.h"
#include "journal/reader.h"
#include "model/descriptor.h"

namespace nccltap {
namespace {

// Long enough for two heartbeats.
constexpr std::chrono::seconds kWatchFor{2};
constexpr std::chrono::milliseconds kLookEvery{100};
constexpr std::chrono::minutes kPidIsTrustedFor{1};

using SystemClock = std::chrono::system_clock;

SystemClock::time_point last_write_of(std::span<const std::filesystem::path> journals) {
  SystemClock::time_point latest;
  for (const std::vector<journal::Segment>& segments : journal::find_segments_of_each(journals)) {
    // Opening a file makes NFS ask the server.
    struct stat status {};
    if (!segments.empty() &&
        ::fstat(open_file(segments.back().path, O_RDONLY).get(), &status) == 0) {
      latest = std::max(latest, SystemClock::from_time_t(status.st_mtim.tv_sec) +
                                    std::chrono::nanoseconds(status.st_mtim.tv_nsec));
    }
  }
  return latest;
}

}  // namespace

std::chrono::seconds longest_silence_in(const std::filesystem::path& folder) {
  // Three heartbeats; or the 30 s for which Linux keeps written pages, and a round of its flusher.
  constexpr std::chrono::seconds kUsual{3};
  constexpr std::chrono::seconds kWithHeldWrites{36};
  // NFS, CIFS, SMB2 and FUSE, as linux/magic.h numbers them.
  constexpr auto kTypes =
      std::to_array<std::uint32_t>({0x6969, 0xff534d42, 0xfe534d42, 0x65735546});
  struct statfs system {};
  const bool holds_writes_back =
      ::statfs(folder.c_str(), &system) == 0 &&
      std::ranges::count(kTypes, static_cast<std::uint32_t>(system.f_type)) > 0;
  return holds_writes_back ? kWithHeldWrites : kUsual;
}

bool any_is_running(std::span<const Source* const> journals) {
  Paths elsewhere;
  Paths here;
  for (const Source* journal : journals) {
    const Process& process = journal->rows->process();
    if (!process.exited && (!ran_here(process) || is_running_here(process))) {
      (ran_here(process) ? here : elsewhere).push_back(journal->file);
    }
  }
  // A pid is used again, so the file must be fresh too.
  if (!here.empty() && SystemClock::now() - last_write_of(here) < kPidIsTrustedFor) {
    return true;
  }
  if (elsewhere.empty()) {
    return false;
  }
  const SystemClock::time_point written = last_write_of(elsewhere);
  const SystemClock::time_point until =
      std::min(written, SystemClock::now()) + longest_silence_in(elsewhere.front());
  if (until - SystemClock::now() > 2 * kWatchFor) {
    tell("waiting up to half a minute, since this file system hides whether the job still runs");
  }
  while (SystemClock::now() < until) {
    std::this_thread::sleep_for(kLookEvery);
    if (last_write_of(elsewhere) != written) {
      return true;
    }
  }
  return false;
}

bool ran_here(const Process& process) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return process.pid && process.host == name.data();
}

std::vector<std::string> status_fields_of(std::int64_t pid) {
  std::string status;
  std::ifstream file("/proc/" + std::to_string(pid) + "/stat");
  std::getline(file, status, '\0');
  // "PID (NAME) STATE ...", and the name may hold anything.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  return {std::istream_iterator<std::string>(fields), {}};
}

bool is_running_here(const Process& process) {
  if (!ran_here(process)) {
    return false;
  }
  // A zombie is dead: in a container, often nobody collects it.
  const std::vector<std::string> fields = status_fields_of(process.pid.value_or(0));
  return !fields.empty() && fields.front() != "Z";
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

}  // namespace nccltap
