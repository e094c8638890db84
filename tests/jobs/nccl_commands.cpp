#include <dlfcn.h>
#include <nccl.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <fstream>
#include <functional>
#include <sstream>

#include "script.h"

namespace puppet {
namespace {

constexpr std::size_t kBufferSize = 4096;

// Until `fill` allocates them they are mere addresses, which the simulator leaves alone.
struct Buffers {
  void* source = static_cast<void*>(&source);
  void* target = static_cast<void*>(&target);
};

// By name, so that calls newer than the header can be made too.
template <typename... Arguments>
int call(const std::string& name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name.c_str()))(arguments...);
}

ncclComm_t& comm_named(const Line& line, const std::string& key = "comm") {
  return named<ncclComm_t>(line.text(key, "world"));
}

ncclUniqueId& id_of(const Line& line) {
  return named<ncclUniqueId>(line.text("id"));
}

ncclConfig_t config_of(const Line& line) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = line.integer("blocking", 1);
  config.splitShare = line.integer("split_share");
  config.shrinkShare = line.integer("shrink_share");
  config.commName = line.has("title") ? line.options.at("title").c_str() : nullptr;
  return config;
}

// Whether a non-blocking call has finished by the time it returns is a matter of chance.
void report_accepted(const Line& line, int result) {
  report(line, result == ncclInProgress ? 0 : result);
}

void init(const Line& line) {
  ncclUniqueId id{};
  if (line.has("id")) {
    id = id_of(line);
  } else {
    ncclGetUniqueId(&id);
  }
  const int size = line.integer("size", place().ranks);
  const int rank = line.integer("rank", place().rank);
  ncclComm_t* made = &comm_named(line);
  ncclConfig_t config = config_of(line);
  if (line.has("scalable")) {
    report_accepted(line, ncclCommInitRankScalable(made, size, rank, 1, &id, &config));
  } else if (line.has("blocking") || line.has("title") || line.has("split_share") ||
             line.has("shrink_share")) {
    report_accepted(line, ncclCommInitRankConfig(made, size, id, rank, &config));
  } else if (line.has("unseen")) {
    report(line, pncclCommInitRank(made, size, id, rank));
  } else {
    report(line, ncclCommInitRank(made, size, id, rank));
  }
}

// Makes the id the first time, so that several runs can have the same.
void load_id(const Line& line) {
  ncclUniqueId& id = id_of(line);
  if (!std::ifstream(line.text("file")).read(id.internal, sizeof id)) {
    ncclGetUniqueId(&id);
    std::ofstream(line.text("file")).write(id.internal, sizeof id);
  }
}

void init_all(const Line& line) {
  std::vector<ncclComm_t> comms(line.integer("size"));
  report(line, ncclCommInitAll(comms.data(), line.integer("size"), nullptr));
  for (std::size_t index = 0; index < comms.size(); ++index) {
    named<ncclComm_t>("world" + std::to_string(index)) = comms[index];
  }
}

void split(const Line& line) {
  ncclConfig_t config = config_of(line);
  report_accepted(
      line, ncclCommSplit(comm_named(line, "parent"), line.integer("color"), line.integer("key"),
                          &comm_named(line), line.has("inherit") ? nullptr : &config));
}

void shrink(const Line& line) {
  int excluded = line.integer("without");
  report(line, ncclCommShrink(comm_named(line, "parent"), &excluded, 1, &comm_named(line), nullptr,
                              line.integer("flags")));
}

void grow(const Line& line) {
  ncclComm_t parent = line.has("parent") ? comm_named(line, "parent") : nullptr;
  const ncclUniqueId* id = line.has("id") ? &id_of(line) : nullptr;
  report(line, call("ncclCommGrow", parent, line.integer("size"), id, line.integer("rank", -1),
                    &comm_named(line), static_cast<ncclConfig_t*>(nullptr)));
}

// As PyTorch does after a call on a non-blocking communicator.
void poll(const Line& line) {
  const std::atomic_ref handle(comm_named(line));
  while (handle.load() == nullptr) {
    sched_yield();
  }
  ncclResult_t state = ncclInProgress;
  auto* ask = line.has("unseen") ? pncclCommGetAsyncError : ncclCommGetAsyncError;
  std::int64_t left = line.number("times", -1);
  while (left-- != 0 && ask(handle.load(), &state) == ncclSuccess && state == ncclInProgress) {
    sched_yield();
  }
  report(line, state);
}

Buffers& buffers_of(const Line& line) {
  return named<Buffers>(line.text("buffers", "@"));
}

template <typename... Arguments>
std::function<int()> bind_collective(const Line& line, Arguments... arguments) {
  const std::string name = "nccl" + line.command;
  if (line.has("config")) {
    return [=] { return call(name + "Config", arguments..., static_cast<void*>(nullptr)); };
  }
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name.c_str()));
  return [=] { return function(arguments...); };
}

// `sent` and `received` list the elements for each peer. Each part begins at the buffer's start.
std::function<int()> bind_uneven(const Line& line) {
  const auto counts = [&](const std::string& key) {
    std::vector<std::size_t> numbers;
    std::istringstream words(line.text(key, line.text("sent")));
    for (std::string word; std::getline(words, word, ',');) {
      numbers.push_back(std::stoul(word));
    }
    return numbers;
  };
  return [&line, sent = counts("sent"), received = counts("received")] {
    const std::vector<std::size_t> offsets(sent.size());
    return call("nccl" + line.command, buffers_of(line).source, sent.data(), offsets.data(),
                buffers_of(line).target, received.data(), offsets.data(),
                line.integer("type", ncclFloat32), comm_named(line), stream_of(line));
  };
}

