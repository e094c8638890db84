// The CSV, and the files that exporters write into.
#include "exporters/csv.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <limits>

#include "catch_compat.h"
#include "exporters/process_files.h"
#include "model/hash.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/listed_rows.h"

namespace nccltap::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

std::string csv_of(ListedRows& source) {
  const TempFolder folder;
  REQUIRE(write_process_csv(source, folder / "a.csv"));
  return read_file(folder / "a.csv");
}

TEST_CASE("each value is in its column, and what is unknown is empty") {
  ListedRows source;
  source.owner = {.host = "node", .pid = 77, .rank = 2, .world_size = 8};
  source.owner.facts = {{"python_function", "1 step /job/a,b.py"}, {"stack", "29 1+1a"}};
  const Communicator comm{
      .id = 0xab, .name = "tp", .rank = 1, .size = 4, .device = 5, .global_rank = 3};
  Dependencies dependencies{.fork_call_ns = 31,
                            .fork_ns = 32,
                            .join_call_ns = 33,
                            .join_ns = 34,
                            .sync_start_ns = 37,
                            .sync_end_ns = 38,
                            .sync_dur_ns = 39};
  dependencies.after.add(35);
  dependencies.after.add(36);
  source.rows = {{.id = 10,
                  .comm = &comm,
                  .op = Op::reduce,
                  .status = Status::running,
                  .timing = Timing::poll,
                  .joined_by = JoinedBy::host,
                  .flags = flag::kFirstUse | flag::kImprecise,
                  .redop = RedOp::max,
                  .dtype = DataType::bfloat16,
                  .root = -11,
                  .peer = 12,
                  .launch_ops = 13,
                  .seq = 14,
                  .replay = 15,
                  .count = std::numeric_limits<std::uint64_t>::max(),
                  .bytes = 17,
                  .stream = 0x18,
                  .thread = 19,
                  .launch = 20,
                  .host_start_ns = 1'800'000'000'000'000'021,
                  .host_dur_ns = 0,
                  .launch_return_ns = std::numeric_limits<std::int64_t>::min(),
                  .gpu_start_ns = 24,
                  .gpu_dur_ns = 100'000'000,
                  .gpu_share_ns = 26,
                  .exposed_ns = 30,
                  .uncertainty_ns = 27,
                  .algbw_gbs = 1.5,
                  .busbw_gbs = 1000.0 / 3,
                  .step = 28,
                  .stack = 29,
                  .dependencies = &dependencies,
                  .info = "why",
                  .algo = "RING",
                  .proto = "LL",
                  .range = "a/b"},
                 {.id = 11, .op = Op::all_reduce}};
  CHECK(csv_of(source) ==
        "id,rank,world_size,host,pid,device,comm,comm_name,comm_rank,comm_size,kind,op,seq,replay,"
        "count,dtype,redop,root,peer,bytes,stream,thread,launch,launch_ops,host_start_ns,"
        "host_dur_ns,launch_return_ns,gpu_start_ns,gpu_dur_ns,gpu_share_ns,uncertainty_ns,"
        "algbw_gbs,busbw_gbs,timing,status,info,flags,algo,proto,step,range,stack,exposed_ns,"
        "joined_by,fork_call_ns,fork_ns,join_call_ns,join_ns,after,sync_start_ns,sync_end_ns,"
        "sync_dur_ns,site\r\n"
        "10,3,8,node,77,5,c00000000000000ab,tp,1,4,coll,Reduce,14,15,18446744073709551615,bfloat16,"
        "max,-11,12,17,0x18,19,20,13,1800000000000000021,0,-9223372036854775808,24,100000000,26,27,"
        "1.5,333.333,poll,running,why,first_use+imprecise,RING,LL,28,a/b,29,30,host,31,32,"
        "33,34,35+36,37,38,39,\"a,b.py:26 in step\"\r\n"
        "11,2,8,node,77,,,,,,coll,AllReduce,,,,,,,,,,,,,,,,,,,,,,,ok,,,,,,,,,,,,,,,,,,\r\n"
        "12,2,8,node,77,,,,,,meta,python_function,,,,,,,,,,,,,,,,,,,,,,,ok,\"1 step "
        "/job/a,b.py\",,,,,,,,,,,,,,,,,\r\n"
        "13,2,8,node,77,,,,,,meta,stack,,,,,,,,,,,,,,,,,,,,,,,ok,29 1+1a,,,,,,,,,,,,,,,,,\r\n"
        "14,2,8,node,77,,,,,,meta,exited,,,,,,,,,,,,,,,,,,,,,,,ok,0,,,,,,,,,,,,,,,,,\r\n"
        "15,2,8,node,77,,,,,,meta,dropped,,,,,,,,,,,,,,,,,,,,,,,ok,0,,,,,,,,,,,,,,,,,\r\n");
}

