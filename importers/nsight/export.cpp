#include "importers/nsight/export.h"

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "importers/bytes/byte_stream.h"
#include "importers/bytes/sqlite_file.h"
#include "importers/limits.h"
#include "importers/profile_builder.h"

namespace nccltap::importers {
namespace {

// A table without rows is absent.
constexpr const char* kKernels = "CUPTI_ACTIVITY_KIND_KERNEL";
constexpr const char* kCudaCalls = "CUPTI_ACTIVITY_KIND_RUNTIME";
constexpr const char* kNvtx = "NVTX_EVENTS";

// NVTX_EVENTS.eventType.
constexpr int kMark = 34;
constexpr int kPushedRange = 59;
constexpr int kStartedRange = 60;
constexpr int kDomainName = 75;

// A globalTid or globalPid holds the thread in its low 24 bits, and the pid in the next 24.
constexpr int kIdBits = 24;
constexpr std::int64_t kIdMask = (std::int64_t{1} << kIdBits) - 1;

// The year 2096, which leaves the analysis room to add and subtract.
constexpr std::int64_t kLatestNs = 4'000'000'000'000'000'000;

// Every query here begins with start, end, and a globalTid or globalPid.
struct Event {
  std::int64_t process = 0;
  ThreadSpan span;
};

// A range of ours whose id may yet come from the mark inside it.
struct OurRange {
  ProfiledRange range;
  bool has_id = false;
};

// Correlation ids, domains and threads are all numbered within their process.
using InProcess = std::pair<std::int64_t, std::int64_t>;

InProcess domain_of(const SqliteRow& nvtx_event) {
  return {nvtx_event.integer(2).value_or(0) >> kIdBits, nvtx_event.integer(3).value_or(0)};
}

class ExportReader {
 public:
  explicit ExportReader(const std::filesystem::path& file) : file_(file), database_(file) {
    if (!database_.has_column("StringIds", "value")) {
      refuse(file, "is an SQLite database, but no export of Nsight Systems: it has no StringIds");
    }
  }

