#include <functional>
#include <random>
#include <tuple>

#include "catch_compat.h"
#include "importers/kernel_names.h"
#include "importers/kineto/trace.h"
#include "tests/importers/support.h"

namespace nccltap::importers::test {
namespace {

using Seqs = std::vector<std::optional<std::int64_t>>;

constexpr std::string_view kAllReduce =
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)";
constexpr std::string_view kSendRecv = "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*)";

// Times are microseconds.
class Trace {
 public:
  Trace(int rank, int world_size) : rank_(rank), world_size_(world_size) {}

  void event(std::string_view category, std::string_view name, std::int64_t start,
             std::int64_t duration, const std::string& arguments = "") {
    events_.push_back(R"({"ph":"X","cat":")" + std::string(category) + R"(","name":")" +
                      std::string(name) + R"(","pid":900,"tid":901,"ts":)" + std::to_string(start) +
                      R"(.125,"dur":)" + std::to_string(duration) + R"(,"args":{)" + arguments +
                      "}}");
  }

  // Launched 20 µs before it starts, inside the annotation if there is one.
  void kernel(std::string_view name, std::int64_t start, std::int64_t end,
              const std::string& notes = "", std::string_view annotation = "", int stream = 7) {
    const std::string link = R"("correlation":)" + std::to_string(events_.size());
    event("kernel", name, start, end - start,
          link + R"(,"device":)" + std::to_string(rank_ % 2) + R"(,"stream":)" +
              std::to_string(stream) + notes);
    event("cuda_runtime", "cudaLaunchKernelExC", start - 20, 5, link);
    if (!annotation.empty()) {
      event("user_annotation", annotation, start - 25, 15);
    }
  }

  [[nodiscard]] std::string json() const {
    return R"({"schemaVersion":1,"deviceProperties":[{"name":"A"},{"name":"B"}],"distributedInfo":{"rank":)" +
           std::to_string(rank_) + R"(,"world_size":)" + std::to_string(world_size_) +
           R"(,"pg_config":[{"pg_name":"5","ranks":[3,1]}]},"traceEvents":[)" + "\n" +
           joined(events_, ",\n") + R"(],"baseTimeNanoseconds":)" + std::to_string(kEpochNs) + "}";
  }

 private:
  int rank_;
  int world_size_;
  std::vector<std::string> events_;
};

std::string notes(const std::string& name, int in, int out, const std::string& group = "0",
                  const std::string& more = "") {
  return R"(,"Collective name":")" + name + R"(","dtype":"BFloat16","In msg nelems":)" +
         std::to_string(in) + R"(,"Out msg nelems":)" + std::to_string(out) +
         R"(,"Group size":2,"Process Group Name":")" + group + '"' + more;
}

Imported import_ranks(int ranks, const std::function<void(int, Trace&)>& fill, int world_size = 0) {
  Folder folder;
  for (int rank = 0; rank < ranks; ++rank) {
    Trace trace(rank, std::max(ranks, world_size));
    fill(rank, trace);
    folder.write("trace" + std::to_string(rank) + ".json", trace.json());
  }
  Imported imported = folder.import();
  INFO(joined(imported.errors, "\n"));
  REQUIRE(imported.errors.empty());
  return imported;
}

// When operation `index` of a job with uneven steps ends.
std::int64_t end_of(std::int64_t index) {
  return 100'000 + (index * 10'000) + (index * index * 379 % 3001);
}

