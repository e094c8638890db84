#include "launcher/rank_watch.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <string>
#include <system_error>

#include "inputs/liveness.h"
#include "journal/block_builder.h"
#include "journal/segments.h"
#include "model/ending_facts.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

// Nothing if it lives, or has been collected already.
std::optional<int> status_of_dying(std::int64_t pid) {
  // Counted from the state, which proc(5) calls field 3.
  constexpr std::size_t kFlags = 6;
  constexpr std::size_t kExitCode = 49;
  constexpr unsigned kIsExiting = 0x4;
  const std::vector<std::string> fields = status_fields_of(pid);
  const bool is_dying = fields.size() > kExitCode &&
                        (parse_integer<unsigned>(fields[kFlags]).value_or(0) & kIsExiting) != 0;
  return is_dying ? parse_integer<int>(fields[kExitCode]) : std::nullopt;
}

void append_facts(const fs::path& first_segment, std::span<const Fact> facts) {
  std::string bytes;
  journal::BlockBuilder block(journal::BlockKind::facts, bytes);
  for (const Fact& known : facts) {
    const std::string text = known.name + '=' + known.value;
    block.add(journal::Note{.device = journal::kNone, .text = text});
  }
  block.seal();
  const fs::path last = journal::find_segments(first_segment).back().path;
  write_fully(open_or_throw(last, O_WRONLY | O_APPEND).get(), bytes, last);
}

}  // namespace

RankWatch::RankWatch() : events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  std::error_code no_folder;
  std::string name =
      fs::absolute(fs::temp_directory_path(no_folder) / "nccltap-run-XXXXXX", no_folder);
  if (mkdtemp(name.data()) == nullptr) {
    return;
  }
  folder_ = name;
  inotify_add_watch(events_.get(), name.c_str(), IN_CREATE | IN_CLOSE_WRITE);
  fcntl(events_.get(), F_SETSIG, SIGCHLD);
  fcntl(events_.get(), F_SETFL, O_NONBLOCK | O_ASYNC);
  fcntl(events_.get(), F_SETOWN, getpid());
}

RankWatch::~RankWatch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void RankWatch::tell_of_stop() {
  was_told_to_stop_ = true;
  if (std::error_code ignored; !folder_.empty()) {
    fs::create_directory(folder_ / kStopEntry, ignored);
  }
}

void RankWatch::note_deaths() {
  std::set<std::int64_t> gone;
  alignas(inotify_event) std::array<char, sizeof(inotify_event) + NAME_MAX + 1> buffer{};
  for (ssize_t size = 0; (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto* const event = reinterpret_cast<const inotify_event*>(next);
      next += sizeof(inotify_event) + event->len;
      if (const auto pid = parse_integer<std::int64_t>(event->len > 0 ? event->name : "")) {
        ((event->mask & IN_CREATE) != 0 ? alive_ : gone).insert(*pid);
      }
    }
  }
  std::erase_if(alive_, [&](std::int64_t pid) {
    const std::optional<int> status = status_of_dying(pid);
    if (status && !was_told_to_stop_) {
      const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
      deaths_[pid] = {.time_ns = now.count(), .status = *status};
    }
    return status || gone.contains(pid);
  });
}

bool RankWatch::record_deaths(std::span<const Source> journals) const {
  bool has_recorded = false;
  for (const Source& journal : journals) {
    const Process& process = journal.rows->process();
    const auto death = deaths_.find(process.pid.value_or(0));
    if (death == deaths_.end() || process.exited || !ran_here(process)) {
      continue;
    }
    const auto [time_ns, status] = death->second;
    const bool was_killed = WIFSIGNALED(status);
    const std::array facts{
        Fact{.name = std::string(fact::kDied), .value = std::to_string(time_ns)},
        Fact{.name = std::string(was_killed ? fact::kExitSignal : fact::kExitStatus),
             .value = std::to_string(was_killed ? WTERMSIG(status) : WEXITSTATUS(status))}};
    try {
      append_facts(journal.file, facts);
      has_recorded = true;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // As on a full disk. The report then has only the rank's own record.
    }
  }
  return has_recorded;
}

}  // namespace nccltap
