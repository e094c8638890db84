#include "exporters/bounded_export.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catch_compat.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"

namespace nccltap::test {
namespace {

namespace fs = std::filesystem;

using namespace std::chrono_literals;

// More than go by between two looks at the limits.
constexpr std::int64_t kJournalCalls = 5000;

class ExportedJournal {
 public:
  ExportedJournal() {
    JournalScript script;
    for (std::int64_t id = 0; id < kJournalCalls; ++id) {
      script.add(all_reduce(id));
      script.add(ended(id));
    }
    script.pulse({});
    write_file(folder / "a.tap", script.bytes());
  }

  bool run(std::int64_t bytes, ExportFormats formats = {}, std::chrono::hours time = 1h) const {
    journal::Reader reader(folder / "a.tap");
    return export_within({bytes, std::chrono::steady_clock::now() + time}, reader, folder / "a",
                         formats);
  }

  [[nodiscard]] std::int64_t exported_bytes() const {
    std::uintmax_t bytes = 0;
    for (const std::string& name : folder.names()) {
      bytes += name == "a.tap" ? 0 : fs::file_size(folder / name);
    }
    return static_cast<std::int64_t>(bytes);
  }

  TempFolder folder;
};

using FileNames = std::vector<std::string>;

TEST_CASE("an export that fits is whole, and one byte less gives a tail") {
  const ExportedJournal roomy;
  REQUIRE(roomy.run(kHostExportBytes));
  CHECK(roomy.folder.names() == FileNames{"a.csv", "a.tap", "a.trace.json"});

  const ExportedJournal tight;
  CHECK_FALSE(tight.run(roomy.exported_bytes() - 1));
  CHECK(tight.folder.names() == FileNames{"a.csv", "a.tail.trace.json", "a.tap"});
  CHECK(tight.exported_bytes() < roomy.exported_bytes());
}

TEST_CASE("tails fill most of the share with the newest calls, and count the rest") {
  const std::int64_t share = GENERATE(30'000, 500'000);
  const ExportedJournal job;
  CHECK_FALSE(job.run(share));
  REQUIRE(job.folder.names() == FileNames{"a.tail.csv", "a.tail.trace.json", "a.tap"});
  CHECK(job.exported_bytes() <= share);
  CHECK(job.exported_bytes() > share / 2);

  std::vector<CsvRow> rows = parse_strict_csv(read_file(job.folder / "a.tail.csv"));
  const auto dropped =
      std::ranges::find_if(rows, [](const CsvRow& row) { return row.at("op") == "dropped"; });
  REQUIRE(dropped != rows.end());
  const std::int64_t left_out = std::stoll(dropped->at("info"));
  std::erase_if(rows, [](const CsvRow& row) { return row.at("kind") != "coll"; });
  CHECK(left_out + std::ssize(rows) == kJournalCalls);
  CHECK(rows.back().at("id") == std::to_string(kJournalCalls - 1));
  CHECK(nlohmann::json::accept(read_file(job.folder / "a.tail.trace.json")));
}

TEST_CASE("with no room or no time, only the journal stays") {
  const ExportedJournal job;
  CHECK_FALSE(job.run(100));
  CHECK_FALSE(job.run(kHostExportBytes, {}, -1h));
  CHECK(job.folder.names() == FileNames{"a.tap"});
}

TEST_CASE("a process shares the bound only with those that lived beside it") {
  const TempFolder folder;
  const fs::file_time_type now = fs::file_time_type::clock::now();
  // The file system's clock is a day ahead.
  const auto touch = [&](std::string_view name, std::chrono::minutes age) {
    write_file(folder / name, "");
    fs::last_write_time(folder / name, now + 24h - age);
  };
  touch("rank0.pid1.a.tap", 59min);
  touch("rank0.pid1.a.1.tap", 0min);
  touch("rank1.pid2.running.tap", 10min);
  touch("rank1.pid2.running.1.tap", 0min);
  touch("rank2.pid3.left-early.tap", 50min);
  touch("rank2.pid3.left-early.csv", 50min);
  touch("rank0.pid4.earlier-attempt.tap", 61min);
  const Process process{.start_ns = kStartNs,
                        .heartbeat_ns = kStartNs + std::chrono::nanoseconds(1h).count()};
  CHECK(count_contemporaries(folder / "rank0.pid1.a", process) == 3);
}

}  // namespace
}  // namespace nccltap::test