  std::vector<Profile> read() && {
    read_session();
    if (database_.has_column(kKernels, "start")) {
      read_kernels();
    }
    if (!wanted_launches_.empty() && database_.has_column(kCudaCalls, "start")) {
      read_launches();
    }
    if (database_.has_column(kNvtx, "start")) {
      read_domains();
      read_nvtx();
      give_ids_to_ranges();
    }
    const bool has_opaque_graphs = database_.has_column("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "start");
    std::vector<Profile> profiles;
    for (auto& [process, builder] : builders_) {
      Profile& profile = profiles.emplace_back(std::move(builder).finish(origin_ns_));
      profile.host = host_;
      profile.pid = process & kIdMask;
      profile.origin_ns = origin_ns_;
      profile.has_opaque_graphs = has_opaque_graphs;
    }
    return profiles;
  }

 private:
  void read_session() {
    if (database_.has_column("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")) {
      database_.for_each_row(
          "SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME",
          [&](const SqliteRow& row) { origin_ns_ = row.integer(0).value_or(0); });
    }
    if (origin_ns_ < 0 || origin_ns_ > kLatestNs) {
      refuse(file_, "is damaged: its session starts at " + std::to_string(origin_ns_) + " ns");
    }
    if (database_.has_column("TARGET_INFO_SYSTEM_ENV", "value")) {
      database_.for_each_row("SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'",
                             [&](const SqliteRow& row) { host_ = row.text(0); });
    }
  }

  // Only those that a column uses: the rest may be gigabytes of call stacks.
  void read_strings(const std::string& table, const std::string& column) {
    database_.for_each_row(
        "SELECT id, value FROM StringIds WHERE id IN (SELECT " + column + " FROM " + table + ")",
        [&](const SqliteRow& row) { strings_[row.integer(0).value_or(0)] = row.text(1); });
  }

  [[nodiscard]] std::string_view string_of(std::optional<std::int64_t> id) const {
    const auto found = id ? strings_.find(*id) : strings_.end();
    return found != strings_.end() ? found->second : std::string_view();
  }

  [[nodiscard]] std::int64_t since_origin(std::optional<std::int64_t> time_ns) const {
    const std::int64_t time = time_ns.value_or(kLatestNs + 1);
    // `--ts-normalize` writes Unix times.
    const bool is_unix_time = time > limit::kDurationNs;
    if (time < -limit::kDurationNs || time > kLatestNs) {
      refuse(file_, "is damaged: an event has no time, or an impossible one");
    }
    return is_unix_time ? time - origin_ns_ : time;
  }

  [[nodiscard]] Event event_of(const SqliteRow& row) const {
    const std::int64_t global_id = row.integer(2).value_or(0);
    const std::int64_t start_ns = since_origin(row.integer(0));
    const std::int64_t end_ns = row.integer(1) ? since_origin(row.integer(1)) : start_ns;
    return {global_id >> kIdBits, {global_id & kIdMask, start_ns, std::max(start_ns, end_ns)}};
  }

  void read_kernels() {
    read_strings(kKernels, "shortName");
    const std::string query =
        "SELECT start, end, globalPid, shortName, deviceId, streamId, correlationId, " +
        database_.column_or_null(kKernels, "graphNodeId") + " FROM " + kKernels;
    database_.for_each_row(query, [&](const SqliteRow& row) {
      const Event event = event_of(row);
      const ProfiledKernel kernel{.start_ns = event.span.start_ns,
                                  .end_ns = event.span.end_ns,
                                  .stream = row.integer(5).value_or(0),
                                  .device = static_cast<int>(row.integer(4).value_or(0))};
      const std::optional<std::int64_t> correlation = row.integer(6);
      const bool is_of_nccl = builders_[event.process].add_kernel(
          string_of(row.integer(3)), kernel,
          {.correlation = correlation, .is_in_graph = row.integer(7).value_or(0) != 0});
      if (is_of_nccl && correlation) {
        wanted_launches_.emplace(event.process, *correlation);
      }
    });
  }

  void read_launches() {
    read_strings(kCudaCalls, "nameId");
    const std::string query = "SELECT start, end, globalTid, correlationId, nameId FROM ";
    database_.for_each_row(query + kCudaCalls, [&](const SqliteRow& row) {
      const Event event = event_of(row);
      const std::optional<std::int64_t> correlation = row.integer(3);
      if (correlation && wanted_launches_.contains({event.process, *correlation})) {
        builders_[event.process].add_launch(string_of(row.integer(4)), event.span, *correlation);
      }
    });
  }

  [[nodiscard]] std::string nvtx_query(const std::string& more_columns,
                                       std::initializer_list<int> types) const {
    std::string query = "SELECT start, end, globalTid, domainId, text, " +
                        database_.column_or_null(kNvtx, "textId") + more_columns + " FROM " +
                        kNvtx + " WHERE eventType IN (";
    for (const int type : types) {
      query += std::to_string(type) + ',';
    }
    query.back() = ')';
    return query;
  }

  [[nodiscard]] std::string_view nvtx_name(const SqliteRow& row) const {
    return row.text(4).empty() ? string_of(row.integer(5)) : row.text(4);
  }

  void read_domains() {
    read_strings(kNvtx, database_.column_or_null(kNvtx, "textId"));
    std::set<InProcess> named;
    database_.for_each_row(nvtx_query("", {kDomainName}), [&](const SqliteRow& row) {
      named.insert(domain_of(row));
      if (nvtx_name(row) == "nccltap") {
        our_domains_.insert(domain_of(row));
      }
    });
    // An export of a time window lacks the names. Only we mark a call with its row's number.
    const std::string number = ", " + database_.column_or_null(kNvtx, "uint64Value");
    database_.for_each_row(nvtx_query(number, {kMark}), [&](const SqliteRow& row) {
      const InProcess domain = domain_of(row);
      if (domain.second != 0 && !named.contains(domain) && row.integer(6) &&
          parse_op(nvtx_name(row))) {
        our_domains_.insert(domain);
      }
    });
  }

  void read_nvtx() {
    std::string columns = ", eventType, " + database_.column_or_null(kNvtx, "uint64Value");
    const std::string json = database_.column_or_null(kNvtx, "jsonText");
    for (const std::string field : {"id", "comm", "seq", "bytes"}) {
      columns.append(", CASE WHEN json_valid(").append(json).append(") THEN json_extract(");
      columns.append(json).append(", '$.").append(field).append("') END");
    }
    const std::string query = nvtx_query(columns, {kMark, kPushedRange, kStartedRange});
    database_.for_each_row(query, [&](const SqliteRow& row) {
      const Event event = event_of(row);
      const bool is_mark = row.integer(6) == kMark;
      if (our_domains_.contains(domain_of(row))) {
        take_ours(event, is_mark, row);
      } else if (!is_mark) {
        builders_[event.process].add_annotation(nvtx_name(row), event.span);
      }
    });
  }

  void take_ours(const Event& event, bool is_mark, const SqliteRow& row) {
    const std::optional<std::int64_t> id = row.integer(8) ? row.integer(8) : row.integer(7);
    const std::pair thread(event.process, event.span.thread);
    if (is_mark) {
      if (id) {
        marks_[thread].emplace(event.span.start_ns, *id);
      }
      return;
    }
    const ProfiledRange range{.span = event.span,
                              .op = parse_op(nvtx_name(row)).value_or(Op::other),
                              .id = id.value_or(0),
                              .comm = parse_comm(row.text(9)),
                              .seq = row.integer(10),
                              .bytes = row.integer(11)};
    ranges_[thread].push_back({range, id.has_value()});
  }

  void give_ids_to_ranges() {
    for (auto& [thread, ranges] : ranges_) {
      const std::map<std::int64_t, std::int64_t>& marks = marks_[thread];
      for (auto& [range, has_id] : ranges) {
        const auto mark = marks.lower_bound(range.span.start_ns);
        if (!has_id && (mark == marks.end() || mark->first > range.span.end_ns)) {
          continue;
        }
        range.id = has_id ? range.id : mark->second;
        builders_[thread.first].add_range(range);
      }
    }
  }

  std::filesystem::path file_;
  SqliteFile database_;
  std::int64_t origin_ns_ = 0;
  std::string host_;
  std::unordered_map<std::int64_t, std::string> strings_;
  std::map<std::int64_t, ProfileBuilder> builders_;
  std::set<InProcess> wanted_launches_;
  std::set<InProcess> our_domains_;
  std::map<InProcess, std::vector<OurRange>> ranges_;
  // From time to id.
  std::map<InProcess, std::map<std::int64_t, std::int64_t>> marks_;
};

}  // namespace

std::vector<Profile> read_nsight_export(const std::filesystem::path& file) {
  return ExportReader(file).read();
}

}  // namespace nccltap::importers