TEST_CASE("A kernel becomes a row with its launch, step, group and size") {
  Trace trace(1, 4);
  trace.event("user_annotation", "ProfilerStep#12", 4'458'676'000'000, 9000);
  trace.event("kernel", "fused_adam(ncclComm*, Kernel)", 4'458'676'000'100, 10);
  trace.kernel("ncclDevKernel_Generic(x)", 4'458'676'001'000, 4'458'676'001'400,
               notes("_allgather_base", 100, 200, "5"));
  Folder folder;
  folder.write("node-7_900.1700000000.pt.trace.json.gz", gzipped(trace.json()));
  const Imported imported = folder.import();
  const Process& process = imported.processes.at(0).source->process();
  CHECK(process.host == "node-7");
  CHECK(process.world_size == 4);
  CHECK(process.find_fact(fact::kGpu) == "B");

  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == 1);
  const Row& row = rows[0];
  CHECK(row.op == Op::all_gather);
  CHECK(row.count == 100);
  CHECK(row.bytes == 400);
  CHECK(row.comm->rank == 1);
  CHECK(row.comm->size == 2);
  CHECK(row.step == 12);
  CHECK(row.gpu_start_ns == kEpochNs + 4'458'676'001'000'125);
  CHECK(row.gpu_share_ns == 400'000);
  CHECK(row.host_start_ns == *row.gpu_start_ns - 20'000);
  CHECK(row.launch_return_ns == *row.gpu_start_ns - 15'000);
  CHECK(row.busbw_gbs.value_or(0) == Approx(0.0005));
}

TEST_CASE("Early traces, which spell numbers as text, are read") {
  Folder folder;
  folder.write("rank3.json", R"json({"schemaVersion":1,"traceEvents":[
      {"cat":"Kernel","name":"ncclKernel_AllReduce_RING_LL_Sum_float(x)","pid":"0",
       "tid":"stream 17","ts":"1621401187225275.5","dur":"12"}]})json");
  const Imported imported = folder.import();
  CHECK(imported.processes.at(0).source->process().rank == 3);
  const Row row = rows_of(imported.processes[0]).at(0);
  CHECK(row.stream == 17);
  CHECK(row.gpu_start_ns == 1'621'401'187'225'275'500);
  CHECK(row.gpu_dur_ns == 12'000);
}

TEST_CASE("An all-gather of a list has a size only if its kernel shows that it is even") {
  const auto [kernel, count] = GENERATE(table<std::string, std::optional<std::uint64_t>>(
      {{"ncclDevKernel_AllGather_RING_LL(x)", 30},
       {"ncclDevKernel_AllGatherV_RING_LL(x)", std::nullopt},
       {"ncclDevKernel_Generic(x)", std::nullopt}}));
  CAPTURE(kernel);
  Trace trace(0, 2);
  trace.kernel(kernel, 5000, 5100, notes("all_gather", 30, 60));
  Folder folder;
  folder.write("trace0.json", trace.json());
  const Imported imported = folder.import();
  const Row row = rows_of(imported.processes.at(0)).at(0);
  CHECK(row.op == Op::all_gather);
  CHECK(row.count == count);
}

TEST_CASE("RCCL's kernels are known by the names of all its versions") {
  for (const char* nameless :
       {"rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)",
        "ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)",
        "void rcclGenericKernel<1, false>(ncclDevKernelArgsStorage<4096ul>)",
        "mscclKernel_Sum_hip_bfloat16_Simple_false(ncclDevComm*, mscclAlgo*, mscclWork*)"}) {
    CHECK(op_in_kernel_name(nameless) == Op::other);
  }
  CHECK(op_in_kernel_name("void allreduce7<float>(float*, mscclpp::SmChannelDeviceHandle*)") ==
        Op::all_reduce);
  CHECK(op_in_kernel_name("void allreduceAllToAll<int>(int*, mscclpp::SmChannelDeviceHandle*)") ==
        Op::all_reduce);
  CHECK(op_in_kernel_name("void meta::comms::ddaAllGatherIpc<float, 8>(float*)") == Op::all_gather);
  CHECK_FALSE(op_in_kernel_name("void allreduce7<float>(float*)"));
  CHECK_FALSE(op_in_kernel_name("Cijk_Ailk_Bljk_BBS_BH_MT256x256x32(rcclComm*)"));
}

TEST_CASE("A ROCm profile has the operations of PyTorch's notes, without its warm-up's kernels") {
  constexpr std::string_view kGeneric = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)";
  Trace trace(0, 2);
  trace.event("kernel", kGeneric, 500, 100, R"("correlation":0,"device":0,"stream":7)");
  trace.kernel(kGeneric, 1000, 1100, notes("allreduce", 30, 30));
  trace.kernel("rccl_main_kernel(x)", 2000, 2100, notes("all_to_allv", 30, 50));
  trace.event("kernel", kGeneric, 3000, 100, R"("correlation":90,"device":0,"stream":7)");
  Folder folder;
  folder.write("trace.json", R"({"hip_runtime_version":60443483,)" + trace.json().substr(1));
  const Imported imported = folder.import();
  const Process& process = imported.processes.at(0).source->process();
  CHECK(process.vendor() == Vendor::amd);
  CHECK(process.start_ns == kEpochNs + 980'125);
  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == 3);
  CHECK((rows[0].op == Op::other && rows[0].gpu_start_ns == kEpochNs + 3'000'125));
  CHECK((rows[1].op == Op::all_reduce && rows[1].bytes == 60));
  CHECK((rows[2].op == Op::all_to_all && rows[2].bytes == 60));
}

TEST_CASE("Kernel names of every generation are known, and tell only the operation") {
  CHECK(op_in_kernel_name("ncclAllReduceRingLLKernel_sum_f32(ncclColl)") == Op::all_reduce);
  CHECK(op_in_kernel_name("ncclKernel_ReduceScatter_RING_LL_Sum_half(x)") == Op::reduce_scatter);
  CHECK(op_in_kernel_name("ncclDevKernel_Reduce_Sum_bf16_RING_LL(x)") == Op::reduce);
  CHECK(op_in_kernel_name("void ncclSymkDevKernel_AllGather_STMC(x)") == Op::all_gather);
  CHECK(op_in_kernel_name("_Z31ncclDevKernel_Broadcast_RING_LLP11ncclDevComm") == Op::broadcast);
  CHECK(op_in_kernel_name("ncclDevKernel_Generic(x)") == Op::other);
  CHECK_FALSE(op_in_kernel_name("at::native::reduce_kernel<512>"));

  const Imported imported = import_ranks(1, [](int, Trace& trace) {
    trace.kernel(kAllReduce, 1000, 1100);
    trace.kernel(kSendRecv, 2000, 2100, "", "nccl:all_to_all");
    trace.kernel(kSendRecv, 3000, 3100, "", "nccl:coalesced");
    trace.kernel(kSendRecv, 4000, 4100, notes("all_to_allv", 30, 50));
    trace.kernel("ncclDevKernel_Broadcast_RING_LL", 5000, 5100, notes("all_gather", 30, 60));
  });
  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == 5);
  CHECK((rows[0].op == Op::all_reduce && !rows[0].dtype && !rows[0].redop && !rows[0].bytes));
  CHECK((rows[1].op == Op::all_to_all && rows[1].kind == Kind::coll));
  CHECK((rows[2].op == Op::other && rows[2].kind == Kind::p2p && !rows[2].seq));
  CHECK((rows[3].bytes == 60 && !rows[3].count));
  CHECK((rows[4].op == Op::all_gather && !rows[4].count));
}

