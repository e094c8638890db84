#include "cli/watch/watch.h"

#include <algorithm>
#include <csignal>
#include <memory>
#include <system_error>
#include <thread>

#include "cli/watch/finding_hook.h"
#include "cli/watch/job_watch.h"
#include "cli/watch/outputs.h"
#include "console/console.h"
#include "console/errors.h"
#include "console/values.h"
#include "inputs/no_calls.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using report::JobState;

constexpr std::int64_t kMegabyte = 1 << 20;
constexpr Duration kLookPeriod = 2s;
// While an answer is pending.
constexpr Duration kEagerPeriod = 500ms;
constexpr Duration kShortestInterval = 50ms;
constexpr Duration kLingerAfterKill = 5min;
// Besides the stall time and the file system's delay.
constexpr Duration kLongestDoubt = 90s;

struct WatchOptions {
  bool once = false;
  bool check = false;
  bool json = false;
  std::optional<std::string> on_finding;
  std::optional<std::string> prometheus_file;
  std::optional<Duration> interval;
  std::optional<Duration> linger;
  JobWatch::Options job{.most_reread_bytes = 256 * kMegabyte};
};

std::atomic<bool> stop_requested = false;

// The first signal lets it write its last word, and a second one kills it.
void stop_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) {
      action.sa_handler = [](int) { stop_requested = true; };
      action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
      sigaction(signal, &action, nullptr);
    }
  }
}

void rest(Duration length) {
  const Clock::time_point end = Clock::now() + length;
  while (!stop_requested && Clock::now() < end) {
    std::this_thread::sleep_for(std::min<Duration>(end - Clock::now(), 100ms));
  }
}

fs::path folder_in(const Words& operands) {
  if (operands.size() != 1 || operands.front().empty()) {
    throw UsageError("name the one folder to watch");
  }
  std::error_code error;
  const fs::file_status status = fs::status(operands.front(), error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw InputError(operands.front() + ": " + error.message());
  }
  if (fs::exists(status) && !fs::is_directory(status)) {
    throw InputError(operands.front() + ": this is not a folder; name the job's NCCL_TAP_DIR");
  }
  const fs::path folder = fs::weakly_canonical(fs::absolute(operands.front()));
  return folder.has_filename() ? folder : folder.parent_path();
}

bool is_pending(const report::LiveStatus& status) {
  return status.state == JobState::unknown || status.state == JobState::stalled;
}

Display::Form form_of(const WatchOptions& options) {
  if (options.json) {
    return Display::Form::json;
  }
  return !options.once && prints_to_terminal() ? Display::Form::screen : Display::Form::text;
}

class WatchLoop {
 public:
  WatchLoop(const fs::path& folder, const WatchOptions& options)
      : options_(options),
        job_(folder, options.job),
        display_(options.interval, form_of(options)),
        status_{.folder = folder.string()} {
    if (options.prometheus_file) {
      metrics_.emplace(*options.prometheus_file);
    }
    if (options.on_finding) {
      hook_.emplace(*options.on_finding);
    }
  }

  int run() {
    stop_on_signals();
    while (true) {
      if (std::optional<report::LiveStatus> status = job_.look(stop_requested)) {
        status_ = std::move(*status);
      }
      first_look_ = first_look_.value_or(Clock::now());
      status_.is_final = stop_requested || is_done();
      publish();
      if (status_.is_final) {
        if (hook_) {
          hook_->finish();
        }
        return exit_status();
      }
      const Duration period = is_pending(status_) ? kEagerPeriod : kLookPeriod;
      rest(std::min(options_.interval.value_or(period), period));
    }
  }

 private:
  [[nodiscard]] bool found_hang() const { return options_.check && !status_.findings.empty(); }

  [[nodiscard]] bool is_done() const {
    if (options_.once) {
      const Duration longest =
          Duration(options_.job.analysis.stall_ns) + job_.patience() + kLongestDoubt;
      return !is_pending(status_) || first_look_ < Clock::now() - longest;
    }
    // Ranks that were killed may be started again by their launcher.
    const Duration usual = status_.state == JobState::exited ? Duration() : kLingerAfterKill;
    return found_hang() || job_.time_since_end() >= options_.linger.value_or(usual);
  }

