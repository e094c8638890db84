// NCCL's operations: their values, their times, and what groups do to them.
#include <array>
#include <string>

#include "fixtures.h"

namespace {

using Ints = std::vector<int>;

// Runs a collective on two ranks that hold {1, 2} and {10, 20}, and returns rank 1's four outputs.
template <typename Call>
Ints result_of(Call call) {
  const World world(2);
  const std::array inputs{on_device(Ints{1, 2}), on_device(Ints{10, 20})};
  const std::array outputs{on_device(Ints(4)), on_device(Ints(4))};
  world.each([&](int rank, ncclComm_t comm) { call(inputs.at(rank), outputs.at(rank), comm); });
  cudaSetDevice(1);
  return on_host(outputs[1], 4);
}

// `middle` is whatever the function takes between the type and the communicator.
template <typename... Middle>
Ints collective(const char* name, std::size_t count, Middle... middle) {
  const std::string with_config = std::string(name).append("Config");
  Ints plain = result_of([&](const void* input, void* output, ncclComm_t comm) {
    call_by_name(name, input, output, count, ncclInt32, middle..., comm, cudaStream_t{});
  });
  CHECK(plain == result_of([&](const void* input, void* output, ncclComm_t comm) {
          call_by_name(with_config.c_str(), input, output, count, ncclInt32, middle..., comm,
                       cudaStream_t{}, static_cast<void*>(nullptr));
        }));
  return plain;
}

}  // namespace

TEST_CASE_METHOD(Gpu, "Collectives give the right values") {
  CHECK(collective("ncclAllReduce", 2, ncclSum) == Ints{11, 22, 0, 0});
  CHECK(collective("ncclAllReduce", 2, ncclProd) == Ints{10, 40, 0, 0});
  CHECK(collective("ncclAllReduce", 2, ncclMin) == Ints{1, 2, 0, 0});
  CHECK(collective("ncclAllReduce", 2, ncclAvg) == Ints{5, 11, 0, 0});
  CHECK(collective("ncclReduce", 2, ncclMax, 1) == Ints{10, 20, 0, 0});
  CHECK(collective("ncclReduce", 2, ncclMax, 0) == Ints{0, 0, 0, 0});
  CHECK(collective("ncclReduceScatter", 1, ncclSum) == Ints{22, 0, 0, 0});
  CHECK(collective("ncclBroadcast", 2, 0) == Ints{1, 2, 0, 0});
  CHECK(collective("ncclAllGather", 2) == Ints{1, 2, 10, 20});
  CHECK(collective("ncclAlltoAll", 1) == Ints{2, 20, 0, 0});
  CHECK(collective("ncclGather", 2, 1) == Ints{1, 2, 10, 20});
  CHECK(collective("ncclScatter", 1, 0) == Ints{2, 0, 0, 0});
  CHECK(new_violations() == 0);
}

TEST_CASE_METHOD(Gpu, "PreMulSum scales each rank's input") {
  CHECK(result_of([](const int* input, int* output, ncclComm_t comm) {
          int factor = 3;
          ncclRedOp_t op{};
          ncclRedOpCreatePreMulSum(&op, &factor, ncclInt32, ncclScalarHostImmediate, comm);
          ncclAllReduce(input, output, 2, ncclInt32, op, comm, nullptr);
          ncclRedOpDestroy(op, comm);
        }) == Ints{33, 66, 0, 0});
}

TEST_CASE_METHOD(Gpu, "Grouped transfers run side by side, also to self") {
  const Ints received = result_of([](const int* input, int* output, ncclComm_t comm) {
    for (int peer = 0; peer < 2; ++peer)
      ncclSend(input, 2, ncclInt32, peer, comm, nullptr);
    for (int peer = 0; peer < 2; ++peer)
      ncclRecv(output + 2 * peer, 2, ncclInt32, peer, comm, nullptr);
  });
  CHECK(received == Ints{1, 2, 10, 20});
}

TEST_CASE_METHOD(Gpu, "An operation takes the latency plus its bus bytes over the bandwidth") {
  const Rank rank;
  const Setting latency("LATENCY_US", "5000", "10");
  CHECK(gpu_ms(nullptr, [&] { rank.all_reduce(nullptr, 25'000'000); }) == Approx(5 + 1.5));
  CHECK(gpu_ms(nullptr, [&] { rank.all_reduce(nullptr, 0); }) == 0);
  const Setting old("NCCL_VERSION", "22105", "23207");
  CHECK(gpu_ms(nullptr, [&] { rank.all_reduce(nullptr, 0); }) == Approx(5));
}

TEST_CASE_METHOD(Gpu, "A collective waits for its last rank, and for ever if the calls differ") {
  const World world(2);
  ncclAllReduce(nullptr, nullptr, 1, ncclFloat, ncclSum, world[0], nullptr);
  CUevent end = record(nullptr);
  CHECK(stays_pending(end));
  const std::size_t count = GENERATE(1, 2);
  ncclAllReduce(nullptr, nullptr, count, ncclFloat, ncclSum, world[1], nullptr);
  CHECK(stays_pending(end) == (count != 1));
}

TEST_CASE_METHOD(Gpu, "WaitSignal waits for its peer's signals") {
  const World world(2);
  std::array descriptor{2, 1, 0, 0};  // Two signals from rank 1.
  call_by_name("ncclWaitSignal", 1, descriptor.data(), world[0], cudaStream_t{});
  CUevent end = record(nullptr);
  for (int sent = 0; sent < 2; ++sent) {
    CHECK(stays_pending(end));
    CHECK(call_by_name("ncclSignal", 0, 0, 0, 0U, world[1], cudaStream_t{}) == ncclSuccess);
  }
  CHECK_FALSE(stays_pending(end));
}

