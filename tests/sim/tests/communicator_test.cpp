// Making and ending communicators.
#include <array>
#include <utility>

#include "fixtures.h"

namespace {

std::pair<int, int> rank_and_size(ncclComm_t comm) {
  std::pair<int, int> place;
  CHECK(ncclCommUserRank(comm, &place.first) == ncclSuccess);
  CHECK(ncclCommCount(comm, &place.second) == ncclSuccess);
  return place;
}

template <std::size_t Size>
void destroy_all(const std::array<ncclComm_t, Size>& comms) {
  for (ncclComm_t comm : comms)
    CHECK(ncclCommDestroy(comm) == ncclSuccess);
}

}  // namespace

TEST_CASE_METHOD(Gpu, "Split orders each colour by key, and writes the handle last") {
  const World world(4);
  const std::array colours{5, 5, NCCL_SPLIT_NOCOLOR, 6};
  std::array<ncclComm_t, 4> children{};
  world.each([&](int rank, ncclComm_t comm) {
    ncclCommSplit(comm, colours.at(rank), -rank, &children.at(rank), nullptr);
    CHECK(children.at(rank) == nullptr);
  });
  CHECK(rank_and_size(children[0]) == std::pair(1, 2));
  CHECK(children[2] == nullptr);
  CHECK(rank_and_size(children[3]) == std::pair(0, 1));
  destroy_all(children);
}

TEST_CASE_METHOD(Gpu, "A non-blocking Split returns success with no handle yet") {
  const Rank rank(0);
  const Setting delay("ASYNC_LAUNCH_US", "200000", "200");
  const Setting phantoms("PHANTOM_PEERS", "1", "0");
  ncclComm_t child = nullptr;
  ncclResult_t state = ncclSuccess;
  CHECK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr) == ncclSuccess);
  ncclCommGetAsyncError(rank.comm, &state);
  CHECK(state == ncclInProgress);
  CHECK(await(rank.comm) == ncclSuccess);
  CHECK(rank_and_size(child) == std::pair(0, 4));
  ncclCommDestroy(child);
}

TEST_CASE_METHOD(Gpu, "Shrink needs only the ranks that stay") {
  const World world(3);
  int excluded = 1;
  std::array<ncclComm_t, 3> children{};
  world.each([&](int rank, ncclComm_t comm) {
    if (rank != excluded)
      ncclCommShrink(comm, &excluded, 1, &children.at(rank), nullptr, NCCL_SHRINK_ABORT);
  });
  CHECK(rank_and_size(children[2]) == std::pair(1, 2));
  destroy_all(children);
}

TEST_CASE_METHOD(Gpu, "In Grow the newcomer has only the id, and the others only the parent") {
  const World world(2);
  ncclUniqueId id{};
  ncclUniqueId* const no_id = nullptr;
  ncclConfig_t* const no_config = nullptr;
  std::array<ncclComm_t, 3> grown{};
  REQUIRE(call_by_name("ncclCommGetUniqueId", world[0], &id) == ncclSuccess);
  ncclGroupStart();
  for (int rank = 0; rank < 2; ++rank)
    call_by_name("ncclCommGrow", world[rank], 3, no_id, -1, &grown.at(rank), no_config);
  cudaSetDevice(2);
  call_by_name("ncclCommGrow", ncclComm_t{}, 3, &id, 2, &grown[2], no_config);
  REQUIRE(ncclGroupEnd() == ncclSuccess);
  CHECK(rank_and_size(grown[1]) == std::pair(1, 3));
  CHECK(rank_and_size(grown[2]) == std::pair(2, 3));
  destroy_all(grown);
}

TEST_CASE_METHOD(Gpu, "A handle is valid only between its group's end and its destruction") {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  int size = -1;
  ncclGetUniqueId(&id);
  CHECK(ncclCommInitRank(&comm, 1, id, 1) == ncclInvalidArgument);
  ncclGroupStart();
  ncclCommInitRankScalable(&comm, 1, 0, 1, &id, nullptr);
  expect_violation("communicator_not_ready", 0, [&] { return ncclCommCount(comm, &size); });
  CHECK(size == 0);
  ncclGroupEnd();
  CHECK(ncclCommFinalize(comm) == ncclSuccess);
  CHECK(ncclCommFinalize(comm) == ncclInvalidArgument);
  ncclCommDestroy(comm);
  expect_violation("invalid_communicator", 4, [&] { return ncclCommCount(comm, &size); });
  CHECK(World(1)[0] == comm);
}

TEST_CASE_METHOD(Gpu, "Revoke ends a hung kernel, and refuses later work") {
  const Rank rank;
  const Setting hang("HANG", "on");
  rank.all_reduce(nullptr);
  CUevent end = record(nullptr);
  CHECK(stays_pending(end));
  CHECK(call_by_name("ncclCommRevoke", rank.comm, 0) == ncclSuccess);
  CHECK(cuEventQuery(end) == CUDA_SUCCESS);
  CHECK(rank.all_reduce(nullptr) == ncclInvalidUsage);
}

TEST_CASE_METHOD(Gpu, "Abort from another thread ends a stalled call") {
  Rank rank;
  const Setting stall("STALL", "us=forever");
  std::thread watchdog([comm = rank.comm] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    ncclCommAbort(comm);
  });
  CHECK(rank.all_reduce(nullptr) != ncclSuccess);
  watchdog.join();
  rank.comm = nullptr;
}

TEST_CASE_METHOD(Gpu, "Only the job may poll a communicator's state") {
  const Rank rank;
  CUevent event = record(nullptr);
  expect_violation("async_error_from_tool_thread", 0, [&] {
    ncclResult_t state = ncclInternalError;
    std::thread([&] {
      cuEventQuery(event);
      ncclCommGetAsyncError(rank.comm, &state);
    }).join();
    return state;
  });
}
