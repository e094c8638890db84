#include <algorithm>
#include <clocale>
#include <cmath>
#include <limits>
#include <locale>
#include <map>
#include <nlohmann/json.hpp>

#include "catch_compat.h"
#include "exporters/lanes.h"
#include "exporters/process_files.h"
#include "journal/reader.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/listed_rows.h"
#include "tests/unit/support/random_job.h"

namespace nccltap::test {
namespace {

using nlohmann::json;

// The parser refuses bad UTF-8 and bare control characters.
json trace_of(RowSource& source) {
  const TempFolder folder;
  REQUIRE(write_process_trace(source, folder / "a.json"));
  return json::parse(read_file(folder / "a.json"));
}

std::vector<json> events_with(const json& trace, const char* key, const char* value) {
  std::vector<json> events;
  for (const json& event : trace.at("traceEvents")) {
    if (event.value(key, "") == value) {
      events.push_back(event);
    }
  }
  return events;
}

std::int64_t ns(const json& event, const char* key) {
  return std::llround(event.at(key).get<double>() * 1000);
}

std::string text(const json& event, const char* pointer) {
  return event.at(json::json_pointer(pointer)).get<std::string>();
}

int tid(const json& event) {
  return event.at("tid").get<int>();
}

Row on_gpu(std::int64_t id, std::int64_t start, std::optional<std::int64_t> duration) {
  return {.id = id, .op = Op::all_reduce, .gpu_start_ns = start, .gpu_dur_ns = duration};
}

class DecimalComma : public std::numpunct<char> {
 protected:
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

// For C++ streams always, and for printf where the machine has such a locale.
class CommaLocale {
 public:
  CommaLocale() {
    std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
    for (const char* name : {"de_DE.UTF-8", "fr_FR.UTF-8"}) {
      std::setlocale(LC_ALL, name);
    }
  }
  CommaLocale(const CommaLocale&) = delete;
  CommaLocale& operator=(const CommaLocale&) = delete;
  ~CommaLocale() { std::locale::global(std::locale::classic()); }
};

TEST_CASE("a call and its launch are slices that a flow joins") {
  ListedRows source;
  source.owner = {.host = "node",
                  .pid = 7,
                  .start_ns = kStartNs,
                  .rank = 3,
                  .dropped = 2,
                  .facts = {{.name = "gpu", .value = "Synthetic", .device = 1}}};
  const Communicator comm{.id = 0xab, .device = 1};
  source.rows = {on_gpu(5, kStartNs + 2001, 30'050)};
  source.rows[0].comm = &comm;
  source.rows[0].host_start_ns = kStartNs - 7;
  source.rows[0].host_dur_ns = 1000;
  const json trace = trace_of(source);

  const json call = events_with(trace, "cat", "call").at(0);
  const json launch = events_with(trace, "cat", "gpu").at(0);
  CHECK(ns(call, "ts") == -7);
  CHECK(ns(launch, "ts") == 2001);
  CHECK(ns(launch, "dur") == 30'050);
  CHECK(text(launch, "/name") == "AllReduce");
  CHECK(text(launch, "/args/comm") == "c00000000000000ab");
  CHECK(tid(events_with(trace, "ph", "s").at(0)) == tid(call));
  CHECK(tid(events_with(trace, "ph", "f").at(0)) == tid(launch));
  CHECK(text(events_with(trace, "name", "process_name").at(0), "/args/name") ==
        "Rank 3 on node, pid 7");
  CHECK(text(events_with(trace, "name", "thread_name").at(1), "/args/name") ==
        "c000000: GPU 1 (Synthetic) default stream");
  CHECK(text(trace, "/otherData/origin_unix_ns") == std::to_string(kStartNs));
  CHECK(text(trace, "/otherData/note") == "2 calls are left out");
}

TEST_CASE("a stream's track is named for its first communicators, as one process knows them") {
  ListedRows source;
  source.owner = {.world_size = 8};
  const std::vector<Communicator> comms{{.name = "mesh_tp:3", .size = 8},
                                        {.name = "default_pg:0", .size = 8},
                                        {.id = 0xabcdef12'00000000, .size = 2},
                                        {.name = "a\"b"},
                                        {.name = "fifth"}};
  const auto launch_on = [&](std::uint64_t stream, std::initializer_list<std::size_t> indices) {
    for (const std::size_t index : indices) {
      const std::int64_t id = std::ssize(source.rows);
      Row& row = source.rows.emplace_back(on_gpu(id, 100 * id, 10));
      row.stream = stream;
      row.comm = &comms[index];
    }
  };
  launch_on(0x10, {0, 1, 0});
  launch_on(0, {2});
  launch_on(0x20, {0, 1, 2, 3, 4, 0});

  std::vector<std::string> titles;
  for (const json& track : events_with(trace_of(source), "name", "thread_name")) {
    titles.push_back(text(track, "/args/name"));
  }
  CHECK(titles == std::vector<std::string>{
                      "cabcdef of 2 ranks: GPU default stream", "tp, world: GPU stream 1",
                      "tp, world, cabcdef of 2 ranks, a\"b and others: GPU stream 2"});
}

TEST_CASE("in random jobs no slices overlap on a track, and each flow begins and ends on one") {
  const TempFolder folder;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const RandomJob job = make_random_job(seed, 80, Ending::killed);
    write_file(folder / "a.tap", job.journal);
    journal::Reader reader(folder / "a.tap");
    const json trace = trace_of(reader);

    std::map<int, std::map<std::int64_t, std::int64_t>> tracks;
    for (const json& slice : events_with(trace, "ph", "X")) {
      REQUIRE(ns(slice, "dur") > 0);
      REQUIRE(tracks[tid(slice)].emplace(ns(slice, "ts"), ns(slice, "dur")).second);
    }
    for (const auto& [track, slices] : tracks) {
      std::int64_t free_from = 0;
      for (const auto& [start, duration] : slices) {
        REQUIRE(start >= free_from);
        free_from = start + duration;
      }
    }
    for (const json& flow_end : events_with(trace, "cat", "launch")) {
      REQUIRE(tracks[tid(flow_end)].contains(ns(flow_end, "ts")));
    }
    const auto was_called = [](const auto& item) { return !item.second.row.replay; };
    CHECK(std::ssize(events_with(trace, "cat", "call")) ==
          std::ranges::count_if(job.rows, was_called));
  }
}

TEST_CASE("a launch is drawn once, though another thread's row lies between its own") {
  ListedRows source;
  source.rows = {on_gpu(0, 100, 50), on_gpu(1, 200, 50), on_gpu(2, 100, 50)};
  for (const std::size_t member : {0, 2}) {
    source.rows[member].launch = 0;
    source.rows[member].launch_ops = 2;
  }
  const std::vector<json> slices = events_with(trace_of(source), "cat", "gpu");
  REQUIRE(slices.size() == 2);
  CHECK(text(slices[0], "/name") == "AllReduce group of 2");
}

TEST_CASE("an unfinished launch lasts until the last heartbeat") {
  ListedRows source;
  source.owner.heartbeat_ns = 9000;
  source.rows = {on_gpu(0, 1000, std::nullopt)};
  source.rows[0].status = Status::running;
  CHECK(ns(events_with(trace_of(source), "cat", "gpu").at(0), "dur") == 8000);
}

TEST_CASE("an overlap within the uncertainty moves the slice, and a larger one takes a lane") {
  chrome::Lanes lanes;
  CHECK(lanes.place({0, 100}, 5).lane == 0);
  const chrome::Lanes::Assignment moved = lanes.place({95, 200}, 5);
  CHECK(moved.lane == 0);
  CHECK(moved.span.start == 100);
  CHECK(lanes.place({194, 300}, 5).lane == 1);
}

TEST_CASE("very many slices at once get a lane each, which is used again") {
  constexpr std::size_t kSlices = 50'000;
  chrome::Lanes lanes;
  for (const std::int64_t start : {0, 10}) {
    std::size_t in_order = 0;
    for (std::size_t slice = 0; slice < kSlices; ++slice) {
      in_order += lanes.place({start, start + 10}, 0).lane == slice ? 1 : 0;
    }
    CHECK(in_order == kSlices);
  }
}

TEST_CASE("any name gives strict JSON") {
  for (const AwkwardName& name : kAwkwardNames) {
    ListedRows source;
    source.owner.host = name.given;
    const Communicator comm{.name = std::string(name.given)};
    source.rows = {{.comm = &comm, .host_start_ns = 0, .other_op = name.given, .info = name.given}};
    const json call = events_with(trace_of(source), "cat", "call").at(0);
    for (const char* pointer : {"/name", "/args/comm_name", "/args/info"}) {
      CHECK(text(call, pointer) == name.in_json);
    }
  }
}

TEST_CASE("any number gives strict JSON") {
  using Limits = std::numeric_limits<std::int64_t>;
  ListedRows source;
  source.rows = {on_gpu(0, Limits::min(), Limits::min()), on_gpu(1, Limits::max(), Limits::max())};
  source.rows[0].busbw_gbs = std::numeric_limits<double>::infinity();
  for (const json& slice : events_with(trace_of(source), "cat", "gpu")) {
    CHECK(slice.at("dur").get<double>() > 0);
  }
}

TEST_CASE("a decimal comma in the job changes neither file") {
  const TempFolder folder;
  ListedRows source;
  source.rows = {on_gpu(123'456, 1, 1'234'567)};
  source.rows[0].busbw_gbs = 1234.5;
  {
    const CommaLocale locale;
    write_process_csv(source, folder / "a.csv");
    write_process_trace(source, folder / "a.json");
  }
  const CsvRow row = parse_strict_csv(read_file(folder / "a.csv")).at(0);
  CHECK(row.at("id") == "123456");
  CHECK(row.at("busbw_gbs") == "1234.5");
  CHECK_THAT(read_file(folder / "a.json"),
             ContainsSubstring(R"("dur":1234.567,"args":{"id":123456,"busbw_gbs":1234.5,)"));
}

}  // namespace
}  // namespace nccltap::test
