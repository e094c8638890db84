// What a profiler plugin sees. This one reads descriptors by their documented offsets.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <string>

#include "fixtures.h"

namespace {

enum EventType : std::uint64_t {
  group = 1,
  coll = 2,
  p2p = 4,
  kernel_channel = 64,
  group_api = 256,
  coll_api = 512,
  p2p_api = 1024,
  kernel_launch = 2048,
};

struct Event {
  std::uint64_t type = 0;
  const Event* parent = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  std::string function;
  std::size_t count = 0;
  std::uint64_t start = 0;
  std::uint64_t stop = 0;
};

std::mutex mutex;
std::deque<Event> events;
int wanted = 0;
int version = 0;

template <typename T>
T field(const char* descriptor, std::size_t offset) {
  T value{};
  std::memcpy(&value, descriptor + offset, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

int initialize(void** context, int* mask, int interface) {
  if (wanted == 0)
    return ncclInvalidUsage;
  *context = &events;
  *mask = wanted;
  version = interface;
  return ncclSuccess;
}

int init_v4(void** context, int* mask) {
  return initialize(context, mask, 4);
}

int init_v5(void** context, std::uint64_t /*hash*/, int* mask) {
  return initialize(context, mask, 5);
}

int start_event(void* /*context*/, Event** handle, const char* descriptor) {
  const std::lock_guard lock(mutex);
  Event& event = events.emplace_back();
  event.type =
      version == 4 ? field<std::uint8_t>(descriptor, 0) : field<std::uint64_t>(descriptor, 0);
  event.parent = field<const Event*>(descriptor, 8);
  if (event.type == coll || event.type == p2p) {
    event.function = field<const char*>(descriptor, event.type == coll ? 32 : 24);
    event.count = field<std::size_t>(descriptor, event.type == coll ? 56 : 48);
  }
  if (event.type == kernel_channel)
    event.start = field<std::uint64_t>(descriptor, 32);
  *handle = &event;
  return ncclSuccess;
}

int record_state(Event* event, int state, const std::uint64_t* timer) {
  if (state == 22)
    event->stop = *timer;
  return ncclSuccess;
}

int ignore(void* /*handle*/) {
  return ncclSuccess;
}

template <typename Init>
struct Table {
  const char* name;
  Init* init;
  decltype(start_event)* start;
  decltype(ignore)* stop;
  decltype(record_state)* record;
  decltype(ignore)* finalize;
};

// NCCL looks for a plugin only once, so this is set before any test runs.
const int kPluginChosen = setenv("NCCL_PROFILER_PLUGIN", "STATIC_PLUGIN", 1);

class Profiled : public Gpu {
 public:
  Profiled() {
    events.clear();
    wanted = kernel_channel;
  }
  ~Profiled() { wanted = 0; }
};

std::vector<Event> events_of(EventType type) {
  std::vector<Event> found;
  std::ranges::copy_if(events, std::back_inserter(found),
                       [&](const Event& event) { return event.type == type; });
  return found;
}

std::vector<std::uint64_t> types() {
  std::vector<std::uint64_t> found;
  std::ranges::transform(events, std::back_inserter(found), &Event::type);
  return found;
}

std::string operations(EventType type) {
  std::string text;
  for (const Event& event : events_of(type))
    text += event.function + ":" + std::to_string(event.count) + " ";
  return text;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL looks for these names.
extern "C" {
Table<decltype(init_v4)> ncclProfiler_v4{"test", init_v4,      start_event,
                                         ignore, record_state, ignore};
Table<decltype(init_v5)> ncclProfiler_v5{"test", init_v5,      start_event,
                                         ignore, record_state, ignore};
}
// NOLINTEND(readability-identifier-naming)

TEST_CASE_METHOD(Profiled, "Version 5 links a channel's times back to the call") {
  wanted |= kernel_launch;
  const Setting latency("LATENCY_US", "2000", "10");
  Rank rank;
  rank.all_reduce(nullptr, 512);
  rank.destroy();

  REQUIRE(types() == std::vector<std::uint64_t>{group_api, coll_api, kernel_launch, group, coll,
                                                kernel_channel, kernel_channel});
  const Event& channel = events.back();
  CHECK(channel.parent->parent->type == coll_api);
  CHECK(channel.parent->thread == std::this_thread::get_id());
  CHECK(channel.thread != std::this_thread::get_id());
  CHECK(channel.stop - events[5].start == 2'000'031);
}

TEST_CASE_METHOD(Profiled, "Version 4 has no API events, and older NCCL no plugin") {
  const bool has_v4 = GENERATE(true, false);
  const Setting old("NCCL_VERSION", has_v4 ? "22707" : "22605", "23207");
  Rank rank;
  rank.all_reduce(nullptr);
  rank.destroy();
  if (has_v4) {
    REQUIRE(types() == std::vector<std::uint64_t>{group, coll, kernel_channel});
    CHECK(events[1].parent->type == group);
  } else {
    CHECK(events.empty());
  }
}

TEST_CASE_METHOD(Profiled, "A group is reported in the kernel's order, and in NCCL's terms") {
  Rank rank;
  ncclGroupStart();
  ncclRecv(nullptr, 7, ncclFloat, 3, rank.comm, nullptr);
  ncclSend(nullptr, 8, ncclFloat, 1, rank.comm, nullptr);
  ncclAllGather(nullptr, nullptr, 10, ncclFloat, rank.comm, nullptr);
  rank.all_reduce(nullptr, 9000);
  rank.all_reduce(nullptr, 0);
  rank.all_reduce(nullptr, 1000);
  ncclGroupEnd();
  rank.destroy();
  CHECK(operations(coll) == "AllReduce:1000 AllReduce:9000 AllGather:40 ");
  CHECK(operations(p2p) == "Send:8 Recv:7 ");
}

TEST_CASE_METHOD(Profiled,
                 "AlltoAll is reported as transfers, with no channels for the one to self") {
  Rank rank;
  const bool is_in_place = GENERATE(false, true);
  float* const source = on_device(std::vector<float>(4));
  float* const target = is_in_place ? source : on_device(std::vector<float>(4));
  call_by_name("ncclAlltoAll", source, target, std::size_t{1}, ncclFloat, rank.comm,
               cudaStream_t{});
  rank.destroy();
  CHECK(events_of(p2p_api).size() == 8);
  CHECK(events_of(p2p).size() == (is_in_place ? 6 : 8));
  CHECK(events_of(kernel_channel).size() == 6);
}

TEST_CASE_METHOD(Profiled, "NCCL 2.30 loses a Broadcast, and a symmetric kernel's channels") {
  const Setting old("NCCL_VERSION", "23007", "23207");
  Rank rank;
  float* buffer = on_device(std::vector<float>(1));
  ncclWindow_t window = nullptr;
  ncclCommWindowRegister(rank.comm, buffer, sizeof(float), &window, NCCL_WIN_COLL_SYMMETRIC);
  ncclBcast(buffer, 1, ncclFloat, 0, rank.comm, nullptr);
  ncclAllReduce(buffer, buffer, 1, ncclFloat, ncclSum, rank.comm, nullptr);
  rank.destroy();
  CHECK(events_of(coll_api).size() == 2);
  CHECK(operations(coll) == "AllReduce:1 ");
  CHECK(events_of(kernel_channel).empty());
}

TEST_CASE_METHOD(Profiled, "Replays are reported only when channels are, from a host callback") {
  wanted = GENERATE(coll, kernel_channel);
  Rank rank;
  CUstream stream = new_stream();
  cudaGraphExec_t graph = capture(stream, [&] { rank.all_reduce(stream); });
  for (int replay = 0; replay < 3; ++replay)
    cudaGraphLaunch(graph, stream);
  rank.destroy();

  CHECK(events_of(coll_api).size() == 1);
  CHECK(events_of(coll).size() == (wanted == coll ? 1 : 3));
  for (const Event& event : events_of(coll)) {
    CHECK(event.parent->type == coll_api);
    CHECK((event.thread == std::this_thread::get_id()) == (wanted == coll));
  }
}

TEST_CASE_METHOD(Profiled, "An overrun ring gives a start after the end") {
  const Setting overrun("RING_OVERRUN", "on");
  Rank rank;
  rank.all_reduce(nullptr);
  rank.destroy();
  CHECK(events.back().start > events.back().stop);
}
