// Both passes have a short way for Repeats. It must lead to the very same report.
#include <array>
#include <deque>
#include <filesystem>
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