TEST_CASE("numbers of any length are written as printf writes them") {
  ListedRows source;
  for (std::uint64_t draw = 0; draw < 3000; ++draw) {
    const std::uint64_t count = hash_combine(1, draw) >> (draw % 64);
    const double scale = std::pow(10.0, static_cast<double>(draw % 15) - 7);
    source.rows.push_back(
        {.count = count,
         .bytes = static_cast<std::int64_t>(0 - count),
         .algbw_gbs = static_cast<double>(hash_combine(2, draw)) * 0x1p-64 * scale,
         .busbw_gbs = draw % 2 == 0 ? scale : std::nextafter(scale, 0)});
  }
  source.rows.push_back({.count = 0, .bytes = 0, .algbw_gbs = 0, .busbw_gbs = 100.0625});
  const auto printed = [](double value) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%.6g", value);
    return std::string(text.data());
  };
  const std::vector<CsvRow> lines = parse_strict_csv(csv_of(source));
  for (std::size_t index = 0; const Row& row : source.rows) {
    const CsvRow& line = lines.at(index++);
    REQUIRE(line.at("count") == std::to_string(*row.count));
    REQUIRE(line.at("bytes") == std::to_string(*row.bytes));
    REQUIRE(line.at("algbw_gbs") == printed(*row.algbw_gbs));
    REQUIRE(line.at("busbw_gbs") == printed(*row.busbw_gbs));
  }
}

TEST_CASE("any name gives strict CSV, and stays text in a spreadsheet") {
  for (const AwkwardName& name : kAwkwardNames) {
    const std::string given(name.given);
    ListedRows source;
    source.owner = {.host = given, .facts = {{.name = given, .value = given}}};
    const Communicator comm{.name = given};
    source.rows = {{.comm = &comm,
                    .other_op = given,
                    .info = given,
                    .algo = given,
                    .proto = given,
                    .range = given}};
    const std::vector<CsvRow> rows = parse_strict_csv(csv_of(source));
    for (const char* column : {"host", "comm_name", "op", "info", "algo", "proto", "range"}) {
      CHECK(rows.at(0).at(column) == name.in_csv);
    }
    CHECK(rows.at(1).at("op") == name.in_csv);
    CHECK(rows.at(1).at("info") == name.in_csv);
  }
}

TEST_CASE("a merged file has four more columns") {
  const TempFolder folder;
  OutputFile file(folder / "a.csv");
  CsvWriter writer(file, CsvWriter::Columns::merged);
  const Process first{.rank = 0, .damage = {"torn"}};
  const Process second{.rank = 1};
  writer.write_row(first, {},
                   {.clock_offset_ns = -1, .wait_ns = 2, .transfer_ns = 3, .last_rank = 4});
  writer.write_row(second, {});
  writer.write_meta_rows(first, 1);
  file.commit();
  const std::string text = read_file(folder / "a.csv");
  CHECK_THAT(text, ContainsSubstring(",site,clock_offset_ns,wait_ns,transfer_ns,last_rank\r\n"));
  CHECK_THAT(text, ContainsSubstring(",-1,2,3,4\r\n"));
  const std::vector<CsvRow> rows = parse_strict_csv(text);
  CHECK(rows.at(1).at("rank") == "1");
  CHECK(rows.back().at("info") == "torn");
}

TEST_CASE("files are named by rank, pid and start, in a folder that stays inside") {
  CHECK(stem_of({.pid = 4711, .start_ns = 1'800'000'001'000'042'999, .rank = 3}) ==
        "rank3.pid4711.20270115-080001-000042");
  CHECK(stem_of({}) == "rankX.pid0.19700101-000000-000000");
  CHECK(folder_of({.host = "../a\nb"}) == "_.._a_b");
  CHECK(folder_of({}) == "_");
}

TEST_CASE("an output file appears whole or not at all") {
  const TempFolder folder;
  write_file(folder / "out", "old");
  const std::string large(700'000, 'x');
  const bool commits = GENERATE(false, true);
  {
    OutputFile file(folder / "out");
    file.write('<');
    file.write(large);
    file.write_number(42);
    CHECK(read_file(folder / "out") == "old");
    if (commits) {
      file.commit();
    }
  }
  CHECK(folder.names() == Names{"out"});
  CHECK((read_file(folder / "out") == (commits ? '<' + large + "42" : "old")));
}

TEST_CASE("an output file that cannot take its name says so, and leaves nothing") {
  const TempFolder folder;
  CHECK_THROWS_WITH(OutputFile(folder / "absent/out"), ContainsSubstring("absent/out"));
  {
    OutputFile file(folder / "out");
    fs::create_directory(folder / "out");
    CHECK_THROWS_AS(file.commit(), std::system_error);
  }
  CHECK(folder.names() == Names{"out"});
}

TEST_CASE("a link is written through, not replaced") {
  const TempFolder folder;
  fs::create_symlink(folder / "target", folder / "link");
  OutputFile file(folder / "link");
  file.write("new");
  file.commit();
  CHECK(read_file(folder / "target") == "new");
}

TEST_CASE("an export that is given up leaves no file") {
  const TempFolder folder;
  ListedRows source;
  source.rows.resize(5000);
  const KeepGoing never = [](const Written& /*written*/) { return false; };
  CHECK_FALSE(write_process_csv(source, folder / "a.csv", never));
  CHECK_FALSE(write_process_trace(source, folder / "a.json", never));
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace nccltap::test
