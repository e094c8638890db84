#include <deque>
#include <fstream>
#include <map>
#include <regex>
#include <string>
#include <vector>

#include "analysis/analyse.h"
#include "catch_compat.h"
#include "journal/live/digest.h"
#include "journal/live/tail.h"
#include "journal/writer.h"
#include "model/numbers.h"
#include "report/sentences/findings.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_score.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"

namespace nccltap::test {
namespace {

namespace fs = std::filesystem;

struct Follower {
  Follower(fs::path journal, std::size_t window) : file(std::move(journal)) {
    digest.set_window(window);
  }

  void look() {
    tail.measure(journal::find_segments(file));
    tail.read(digest);
    digest.settle();
  }

  [[nodiscard]] Contents rows() {
    digest.rewind();
    return read_rows(digest);
  }

  fs::path file;
  std::map<std::int64_t, int> times_counted;
  journal::Tail tail;
  journal::Digest digest{[this](const Row& row) { ++times_counted[row.id]; }};
};

void append(const fs::path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary | std::ios::app) << bytes;
}

void add_finished_calls(JournalScript& script, std::int64_t first, std::int64_t count) {
  for (std::int64_t id = first; id < first + count; ++id) {
    script.add(all_reduce(id));
    script.add(ended(id));
  }
  script.pulse({.time = (first + count) * kMillisecond});
}

std::vector<std::string> hangs_in(const analysis::Result& result) {
  // A few calls do not show a pipeline's stages.
  const std::regex stage(R"(stage \d+'s replicas \((.*?)\))");
  std::vector<std::string> hangs;
  for (const analysis::Finding& finding : result.findings) {
    if (finding.kind == analysis::FindingKind::hang) {
      hangs.push_back(std::string(name_of(finding.cause)) + ": " +
                      std::regex_replace(report::summary_of(finding), stage, "$1"));
    }
  }
  return hangs;
}

TEST_CASE("a journal that comes in pieces of any size gives each row once, and keeps the open") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    const RandomJob job = make_random_job(seed, 150, Ending::killed);
    // Before the abort, which would change rows that were over.
    std::string bytes = job.journal.substr(0, job.journal.size() * 9 / 10);
    // Half a block is a loss to the reader, but only late to the follower.
    while (!read_journal(bytes).process.damage.empty()) {
      bytes.pop_back();
    }
    const TempFolder folder;
    Follower follower(folder / "job.tap", 4);
    const std::size_t piece = 5 + (seed * 23);
    for (std::size_t start = 0; start < bytes.size(); start += piece) {
      append(follower.file, bytes.substr(start, piece));
      follower.look();
    }

    const Contents whole = read_journal(bytes);
    const Contents kept = follower.rows();
    CHECK(kept.rows.size() < whole.rows.size());
    CHECK(kept.process.dropped == 0);
    for (const auto& [id, saved] : whole.rows) {
      const bool is_open = is_unfinished(saved.row.status);
      CAPTURE(saved.describe());
      REQUIRE(follower.times_counted[id] == (is_open ? 0 : 1));
      if (is_open) {
        REQUIRE(kept.rows.at(id).describe() == saved.describe());
      }
    }
  }
}

TEST_CASE("a few calls of each rank give the hang of the whole journals, and no other") {
  int hangs = 0;
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    const jobs::JobPlan plan = jobs::draw_job(seed);
    if (plan.ranks() > 32 || !(plan.hangs() || plan.fault == jobs::Fault::killed)) {
      continue;
    }
    CAPTURE(jobs::describe(plan));
    const TempFolder folder;
    std::deque<Follower> followers;
    std::vector<RowSource*> sources;
    for (const fs::path& file : jobs::write_journals(plan, folder / "job")) {
      followers.emplace_back(file, 8).look();
      sources.push_back(&followers.back().digest);
    }
    const std::vector<std::string> expected = hangs_in(jobs::analyse_job(plan));
    CHECK(hangs_in(analysis::analyse(analysis::find_runs(sources).back(), {.threads = 1})) ==
          expected);
    hangs += expected.empty() ? 0 : 1;
  }
  CHECK(hangs >= 10);
}

TEST_CASE("the size cap loses a follower nothing but the calls that it came too late for") {
  const int rounds_between_looks = GENERATE(1, 170);
  const TempFolder folder;
  journal::Writer writer(folder / kStem, 32 * 1024, identity_block());
  Follower follower(journal::segment_path(writer.stem(), 0), 100);
  JournalScript script;
  constexpr int kRounds = 511;
  constexpr int kCalls = 50;
  for (int round = 0; round < kRounds; ++round) {
    if (round == 200) {
      script.add(journal::Comm{.index = 3, .id = 333, .size = 1});
    }
    add_finished_calls(script, round * kCalls, kCalls);
    writer.append(script.take_blocks());
    if (round % rounds_between_looks == 0) {
      follower.look();
    }
  }

  REQUIRE_FALSE(fs::exists(journal::segment_path(writer.stem(), 1)));
  CHECK(follower.digest.process().communicators.back().id == 333);
  CHECK(follower.rows().order.back() == (kRounds * kCalls) - 1);
  CHECK(follower.rows().calls() <= 102);
  CHECK(std::ranges::all_of(follower.times_counted, [](auto times) { return times.second == 1; }));
  const auto counted = std::ssize(follower.times_counted);
  CHECK((counted == kRounds * kCalls) == (rounds_between_looks == 1));
  CHECK((follower.digest.calls_lost() == 0) == (rounds_between_looks == 1));
}

TEST_CASE("a hole is given one look to fill, and then hides the ends of the calls before it") {
  const bool is_filled = GENERATE(true, false);
  const TempFolder folder;
  Follower follower(folder / "job.tap", 100);
  JournalScript script;
  script.add(all_reduce(0));
  const std::size_t hole = script.bytes().size();
  write_file(follower.file, script.bytes());
  follower.look();
  REQUIRE(follower.rows().status(0) == "queued");

  script.add(ended(0));
  const std::size_t length = script.bytes().size() - hole;
  add_finished_calls(script, 1, 1);
  std::string with_hole = script.bytes();
  write_file(follower.file, with_hole.replace(hole, length, length, '\0'));
  follower.look();
  CHECK(follower.rows().calls() == 1);

  write_file(follower.file, is_filled ? script.bytes() : with_hole);
  follower.look();
  CHECK(follower.rows().status(0) == (is_filled ? "ok" : "issued"));
  CHECK(follower.rows().status(1) == "ok");
}

TEST_CASE("calls that never end do not fill the memory, and the oldest stay") {
  const TempFolder folder;
  JournalScript script;
  for (std::int64_t id = 0; id < 40'000; ++id) {
    script.add(all_reduce(id));
  }
  Follower follower(folder / "job.tap", 100);
  write_file(follower.file, script.bytes());
  follower.look();
  const Contents kept = follower.rows();
  CHECK(kept.calls() < 17'000);
  CHECK(kept.status(0) == "queued");
  CHECK(kept.status(39'999) == "queued");
}

}  // namespace
}  // namespace nccltap::test