TEST_CASE("Profiles that begin at different operations, on different clocks, are lined up") {
  const std::string described = GENERATE(std::string(), notes("allreduce", 8, 8));
  const Imported imported = import_ranks(2, [&](int rank, Trace& trace) {
    const std::int64_t clock = rank * 23'000;
    for (std::int64_t index = rank == 0 ? 2 : 0; index < 10 - rank; ++index) {
      trace.kernel(kAllReduce, clock + end_of(index) - 50 - (rank * 700), clock + end_of(index),
                   described);
    }
  });
  CHECK(seqs_of(imported.processes[0]) == Seqs{2, 3, 4, 5, 6, 7, 8, 9});
  CHECK(seqs_of(imported.processes[1]) == Seqs{0, 1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(rows_of(imported.processes[0])[0].comm->id == rows_of(imported.processes[1])[0].comm->id);
}

TEST_CASE("A job that repeats exactly is matched by its steps, or else not at all") {
  const bool has_steps = GENERATE(false, true);
  // Half a period apart: the next operation fits as well as the right one.
  const Imported imported = import_ranks(2, [&](int rank, Trace& trace) {
    for (std::int64_t step = 0; step < 6; ++step) {
      const std::int64_t start = 50'000 + (step * 10'000) + (rank * 5500);
      trace.kernel(kAllReduce, start, start + 100, notes("allreduce", 8, 8));
      if (has_steps) {
        trace.event("user_annotation", "ProfilerStep#" + std::to_string(step), start - 1000, 2000);
      }
    }
  });
  const Seqs expected = has_steps ? Seqs{0, 1, 2, 3, 4, 5} : Seqs(6);
  CHECK(seqs_of(imported.processes[0]) == expected);
  CHECK(seqs_of(imported.processes[1]) == expected);
  CHECK(imported.processes[1].source->process().damage.empty() == has_steps);
}

TEST_CASE("Random profiles are nearly always matched, and never wrongly") {
  constexpr int kJobs = 200;
  int matched = 0;
  for (int seed = 0; seed < kJobs; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](std::int64_t bound) {
      return static_cast<std::int64_t>(random() % bound);
    };
    // Steps of three operations, whose lengths vary by 1%.
    std::vector<std::int64_t> ends{1'000'000};
    while (ends.size() < 40) {
      ends.push_back(ends.back() + (ends.size() % 3 == 0 ? 30'000 + below(300) : 4000 + below(40)));
    }
    const std::array first{below(8), below(8)};
    const Imported imported = import_ranks(2, [&](int rank, Trace& trace) {
      const std::int64_t clock = below(50'000);
      const std::int64_t count = 40 - below(8);
      for (std::int64_t index = first.at(rank); index < count; ++index) {
        const std::int64_t end = clock + ends.at(index) + below(8);
        trace.kernel(kAllReduce, end - 500 - below(rank == 0 ? 3000 : 20), end);
      }
    });
    if (const std::optional<std::int64_t> seq = seqs_of(imported.processes[1]).front()) {
      INFO("seed " << seed);
      REQUIRE(*seq - seqs_of(imported.processes[0]).front().value() == first[1] - first[0]);
      ++matched;
    }
  }
  CHECK(matched >= kJobs * 95 / 100);
}

TEST_CASE("Ranks share a placeholder host only if their kernels show one clock") {
  const Imported imported = import_ranks(4, [](int rank, Trace& trace) {
    for (std::int64_t index = 0; index < 6; ++index) {
      const std::int64_t end = end_of(index) + (rank == 3 ? 80 : rank);
      trace.kernel(kAllReduce, end - 300, end);
    }
  });
  std::vector<std::string> hosts;
  hosts.reserve(imported.processes.size());
  for (const ImportedProcess& one : imported.processes) {
    hosts.push_back(one.source->process().host);
  }
  CHECK(joined(hosts, ",") == "host-of-rank-0,host-of-rank-0,,");
}

TEST_CASE("PyTorch's own numbers are used where it records them") {
  const Imported imported = import_ranks(2, [](int rank, Trace& trace) {
    trace.kernel(kAllReduce, 1000, 1100,
                 notes("allreduce", 8, 8, "0", R"(,"Seq":)" + std::to_string(41 + rank)));
  });
  CHECK(seqs_of(imported.processes[0]) == Seqs{40});
  CHECK(seqs_of(imported.processes[1]) == Seqs{41});
}

TEST_CASE("Without metadata, groups are found from which kernels end together") {
  const auto two_pairs = [](int rank, Trace& trace) {
    for (std::int64_t index = 0; index < 8; ++index) {
      const std::int64_t end = end_of(index) + (rank < 2 ? 0 : index * index * 211 % 1777);
      trace.kernel(kAllReduce, end - 30, end);
    }
  };
  const Imported imported = import_ranks(4, two_pairs);
  const auto comm_of = [](const Imported& job, std::size_t rank) {
    return job.processes[rank].source->process().communicators.at(0);
  };
  CHECK(comm_of(imported, 0).id == comm_of(imported, 1).id);
  CHECK(comm_of(imported, 2).id == comm_of(imported, 3).id);
  CHECK(comm_of(imported, 1).id != comm_of(imported, 2).id);
  CHECK(comm_of(imported, 3).rank == 1);
  CHECK(comm_of(imported, 3).size == 2);

  // A rank whose trace is missing might be in either.
  const Imported partial = import_ranks(4, two_pairs, 8);
  CHECK(seqs_of(partial.processes[0]) == Seqs(8));
  CHECK_FALSE(comm_of(partial, 0).size);
}

TEST_CASE("Transfers are paired only if both profiles hold the same ones in the same steps") {
  const int receives = GENERATE(2, 3);
  const Imported imported = import_ranks(2, [&](int rank, Trace& trace) {
    trace.event("user_annotation", "ProfilerStep#3", 500, 9000);
    for (std::int64_t index = 1; index <= (rank == 0 ? 2 : receives); ++index) {
      trace.kernel(kSendRecv, index * 1000, (index * 1000) + 50,
                   notes(rank == 0 ? "send" : "recv", 8, 8),
                   rank == 0 ? "nccl:send 0->1" : "nccl:recv 1<-0");
    }
  });
  CHECK(rows_of(imported.processes[1]).at(0).peer == 0);
  CHECK(seqs_of(imported.processes[0]) == (receives == 2 ? Seqs{0, 1} : Seqs(2)));
}

TEST_CASE("Several profiles in one folder are separate jobs, and a copy counts once") {
  Folder folder;
  for (const int cycle : {0, 1}) {
    for (const int rank : {0, 1}) {
      Trace trace(rank, 2);
      trace.kernel(kAllReduce, 1000 + (cycle * 9'000'000), 1100 + (cycle * 9'000'000));
      const std::string name = std::to_string(cycle) + "-" + std::to_string(rank) + ".json";
      folder.write(name, trace.json());
      folder.write(name + ".gz", gzipped(trace.json()));
    }
  }
  const Imported imported = folder.import();
  REQUIRE(imported.processes.size() == 4);
  const auto comm_of = [&](std::size_t index) {
    return rows_of(imported.processes[index]).at(0).comm->id;
  };
  CHECK(comm_of(0) == comm_of(1));
  CHECK(comm_of(2) == comm_of(3));
  CHECK(comm_of(1) != comm_of(2));
}

TEST_CASE("Garbled names are repaired, and other faults in a trace are refused") {
  Trace trace(0, 1);
  // Long enough to lie across several reads.
  for (int index = 0; index < 2000; ++index) {
    trace.event("python_function", "C:\\dir\x01\xff\xe2\x82 \\\" größe", 10, 1);
  }
  trace.kernel(kAllReduce, 1000, 1100);
  const std::string json = trace.json();
  CHECK(refusal_of("t.json", json) == "accepted");

  CHECK_THAT(refusal_of("t.json", json.substr(0, json.size() - 60)),
             ContainsSubstring("t.json:2003: the JSON ends too early"));
  CHECK_THAT(refusal_of("t.json", replaced(json, "\"stream\":", "\"stream\" ")),
             ContainsSubstring("t.json:2002: this is not valid JSON"));
  const std::string start = R"({"schemaVersion":1,"traceEvents":[)";
  CHECK_THAT(refusal_of("t.json", start + std::string(100'000, '[')),
             ContainsSubstring("nested more than 64"));
  CHECK_THAT(refusal_of("t.json", start + '"' + std::string(17 << 20, 'x')),
             ContainsSubstring("longer than 16 MiB"));
}

TEST_CASE("Bare quotes in a name are kept as part of it") {
  const std::string name =
      GENERATE(R"({"device": "cpu"}(0): <module>)", R"({"a": "x", "b": {"c": "d"}}(1): f)",
               R"(say "hi")", R"x(split(", "))x", R"(")", R"(5" {disk)");
  const std::string after = GENERATE(R"(", "pid": 1,)", "\",\n  \"pid\": 1,");
  CAPTURE(name);
  // Long enough to lie across several reads.
  constexpr int kEvents = 3000;
  const std::string event = R"({"ph": "X", "name": ")" + name + after + R"( "ts": 5, "dur": 1})";
  Folder folder;
  const auto file = folder.write(
      "t.json", R"({"traceEvents": [)" + joined(std::vector(kEvents, event), ",\n") + "]}");
  int whole = 0;
  std::ignore = read_trace_events(
      file, [&](const TraceEvent& read) { whole += read.name == name && read.pid == 1 ? 1 : 0; });
  CHECK(whole == kEvents);
}

TEST_CASE("A trace may be packed with Zstandard") {
  Trace trace(1, 2);
  for (std::int64_t index = 0; index < 3000; ++index) {
    trace.kernel(kAllReduce, end_of(index) - 50, end_of(index));
  }
  Folder folder;
  folder.write("rank1.json.zst", zstd_packed(trace.json()));
  const Imported imported = folder.import();
  const std::vector<Row> rows = rows_of(imported.processes.at(0));
  REQUIRE(rows.size() == 3000);
  CHECK(rows.back().gpu_start_ns == kEpochNs + ((end_of(2999) - 50) * 1000) + 125);
}

TEST_CASE("A bomb is refused") {
  const auto packed = GENERATE(&gzipped, &zstd_packed);
  const std::string mebibyte = packed(std::string(1 << 20, '\0'));
  const std::string bomb = packed("\x80\x02 pg_config") + joined(std::vector(4096, mebibyte), "");
  CHECK_THAT(refusal_of("bomb", bomb), ContainsSubstring("more than 200 times its size"));
}

}  // namespace
}  // namespace nccltap::importers::test