  void publish() {
    status_.time_ns = Duration(std::chrono::system_clock::now().time_since_epoch()).count();
    if (options_.once && !status_.is_final) {
      return;
    }
    if (metrics_) {
      metrics_->write(status_);
    }
    if (hook_) {
      hook_->offer(status_);
    }
    if (options_.once && status_.state == JobState::waiting && !stop_requested) {
      throw InputError(status_.problems.empty()
                           ? "no journal in " + status_.folder + " records an NCCL call.\n" +
                                 likely_reasons_for_no_calls()
                           : status_.problems.front());
    }
    if (options_.prometheus_file != "-") {
      display_.offer(status_);
    }
  }

  [[nodiscard]] int exit_status() const {
    if (found_hang()) {
      return kFoundSomething;
    }
    return options_.once && metrics_ && metrics_->is_failing() ? kUnusable : kDone;
  }

  const WatchOptions& options_;
  JobWatch job_;
  Display display_;
  std::optional<MetricsFile> metrics_;
  std::optional<FindingHook> hook_;
  report::LiveStatus status_;
  std::optional<Clock::time_point> first_look_;
};

Duration interval_from(const std::string& text) {
  const Duration interval(seconds_as_ns(text));
  if (interval < kShortestInterval) {
    throw UsageError("expected at least 0.05 seconds, not '" + text + "'");
  }
  return interval;
}

Duration linger_from(const std::string& text) {
  return equal_ignoring_case(text, "forever") ? Duration::max() : Duration(seconds_as_ns(text));
}

std::int64_t megabytes_from(const std::string& text) {
  return text == "0" ? 0 : positive_number(text) * kMegabyte;
}

}  // namespace

void add_watch(CommandLine& command_line) {
  const Subcommand watch =
      command_line.add("watch", "Follow a running job: rates, lateness, and who hangs it",
                       "  nccltap watch nccltap-out\n"
                       "  nccltap watch nccltap-out --check --stall 120 --prometheus job.prom");
  const auto options = std::make_shared<WatchOptions>();
  watch.operands("DIR", "The job's NCCL_TAP_DIR, which need not exist yet");
  watch.flag("--once", "Show the present state, and end", options->once);
  watch.flag("--check", "End with status 1 as soon as the job hangs", options->check);
  watch.flag("--json", "Print one JSON object a line instead of text", options->json);
  watch.option("--on-finding", "COMMAND", "Run this for each new finding, which is its input",
               [options](const std::string& command) { options->on_finding = command; });
  watch.option(
      "--stall", "SECONDS", "An operation unfinished for longer is a hang (30)",
      [options](const std::string& text) { options->job.analysis.stall_ns = seconds_as_ns(text); });
  watch.option("--prometheus", "FILE", "Keep this node-exporter text file current",
               [options](const std::string& file) { options->prometheus_file = file; });
  watch.option("--interval", "SECONDS", "Between tables (2 on a terminal, else 30)",
               [options](const std::string& text) { options->interval = interval_from(text); });
  watch.option("--linger", "SECONDS",
               "Wait this long for a restart, or forever (0; 300 if ranks were killed)",
               [options](const std::string& text) { options->linger = linger_from(text); });
  watch.option("--reread-mb", "N", "The most to read again for a deadlock or a mismatch (256)",
               [options](const std::string& text) {
                 options->job.most_reread_bytes = megabytes_from(text);
               });
  watch.action([options](const Words& operands) {
    if (options->prometheus_file == "") {
      throw UsageError("--prometheus: name a file, or - for standard output");
    }
    if (options->json && options->prometheus_file == "-") {
      throw UsageError("--json and --prometheus - would both write to standard output");
    }
    if (options->on_finding == "") {
      throw UsageError("--on-finding: name a command");
    }
    options->job.judges_the_past = options->once;
    return WatchLoop(folder_in(operands), *options).run();
  });
}

}  // namespace nccltap::cli
