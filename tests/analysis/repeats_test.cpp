// Both passes have a short way for Repeats, and the second may read transcripts. Each way must lead
// to the very same report.
#include <array>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "analysis/analyse.h"
#include "catch_compat.h"
#include "journal/block_builder.h"
#include "journal/reader.h"
#include "model/hash.h"
#include "report/json.h"
#include "tests/analysis/job_journals.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/row_views.h"

namespace nccltap::jobs {
namespace {

using journal::Field;
using test::field;

std::string report_on(const std::vector<RowSource*>& sources) {
  report::Report report{.runs = analysis::find_runs(sources)};
  report.result = analysis::analyse(report.run(), {.threads = 1});
  return report::json_of(report);
}

// Says that it holds `calls`, and counts how often its rows are read to their end.
class Claiming final : public test::WithoutRepeats, private RepeatSource {
 public:
  Claiming(RowSource& rows, std::int64_t calls)
      : WithoutRepeats(rows), source_(*rows.repeats()), calls_(calls) {}

  [[nodiscard]] const Row* next() override {
    const Row* const row = WithoutRepeats::next();
    readings_ += row == nullptr ? 1 : 0;
    return row;
  }
  [[nodiscard]] RepeatSource* repeats() override { return this; }
  [[nodiscard]] int readings() const { return readings_; }

 private:
  [[nodiscard]] std::int64_t call_count() const override { return calls_; }
  [[nodiscard]] std::span<const Repeat> next_repeats() override { return source_.next_repeats(); }
  [[nodiscard]] const Row& row_of(const Repeat& repeat) override { return source_.row_of(repeat); }

  RepeatSource& source_;
  std::int64_t calls_;
  int readings_ = 0;
};

// Gives how often the first source was read.
int compare_claiming(std::int64_t calls, const std::vector<RowSource*>& sources,
                     const std::string& report) {
  std::deque<Claiming> views;
  std::vector<RowSource*> claiming;
  claiming.reserve(sources.size());
  for (RowSource* source : sources) {
    claiming.push_back(&views.emplace_back(*source, calls));
  }
  REQUIRE(report_on(claiming) == report);
  return views.front().readings();
}

// Gives the report.
std::string compare_ways(const std::vector<std::filesystem::path>& files) {
  std::deque<journal::Reader> readers;
  std::deque<test::WithoutRepeats> views;
  std::vector<RowSource*> in_short;
  std::vector<RowSource*> in_full;
  for (const std::filesystem::path& file : files) {
    in_short.push_back(&readers.emplace_back(file));
    in_full.push_back(&views.emplace_back(readers.back()));
  }
  std::string report = report_on(in_full);
  REQUIRE(report_on(in_short) == report);
  // With room for transcripts, with too little, and as a run too long to have them.
  CHECK(compare_claiming(100'000, in_short, report) == 1);
  compare_claiming(0, in_short, report);
  CHECK(compare_claiming(100'000'000, in_short, report) == 2);
  return report;
}

// What the seeded jobs lack: roots, ranges, marked steps, polling, lost calls and many sizes.
std::string varied_journal(int rank, std::uint64_t seed) {
  constexpr int kRanks = 3;
  constexpr Field kCalls = 900;
  constexpr std::array kOps{Op::all_reduce, Op::broadcast,  Op::gather,
                            Op::scatter,    Op::all_to_all, Op::send};
  const auto has = [seed](unsigned feature) { return ((seed >> feature) & 1) != 0; };
  std::string bytes = journal::file_header();
  const std::string host = "node" + std::to_string(rank);
  journal::BlockBuilder facts(journal::BlockKind::facts, bytes);
  facts.add(journal::Identity{.start_ns = test::kStartNs + (rank * kMillisecond),
                              .pid = rank,
                              .launcher_rank = rank,
                              .launcher_world_size = kRanks,
                              .text = host});
  facts.add(journal::Comm{.index = 1, .id = 7, .rank = rank, .size = kRanks});
  facts.add(journal::Path{.index = 1, .text = "forward"});
  facts.seal();

  journal::BlockBuilder calls(journal::BlockKind::calls, bytes);
  Field collectives = 0;
  Field transfers = 0;
  Field dropped = 0;
  for (Field id = 0; id < kCalls; ++id) {
    const Op op = kOps.at(id % kOps.size());
    const Field jitter = field(hash_combine(seed + rank, id) % 50'000);
    journal::Call call =
        test::all_reduce(id, has(0) ? journal::Watch::polled : journal::Watch::timed);
    call.start += jitter;
    call.op = field(op == Op::send && rank == 1 ? Op::recv : op);
    call.peer = op == Op::send && rank == 0 ? 1 : 0;
    call.seq = op == Op::send ? transfers++ : collectives++;
    call.count += has(1) && op == Op::all_reduce ? (id / 6) % 70 : 0;
    call.flags = id < 20 ? flag::kFirstUse : 0;
    call.range = has(2) ? id % 2 : 0;
    call.step = has(2) ? id / 60 : 0;
    if (has(3) && rank == 1 && id % 400 == 399) {
      ++dropped;
    } else if (op != Op::send || rank < 2) {
      journal::Progress end = test::ended(id);
      end.start += jitter;
      end.duration -= jitter / 2;
      calls.add(call);
      calls.add(end);
    }
  }
  calls.seal();
  journal::BlockBuilder pulse(journal::BlockKind::pulse, bytes);
  pulse.add(journal::Pulse{.time = kSecond, .calls_dropped = dropped, .exited = 1});
  pulse.seal();
  return bytes;
}

TEST_CASE("seeded jobs have the same report with and without Repeats") {
  int compared = 0;
  for (std::uint64_t seed = 0; compared < 12; ++seed) {
    if (const JobPlan plan = draw_job(seed); plan.ranks() <= 16) {
      CAPTURE(seed);
      const test::TempFolder folder;
      compare_ways(write_journals(plan, folder / "job"));
      ++compared;
    }
  }
}

TEST_CASE("varied jobs have the same report with and without Repeats") {
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const test::TempFolder folder;
    std::vector<std::filesystem::path> files;
    for (int rank = 0; rank < 3; ++rank) {
      files.push_back(folder / (std::to_string(rank) + ".tap"));
      test::write_file(files.back(), varied_journal(rank, seed));
    }
    CHECK(compare_ways(files).find("\"ranks_found\":3") != std::string::npos);
  }
}

}  // namespace
}  // namespace nccltap::jobs
