// Other people's recordings from real GPUs, which are not part of this repository.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include "catch_compat.h"
#include "tests/importers/support.h"

namespace nccltap::importers::test {
namespace {

Imported import_recording(const std::string& name) {
  const char* const chosen = std::getenv("NCCLTAP_TEST_DATA");
  const auto folder = std::filesystem::path(chosen != nullptr ? chosen : NCCLTAP_DEFAULT_TEST_DATA);
  if (!std::filesystem::exists(folder)) {
    FAIL("No real traces in " << folder << ": set NCCLTAP_TEST_DATA to their folder.");
  }
  const std::filesystem::path path = folder / name;
  std::vector<std::filesystem::path> files{path};
  if (std::filesystem::is_directory(path)) {
    files.assign(std::filesystem::directory_iterator(path), {});
  }
  Imported imported = import_files(files);
  INFO(joined(imported.errors, "\n"));
  REQUIRE(imported.errors.empty());
  REQUIRE(imported.processes.size() == files.size());
  return imported;
}

TEST_CASE("Eight real ranks without metadata are matched") {
  const Imported imported = import_recording("kineto/eight-ranks");
  std::map<std::pair<CommId, std::int64_t>, std::vector<Row>> operations;
  for (const ImportedProcess& process : imported.processes) {
    CHECK(process.source->process().host == "host-of-rank-0");
    for (const Row& row : rows_of(process)) {
      operations[{row.comm->id, row.seq.value()}].push_back(row);
    }
  }
  std::vector<int> last_ranks;
  std::vector<std::int64_t> transfers_us;
  for (const auto& [key, rows] : operations) {
    REQUIRE(rows.size() == 8);
    const Row last = std::ranges::max(rows, {}, &Row::gpu_start_ns);
    last_ranks.push_back(*last.comm->global_rank);
    transfers_us.push_back(*last.gpu_dur_ns / 1000);
  }
  CHECK(last_ranks == std::vector{7, 7, 7, 7, 7, 5, 5, 4});
  CHECK(transfers_us == std::vector<std::int64_t>{10, 8, 7, 7, 86, 10, 20, 69});
  CHECK(operations.begin()->second[0].op == Op::all_to_all);
  CHECK(operations.begin()->second[0].bytes == 6144 * 4);
}

TEST_CASE("A real trace with metadata gives sizes, steps and its group") {
  const Imported imported = import_recording("kineto/rank0-of-2.json.gz");
  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == 21);
  CHECK(std::ranges::count(rows, Op::all_reduce, &Row::op) == 15);
  CHECK(std::ranges::count(rows, Op::broadcast, &Row::op) == 6);
  CHECK(rows[0].bytes == 53'120 * 4);
  CHECK(rows[0].gpu_start_ns == 1'716'423'322'423'385'774);
  CHECK(rows[0].gpu_dur_ns == 30'975);
  CHECK(rows[0].comm->size == 2);
  CHECK((rows.front().step == 4 && rows.back().step == 6));
  CHECK(rows.back().seq == 20);
}

TEST_CASE("In two real hangs, only ranks 9 and 14 are absent and wait for nobody") {
  const std::string job = GENERATE("lock_gil_1st", "gpu_error_2nd");
  const Imported imported = import_recording("flight-recorder/" + job);
  std::set<int> not_waiting;
  std::map<CommId, std::set<int>> members;
  std::map<std::pair<CommId, std::int64_t>, std::set<int>> entered;
  for (const ImportedProcess& one : imported.processes) {
    const int rank = *one.source->process().rank;
    for (const Communicator& comm : one.source->process().communicators) {
      members[comm.id].insert(rank);
    }
    const std::vector<Row> rows = rows_of(one);
    if (std::ranges::none_of(rows, is_unfinished, &Row::status)) {
      not_waiting.insert(rank);
    }
    for (const Row& row : rows) {
      if (row.kind == Kind::coll && row.op != Op::other) {
        entered[{row.comm->id, row.seq.value()}].insert(rank);
      }
    }
  }
  std::set<int> absent;
  for (const auto& [operation, ranks] : entered) {
    std::ranges::set_difference(members[operation.first], ranks,
                                std::inserter(absent, absent.end()));
  }
  CHECK(not_waiting == std::set{9, 14});
  CHECK(absent == std::set{9, 14});
}

}  // namespace
}  // namespace nccltap::importers::test
