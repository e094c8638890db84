#include "catch_compat.h"
#include "importers/bytes/pickle.h"
#include "model/numbers.h"
#include "tests/importers/support.h"

namespace nccltap::importers::test {
namespace {

using Seqs = std::vector<std::optional<std::int64_t>>;
using namespace std::string_literals;

struct Entry {
  int record = 0;
  std::string name = "all_reduce";
  int collectives = 1;
  int transfers = 0;
  std::string state = "scheduled";
  std::string group = "0";
  int local_id = 0;
  int elements = 8;
  std::string more;
};

std::string json_of(const Entry& entry) {
  const std::string shape = "[[2," + std::to_string(entry.elements / 2) + "]]";
  return R"({"record_id":)" + std::to_string(entry.record) + R"(,"pg_id":)" +
         std::to_string(entry.local_id) + R"(,"process_group":[")" + entry.group +
         R"(","d"],"collective_seq_id":)" + std::to_string(entry.collectives) +
         R"(,"p2p_seq_id":)" + std::to_string(entry.transfers) + R"(,"profiling_name":"nccl:)" +
         entry.name + R"(","state":")" + entry.state + R"(","time_created_ns":)" +
         std::to_string(kEpochNs + entry.record) + R"(,"input_sizes":)" + shape +
         R"(,"output_sizes":)" + shape + R"(,"input_dtypes":["Half"],"timeout_ms":90000)" +
         entry.more + "}";
}

std::string progress(int local_id, int enqueued, int completed) {
  return '"' + std::to_string(local_id) + R"(":{"last_enqueued_collective":")" +
         std::to_string(enqueued) + R"(","last_completed_collective":")" +
         std::to_string(completed) + R"("})";
}

const std::string& two_ranks() {
  static const std::string config = R"("0":{"desc":"default_pg","ranks":"[0, 1]"})";
  return config;
}

std::string dump(const std::vector<Entry>& entries, const std::string& status = "",
                 const std::string& config = two_ranks()) {
  std::vector<std::string> parts;
  parts.reserve(entries.size());
  for (const Entry& entry : entries) {
    parts.push_back(json_of(entry));
  }
  return R"({"comm_lib_version":"2.27.3","entries":[)" + joined(parts, ",") + R"(],"pg_config":{)" +
         config + R"(},"pg_status":{)" + status + R"(},"version":"2.10"})";
}

Imported import_job(const std::vector<std::string>& dumps) {
  Folder folder;
  for (std::size_t rank = 0; rank < dumps.size(); ++rank) {
    folder.write("nccl_trace_rank_" + std::to_string(rank), dumps[rank]);
  }
  Imported imported = folder.import();
  INFO(joined(imported.errors, "\n"));
  REQUIRE(imported.errors.empty());
  return imported;
}

std::string statuses_of(const ImportedProcess& imported) {
  std::vector<std::string> names;
  for (const Row& row : rows_of(imported)) {
    names.emplace_back(name_of(row.status));
  }
  return joined(names, " ");
}

TEST_CASE("Entries become rows, numbered from 0") {
  const std::string config = two_ranks() + R"(,"7":{"desc":"tp","ranks":"[1, 0]"})";
  const Imported imported = import_job({
      dump({{.state = "completed", .more = R"(,"duration_ms":1.5)"},
            {.record = 1, .name = "all_to_all", .collectives = 2}},
           "", config),
      dump({}),
  });
  const Process& process = imported.processes[0].source->process();
  CHECK(process.rank == 0);
  CHECK(process.world_size == 2);
  CHECK(process.find_fact(fact::kNcclVersion) == "2.27.3");
  CHECK(process.communicators.at(1).rank == 1);

  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == 2);
  CHECK((rows[0].op == Op::all_reduce && rows[0].seq == 0 && rows[0].status == Status::ok));
  CHECK((rows[0].count == 8 && rows[0].bytes == 16 && rows[0].dtype == DataType::float16));
  CHECK((rows[0].gpu_share_ns == 1'500'000 && !rows[0].gpu_start_ns));
  CHECK((rows[1].status == Status::queued && rows[1].flags == flag::kUnsampled));
  CHECK((rows[1].bytes == 16 && !rows[1].count));

  // It belongs to group 7, though only its peer has reached that.
  const Process& absent = imported.processes[1].source->process();
  REQUIRE(absent.communicators.size() == 2);
  CHECK(absent.communicators[1].id == process.communicators[1].id);
  CHECK(absent.communicators[1].rank == 0);
  CHECK(rows_of(imported.processes[1]).empty());
}

TEST_CASE("Dumps are dated by the first timeout only if they show a stopped job") {
  const auto end_of_first = [](const std::vector<std::string>& dumps) {
    return *import_job(dumps).processes.at(0).source->process().heartbeat_ns - kEpochNs;
  };
  CHECK(end_of_first({dump({{}}), dump({})}) == 90 * kSecond);
  CHECK(end_of_first({dump({{}}), dump({{}})}) == kMicrosecond);
}

