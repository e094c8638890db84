#include <fmt/core.h>

#include <map>
#include <set>
#include <string_view>

#include "model/numbers.h"
#include "report/live.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

using analysis::Traffic;

constexpr std::size_t kMostRanksAtFault = 16;

double seconds(double nanoseconds) {
  return nanoseconds / kSecond;
}

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format(",{}=\"", name);
  for (const char letter : printable(value)) {
    if (letter == '\\' || letter == '"') {
      text += '\\';
    }
    text += letter;
  }
  return text + '"';
}

// Every series carries the folder, so that several watches can share one collector's directory.
class Page {
 public:
  explicit Page(const std::string& folder) : own_label_(label("dir", folder).substr(1)) {}

  void begin(std::string_view name, std::string_view help) {
    name_ = fmt::format("nccltap_{}", name);
    const std::string_view type = name.ends_with("_total") ? "counter" : "gauge";
    heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  void add(double value, const std::string& labels = "") {
    text_ += heading_ + fmt::format("{}{{{}{}}} {}\n", name_, own_label_, labels, value);
    heading_.clear();
  }

  void add_alone(std::string_view name, std::string_view help, double value) {
    begin(name, help);
    add(value);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string own_label_;
  std::string name_;
  std::string heading_;
  std::string text_;
};

void add_watch(const LiveStatus& status, Page& page) {
  page.add_alone("watch_timestamp_seconds", "When this file was written.", seconds(status.time_ns));
  page.add_alone("watch_running", "0 once the watch has ended.", status.is_final ? 0 : 1);
  page.add_alone("watch_read_bytes_total", "Bytes of journals read.", status.bytes_read);
  page.add_alone("watch_unreadable_files", "Journals and folders that cannot be read.",
                 status.problems.size());
}

void add_job(const LiveStatus& status, Page& page) {
  page.begin("job_state", "1 for the state that the job is in.");
  for (int number = 0; number <= static_cast<int>(JobState::exited); ++number) {
    const auto state = static_cast<JobState>(number);
    page.add(state == status.state ? 1 : 0, label("state", name_of(state)));
  }
  page.begin("ranks", "The job's ranks, by state.");
  page.add(status.ranks_alive, label("state", "alive"));
  page.add(status.ranks_exited, label("state", "exited"));
  page.add(status.silent_ranks.size(), label("state", "silent"));
  page.add(status.missing_ranks.size(), label("state", "missing"));
  page.add_alone("longest_unfinished_seconds", "How long the oldest unfinished call has been so.",
                 seconds(status.longest_unfinished_ns));
  page.add_alone("errors_total", "Calls that NCCL refused.", status.errors);
  page.add_alone("lost_calls_total", "Calls that were dropped, or gone before they were read.",
                 status.calls_lost);
}

void add_hang(const LiveStatus& status, Page& page) {
  page.add_alone("hang", "1 if the job hangs.", status.findings.empty() ? 0 : 1);
  std::set<std::string> kinds;
  std::set<std::string> excluded;
  std::map<int, std::string> at_fault;
  for (const analysis::Finding& finding : status.findings) {
    const std::string labels =
        label("cause", name_of(finding.cause)) + label("action", name_of(finding.action));
    kinds.insert(label("kind", name_of(finding.kind)) + labels);
    for (const std::string& host : finding.exclude_hosts) {
      excluded.insert(label("host", host) + label("action", name_of(finding.action)));
    }
    for (const int rank : finding.ranks) {
      if (finding.kind == analysis::FindingKind::hang && at_fault.size() < kMostRanksAtFault) {
        const auto place = finding.locations.find(rank);
        at_fault.emplace(
            rank,
            label("host", place != finding.locations.end() ? place->second.host : "") + labels);
      }
    }
  }
  page.begin("rank_at_fault", "1 for a rank that a hang begins with.");
  for (const auto& [rank, labels] : at_fault) {
    page.add(1, label("rank", std::to_string(rank)) + labels);
  }
  page.begin("finding", "1 for each kind of finding in the verdict, with what to do about it.");
  for (const std::string& labels : kinds) {
    page.add(1, labels);
  }
  page.begin("exclude_host", "1 for a host with evidence against the machine itself.");
  for (const std::string& labels : excluded) {
    page.add(1, labels);
  }
}

void add_traffic(const LiveStatus& status, Page& page) {
  const auto add = [&](std::string_view name, std::string_view help, double Traffic::*field,
                       double unit) {
    page.begin(name, help);
    for (const auto& [key, traffic] : status.totals) {
      const std::string size = key.comm_size ? std::to_string(*key.comm_size) : "other";
      page.add(traffic.*field / unit, label("op", name_of(key.op)) + label("comm_size", size));
    }
  };
  add("calls_total", "Calls that are over, on all ranks.", &Traffic::calls, 1);
  add("payload_bytes_total", "Their sizes, as nccl-tests counts them.", &Traffic::bytes, 1);
  add("timed_calls_total", "Calls that were timed on the GPU.", &Traffic::timed, 1);
  add("gpu_seconds_total", "GPU time of the timed calls, waiting included.", &Traffic::gpu_ns,
      kSecond);
  add("bus_bytes_total", "Bytes times the bus factor, of the calls that have a bandwidth.",
      &Traffic::bus_bytes, 1);
  add("bus_seconds_total", "GPU time of the calls that have a bandwidth.", &Traffic::bus_ns,
      kSecond);
}

void add_lateness(const LiveStatus& status, Page& page) {
  const auto labels_of = [](const LateRank& late) {
    return label("rank", std::to_string(late.rank)) + label("host", late.host);
  };
  page.begin("rank_caused_wait_ratio", "The part of the other ranks' time spent waiting for it.");
  for (const LateRank& late : status.late_ranks) {
    if (late.caused_wait_share) {
      page.add(*late.caused_wait_share, labels_of(late));
    }
  }
  page.begin("rank_lateness_seconds", "How long after the median member it reaches collectives.");
  for (const LateRank& late : status.late_ranks) {
    if (late.lateness_ns) {
      page.add(seconds(*late.lateness_ns), labels_of(late));
    }
  }
}

}  // namespace

std::string prometheus_text_of(const LiveStatus& status) {
  Page page(status.folder);
  add_watch(status, page);
  add_job(status, page);
  add_hang(status, page);
  add_traffic(status, page);
  add_lateness(status, page);
  return page.text();
}

}  // namespace nccltap::report