TEST_CASE_METHOD(Gpu, "Only the outermost end of a group launches, and a simulated end does not") {
  const Rank rank;
  const Setting hang("HANG", "on");
  ncclGroupStart();
  ncclGroupStart();
  rank.all_reduce(nullptr);
  ncclGroupEnd();
  CHECK_FALSE(stays_pending(record(nullptr)));
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  const bool simulated = GENERATE(true, false);
  CHECK((simulated ? ncclGroupSimulateEnd(&info) : ncclGroupEnd()) == ncclSuccess);
  CHECK(stays_pending(record(nullptr)) != simulated);
  CHECK(ncclGroupEnd() == ncclInvalidUsage);
}

TEST_CASE_METHOD(Gpu, "A bad argument fails its call and its whole group") {
  const Rank rank;
  const Setting hang("HANG", "on");
  ncclGroupStart();
  CHECK(rank.all_reduce(nullptr) == ncclSuccess);
  CHECK(ncclBcast(nullptr, 1, ncclFloat, 4, rank.comm, nullptr) == ncclInvalidArgument);
  CHECK_THAT(ncclGetLastError(nullptr), ContainsSubstring("Broadcast : invalid root 4"));
  CHECK(ncclGroupEnd() == ncclInvalidArgument);
  CHECK_FALSE(stays_pending(record(nullptr)));
  CHECK(ncclSend(nullptr, 1, ncclNumTypes, 1, rank.comm, nullptr) == ncclInvalidArgument);
  CHECK(ncclSend(nullptr, 1, ncclFloat, 1, nullptr, nullptr) == ncclInvalidArgument);
  CHECK(ncclSend(nullptr, 1, ncclFloat, 0, rank.comm, nullptr) == ncclInvalidUsage);
}

TEST_CASE_METHOD(Gpu, "A kernel waits for all streams of its group, and for the previous kernel") {
  const Rank rank;
  CUstream held = new_stream();
  CUstream other = new_stream();
  const int gate = gpusim_launch_gate(held);
  const bool grouped = GENERATE(true, false);
  if (grouped)
    ncclGroupStart();
  rank.all_reduce(held);
  rank.all_reduce(other);
  if (grouped)
    ncclGroupEnd();
  CUevent end = record(other);
  CHECK(stays_pending(end));
  gpusim_open_gate(gate);
  CHECK_FALSE(stays_pending(end));
}

TEST_CASE_METHOD(Gpu, "A kernel that waits for the previous one holds a shared hardware queue") {
  const Rank rank;
  const Setting one_queue("HW_QUEUES", "1", "0");
  const Setting latency("LATENCY_US", "20000", "10");
  CUstream first = new_stream();
  CUstream second = new_stream();
  CUstream compute = new_stream();
  CHECK(gpu_ms(compute, [&] {
          rank.all_reduce(first);
          rank.all_reduce(second);
        }) == Approx(20).margin(1));
}

TEST_CASE_METHOD(Gpu, "On one rank a collective is a copy at once, even in a group") {
  const World world(1);
  int* values = on_device(Ints{7, 0});
  ncclGroupStart();
  ncclAllReduce(values, values + 1, 1, ncclInt32, ncclSum, world[0], nullptr);
  CHECK(on_host(values, 2) == Ints{7, 7});
  ncclGroupEnd();
  CHECK(gpu_ms(nullptr, [&] {
          ncclAllReduce(values, values, 1, ncclInt32, ncclSum, world[0], nullptr);
        }) == 0);
}

TEST_CASE_METHOD(Gpu, "A non-blocking communicator launches after the call has returned") {
  const Rank rank(0);
  const Setting delay("ASYNC_LAUNCH_US", "200000", "200");
  const Setting hang("HANG", "on");
  REQUIRE(rank.all_reduce(nullptr) == ncclInProgress);
  CUevent too_early = record(nullptr);
  int size = 0;
  expect_violation("communicator_not_ready", 4, [&] { return ncclCommCount(rank.comm, &size); });
  CHECK(await(rank.comm) == ncclSuccess);
  CHECK_FALSE(stays_pending(too_early));
  CHECK(stays_pending(record(nullptr)));

  const Setting old("NCCL_VERSION", "22203", "23207");
  CHECK(rank.all_reduce(nullptr) == ncclSuccess);
}

TEST_CASE_METHOD(Gpu, "Faults act within the NCCL call") {
  const Rank rank;
  SECTION("a stall") {
    const Setting stall("STALL", "us=10000");
    CHECK(host_ms([&] { rank.all_reduce(nullptr); }) >= 10);
  }
  SECTION("connecting") {
    const Setting connect("CONNECT_US", "10000", "0");
    CHECK(host_ms([&] { rank.all_reduce(nullptr); }) >= 10);
  }
  SECTION("an error") {
    const Setting error("NCCL_ERROR", "code=2");
    CHECK(rank.all_reduce(nullptr) == ncclSystemError);
  }
}

TEST_CASE_METHOD(Gpu, "A captured collective runs at each replay") {
  const Rank rank;
  CUstream stream = new_stream();
  int* value = on_device(Ints{1});
  cudaGraphExec_t graph = capture(
      stream, [&] { ncclAllReduce(value, value, 1, ncclInt32, ncclSum, rank.comm, stream); });
  CHECK(on_host(value, 1) == Ints{1});
  cudaGraphLaunch(graph, stream);
  cudaGraphLaunch(graph, stream);
  cudaStreamSynchronize(stream);
  CHECK(on_host(value, 1) == Ints{16});
}