TEST_CASE("What has outlasted a short timeout is aborted") {
  const Imported imported = import_job({replaced(dump({{}}), "90000", "2000"), dump({})});
  CHECK(statuses_of(imported.processes[0]) == "aborted");
}

TEST_CASE("pg_status tells a rank that has passed a collective from one that never called it") {
  const int completed = GENERATE(49, 50);
  const std::string name = GENERATE("12", "9f3ab");
  const std::string config = two_ranks() + ",\"" + name + R"(":{"ranks":"[0, 1]"})";
  // The two ranks know the group by different local ids.
  const Imported imported = import_job({
      dump({{.record = 90, .name = "broadcast", .collectives = 50, .group = name, .local_id = 3}},
           progress(0, 5, 5) + "," + progress(3, 50, 49), config),
      dump({}, progress(0, 5, 5) + "," + progress(10, completed, completed), config),
  });
  CHECK(statuses_of(imported.processes[0]) == "queued");
  if (name == "12") {
    CHECK(seqs_of(imported.processes[1]) == Seqs{completed - 1});
    CHECK(statuses_of(imported.processes[1]) == "ok");
  } else {
    // Hashed names have no order, so which part of pg_status is meant is only likely.
    CHECK(statuses_of(imported.processes[1]) == (completed == 50 ? "issued" : ""));
  }
}