std::function<int()> bind_operation(const Line& line) {
  void* source = buffers_of(line).source;
  void* target = buffers_of(line).target;
  const auto count = static_cast<std::size_t>(line.number("count", 1));
  const int type = line.integer("type", ncclFloat32);
  const int redop = line.integer("redop", ncclSum);
  const int root = line.integer("root");
  const int peer = line.integer("peer");
  ncclComm_t comm = comm_named(line);
  cudaStream_t stream = stream_of(line);
  const std::string& op = line.command;
  if (line.has("in_place")) {
    void* roots_part = static_cast<float*>(target) + root * count;
    source = op == "Gather" ? roots_part : target;
    target = op == "Scatter" ? roots_part : target;
  }
  if (op == "AllReduce" || op == "ReduceScatter") {
    return bind_collective(line, source, target, count, type, redop, comm, stream);
  }
  if (op == "Reduce") {
    return bind_collective(line, source, target, count, type, redop, root, comm, stream);
  }
  if (op == "AllReduceWithBias") {
    return bind_collective(line, source, target, count, type, redop, comm, stream, source);
  }
  if (op == "AllToAllv" || op == "AlltoAllv") {
    return bind_uneven(line);
  }
  if (op == "AllGather" || op == "AlltoAll" || op == "AllToAll") {
    return bind_collective(line, source, target, count, type, comm, stream);
  }
  if (op == "Bcast" || op == "Send" || op == "Recv") {
    return bind_collective(line, op == "Send" ? source : target, count, type,
                           op == "Bcast" ? root : peer, comm, stream);
  }
  if (op == "PutSignal") {
    return bind_collective(line, source, count, type, peer, named<ncclWindow_t>("@"),
                           std::size_t{0}, 0, 0, 0U, comm, stream);
  }
  if (op == "Signal") {
    return bind_collective(line, peer, 0, 0, 0U, comm, stream);
  }
  if (op == "WaitSignal") {
    return [=] {
      std::array descriptor{1, peer, 0, 0};
      return call("ncclWaitSignal", 1, descriptor.data(), comm, stream);
    };
  }
  return bind_collective(line, source, target, count, type, root, comm, stream);
}

void operate(const Line& line) {
  const std::function<int()> operation = bind_operation(line);
  for (std::int64_t left = line.number("times", 1); left > 0; --left) {
    report_accepted(line, operation());
  }
}

void register_window(const Line& line) {
  report_accepted(line,
                  ncclCommWindowRegister(comm_named(line), buffers_of(line).target, kBufferSize,
                                         &named<ncclWindow_t>("@"), NCCL_WIN_COLL_SYMMETRIC));
}

void create_device_comm(const Line& line) {
  const int requirements = 0;
  int made = 0;
  report_accepted(line, call("ncclDevCommCreate", comm_named(line), &requirements, &made));
}

void simulate_end(const Line& line) {
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  report(line, ncclGroupSimulateEnd(&info));
}

void group(const Line& line) {
  report(line, ncclGroupStart());
  run(line.body);
  report_accepted(line, ncclGroupEnd());
}

// So that a script can show that the data came through.
void fill(const Line& line) {
  const auto value = static_cast<float>(line.integer("value"));
  Buffers& buffers = buffers_of(line);
  report(line, cudaMalloc(&buffers.source, kBufferSize));
  report(line, cudaMalloc(&buffers.target, kBufferSize));
  report(line, cudaMemcpy(buffers.source, &value, sizeof value, cudaMemcpyHostToDevice));
}

void say_result(const Line& line) {
  float value = 0;
  report(line, cudaMemcpy(&value, buffers_of(line).target, sizeof value, cudaMemcpyDeviceToHost));
  say("result " + std::to_string(static_cast<int>(value)));
}

}  // namespace

Commands nccl_commands() {
  Commands commands{
      {"id", [](const Line& line) { report(line, ncclGetUniqueId(&id_of(line))); }},
      {"grow_id",
       [](const Line& line) {
         report(line, call("ncclCommGetUniqueId", comm_named(line), &id_of(line)));
       }},
      {"load_id", load_id},
      {"init", init},
      {"init_all", init_all},
      {"split", split},
      {"shrink", shrink},
      {"grow", grow},
      {"poll", poll},
      {"window", register_window},
      {"device_comm", create_device_comm},
      {"suspend",
       [](const Line& line) {
         report_accepted(line, call("ncclCommSuspend", comm_named(line), 1));
       }},
      {"resume",
       [](const Line& line) { report_accepted(line, call("ncclCommResume", comm_named(line))); }},
      {"deregister",
       [](const Line& line) { report(line, ncclCommDeregister(comm_named(line), nullptr)); }},
      {"finalize",
       [](const Line& line) { report_accepted(line, ncclCommFinalize(comm_named(line))); }},
      {"destroy", [](const Line& line) { report(line, ncclCommDestroy(comm_named(line))); }},
      {"abort", [](const Line& line) { report(line, ncclCommAbort(comm_named(line))); }},
      {"revoke",
       [](const Line& line) {
         report_accepted(line, call("ncclCommRevoke", comm_named(line), line.integer("flags")));
       }},
      {"group", group},
      {"group_start", [](const Line& line) { report(line, ncclGroupStart()); }},
      {"group_end", [](const Line& line) { report_accepted(line, ncclGroupEnd()); }},
      {"simulate_end", simulate_end},
      {"fill", fill},
      {"say_result", say_result},
  };
  for (const char* op : {"AllReduce", "Reduce", "Broadcast", "Bcast", "AllGather", "ReduceScatter",
                         "AlltoAll", "Gather", "Scatter", "Send", "Recv", "PutSignal", "Signal",
                         "WaitSignal", "AllToAll", "AllToAllv", "AlltoAllv", "AllReduceWithBias"}) {
    commands[op] = operate;
  }
  return commands;
}

}  // namespace puppet