TEST_CASE("A count of transfers in pg_status is not taken for one of collectives") {
  const Imported imported = import_job({
      dump({{.record = 9000, .collectives = 195, .transfers = 14'000}}, progress(0, 195, 14'000)),
      dump({}, progress(0, 14'000, 14'000)),
  });
  CHECK(statuses_of(imported.processes[0]) == "queued");
  CHECK(rows_of(imported.processes[1]).empty());
}

TEST_CASE("A rank that dumped early is not waiting for what its peers have since completed") {
  const Imported imported = import_job({
      dump({{.record = 20, .collectives = 10}}, progress(0, 10, 9)),
      dump({{.record = 21, .collectives = 11}}, progress(0, 11, 10)),
  });
  CHECK(statuses_of(imported.processes[0]) == "issued");
  CHECK(imported.processes[0].source->process().heartbeat_ns == kEpochNs + 20 + kMicrosecond);
  CHECK(statuses_of(imported.processes[1]) == "ok queued");
  CHECK(seqs_of(imported.processes[1]) == Seqs{9, 10});
}

TEST_CASE("Transfers are numbered alike at both ends, or not at all") {
  const int first = GENERATE(0, 700);
  const Imported imported = import_job({
      dump({{first, "recv 0<-1", 0, first + 1, "completed"},
            {first + 1, "send 0->1", 0, first + 2, "completed"},
            {first + 2, "send 0->1", 0, first + 3}}),
      dump({{first, "send 1->0", 0, 1, "completed"},
            {first + 1, "recv 1<-0", 0, 2, "completed"},
            {first + 2, "recv 1<-0", 0, 3}}),
  });
  const Seqs expected = first == 0 ? Seqs{0, 0, 1} : Seqs{std::nullopt, std::nullopt, 0};
  CHECK(seqs_of(imported.processes[0]) == expected);
  CHECK(seqs_of(imported.processes[1]) == expected);
  CHECK(rows_of(imported.processes[1])[2].peer == 0);
}

TEST_CASE("Sizes are withheld where an uncertain pairing would show a mismatch") {
  const Imported imported = import_job({
      dump({{.record = 70, .name = "send 0->1", .transfers = 9, .elements = 8}}),
      dump({{.record = 70, .name = "recv 1<-0", .transfers = 9, .elements = 16}}),
  });
  CHECK_FALSE(rows_of(imported.processes[0]).at(0).count);
}

TEST_CASE("The members of a batch take the state of its last entry") {
  const Entry end{
      2, "coalesced", 0, 1, "completed", "0", 0, 0, R"(,"is_p2p":true,"duration_ms":4)"};
  const Imported whole = import_job({dump({
      {0, "send 0->1", 0, 1, "scheduled", "0", 0, 6},
      {1, "recv 0<-1", 0, 1, "scheduled", "0", 0, 2},
      end,
      {3, "send 0->1", 0, 2},
      {4, "coalesced", 0, 2},
      {5, "_broadcast_oop", 1, 2},
      {6, "_broadcast_oop", 1, 2},
      {7, "coalesced", 1, 2},
  })});
  CHECK(statuses_of(whole.processes[0]) == "ok ok queued queued");
  const std::vector<Row> rows = rows_of(whole.processes[0]);
  CHECK((rows[0].launch == rows[1].launch && rows[0].launch_ops == 2));
  CHECK((rows[0].gpu_share_ns == 3'000'000 && rows[1].gpu_share_ns == 1'000'000));
  CHECK((rows[3].kind == Kind::coll && rows[3].seq == 0 && !rows[3].count));

  // A dump of active entries keeps the members of finished batches.
  const Imported active = import_job({dump(
      {
          {10, "send 0->1", 0, 4},
          {11, "recv 0<-1", 0, 4},
          {13, "send 0->1", 0, 5},
          {15, "recv 0<-1", 0, 6},
          {16, "coalesced", 0, 6},
      },
      progress(0, 6, 5))});
  CHECK(statuses_of(active.processes[0]) == "ok ok ok queued");
}

TEST_CASE("Where transfers advance the counter of collectives, it is not compared") {
  const int first = GENERATE(0, 40);
  const Imported imported = import_job({
      dump({{first, "send 0->1", 1, 0, "completed"}, {first + 1, "all_reduce", 2}}),
      dump({{first, "all_reduce", 1}}),
  });
  const std::optional<std::int64_t> expected = first == 0 ? std::optional(0) : std::nullopt;
  CHECK(seqs_of(imported.processes[0]).at(1) == expected);
  CHECK(seqs_of(imported.processes[1]).at(0) == expected);
}

TEST_CASE("Dumps are sorted into jobs, and their ranks found") {
  Folder folder;
  folder.write("old/host-a/job77_0.json", dump({{}}));
  folder.write("old/host-b/job77_1.json", dump({{}}));
  const std::string next_day =
      replaced(dump({{}}), std::to_string(kEpochNs), std::to_string(kEpochNs + (86'400 * kSecond)));
  folder.write("new/rank1-of-2.json", next_day);
  folder.write("new/unnamed.json", next_day);
  const Imported imported = folder.import();
  REQUIRE(imported.processes.size() == 3);
  const auto process = [&](std::size_t index) {
    return imported.processes[index].source->process();
  };
  CHECK((process(0).rank == 0 && process(1).rank == 1 && process(2).rank == 1));
  CHECK(process(0).communicators.at(0).id == process(1).communicators.at(0).id);
  CHECK(process(0).communicators.at(0).id != process(2).communicators.at(0).id);
  CHECK_THAT(imported.errors.at(0),
             ContainsSubstring("unnamed.json: cannot tell whose dump this is"));
  CHECK_THAT(refusal_of("rank_0", replaced(dump({{}}), "nccl:", "gloo:")),
             ContainsSubstring("\"gloo\", not of NCCL"));
}

TEST_CASE("A pickle of plain data is read") {
  // pickle.dumps({"a": [-2, 70000, 2**40, 1.5, None, True], "b": (s, s)}, 4), where s = ["x"].
  const PlainData data = read_pickle(
      "\x80\x04\x95\x39\0\0\0\0\0\0\0}\x94(\x8c\x01"
      "a\x94]\x94(J\xfe\xff\xff\xffJp\x11\x01\0\x8a\x06\0\0\0\0\0\x01"
      "G?\xf8\0\0\0\0\0\0N\x88"
      "e\x8c\x01"
      "b\x94]\x94\x8c\x01x\x94"
      "ah\x04\x86\x94u."s,
      "p");
  const auto numbers = data.items(data.find(data.root, "a"));
  REQUIRE(numbers.size() == 6);
  CHECK(data.integer(numbers[0]) == -2);
  CHECK(data.integer(numbers[1]) == 70'000);
  CHECK(data.integer(numbers[2]) == std::int64_t{1} << 40);
  CHECK(data.real(numbers[3]) == 1.5);
  CHECK_FALSE(data.integer(numbers[4]));
  CHECK(data.integer(numbers[5]) == 1);
  const auto pair = data.items(data.find(data.root, "b"));
  REQUIRE(pair.size() == 2);
  CHECK(data.text(data.items(pair[1]).front()) == "x");
}

TEST_CASE("A pickle that is anything else is refused") {
  const auto refusal = [](const std::string& body) {
    return refusal_of("_dump_3", "\x80\x02" + body);
  };
  CHECK_THAT(refusal("ccollections\nOrderedDict\n)R."),
             ContainsSubstring("_dump_3: byte 2: the pickle uses GLOBAL, which would run code"));
  CHECK_THAT(refusal("NN\x93."), ContainsSubstring("STACK_GLOBAL"));
  CHECK_THAT(refusal("N)R."), ContainsSubstring("REDUCE"));
  CHECK_THAT(refusal("X\xff\xff\xff\x7f"
                     "abc"),
             ContainsSubstring("cut short"));
  CHECK_THAT(refusal("h\x07."), ContainsSubstring("never stored"));
  CHECK_THAT(refusal("NNa."), ContainsSubstring("no list"));
  CHECK_THAT(refusal(std::string(1000, '(')), ContainsSubstring("nested more than 64"));
  CHECK_THAT(refusal("K\x01."), ContainsSubstring("is no Flight Recorder dump"));

  // One entry with a long list of shapes, named thousands of times.
  const std::string entry =
      "}q\0(U\x06seq_idK\x01U\x0binput_sizes]("s + std::string(5000, ')') + "eu";
  CHECK_THAT(refusal("](" + entry + joined(std::vector(5000, "h\0"s), "") + "e."),
             ContainsSubstring("the same data over and over"));
}

}  // namespace
}  // namespace nccltap::importers::test
