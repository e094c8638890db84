#include "nccl/profiler.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>
#include <tuple>

#include "core/capture.h"
#include "core/kernels.h"
#include "core/settings.h"
#include "nccl/launch.h"
#include "nccl/nccl_call.h"

namespace gpusim::nccl {
namespace {

// Asking for an event also brings its ancestors.
constexpr int kBelowOperations = kProxyOp | kProxyStep | kKernelChannel | kNetPlugin;
constexpr int kBringsColl = kColl | kBelowOperations;
constexpr int kBringsP2p = kP2p | kBelowOperations;
constexpr int kBringsGroup = kGroup | kBringsColl | kBringsP2p;
constexpr int kBringsGroupApi = kGroupApi | kCollApi | kP2pApi | kKernelLaunch | kBringsGroup;

constexpr std::size_t kBytesPerChannel = 1 << 10;
constexpr std::uint8_t kWarps = 16;

// NCCL has no name for uint8.
constexpr std::array kProfiledTypeNames{"ncclInt8",     "Unknown",        "ncclInt32",
                                        "ncclUint32",   "ncclInt64",      "ncclUint64",
                                        "ncclFloat16",  "ncclFloat32",    "ncclFloat64",
                                        "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

const char* plugin_name_of(DataType type) {
  return kProfiledTypeNames.at(static_cast<std::size_t>(type));
}

bool wants(const Task& task, int events) {
  return (task.profiled.mask & events) != 0;
}

std::uint8_t channels_for(const Task& task) {
  const std::size_t most = std::max<std::size_t>(settings().channels, 1);
  return static_cast<std::uint8_t>(
      std::clamp<std::size_t>(task.bytes() / kBytesPerChannel, 1, most));
}

// The Sends and Recvs that a call stands for.
std::vector<Transfer> transfers_of(const Task& task, int rank, int ranks) {
  const auto part = [&](const void* buffer, int index) {
    return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(buffer) +
                                         index * task.bytes());
  };
  const bool gathers = task.function == Function::gather;
  const bool scatters = task.function == Function::scatter;
  const bool exchanges = task.function == Function::all_to_all;
  std::vector<Transfer> transfers;
  if (task.function == Function::send || gathers)
    transfers.push_back({true, task.input, task.root});
  for (int peer = 0; peer < ranks; ++peer) {
    if (exchanges || (scatters && rank == task.root))
      transfers.push_back({true, part(task.input, peer), peer});
    if (exchanges || (gathers && rank == task.root))
      transfers.push_back({false, part(task.output, peer), peer});
  }
  if (task.function == Function::recv || scatters)
    transfers.push_back({false, task.output, task.root});
  return transfers;
}

// NCCL visits the distances between ranks in the order of the triangular numbers.
int round_of(const Transfer& transfer, const Communicator& comm) {
  const int ahead = transfer.sends ? transfer.peer - comm.rank : comm.rank - transfer.peer;
  const unsigned distance = (ahead + comm.size) % comm.size;
  const unsigned modulus = std::bit_ceil(static_cast<unsigned>(comm.size));
  unsigned round = 0;
  while (round * (round + 1) / 2 % modulus != distance)
    ++round;
  return static_cast<int>(round);
}

struct ScheduledTransfer {
  std::tuple<int, int, bool> order;
  std::size_t task;
  const Transfer* transfer;
};

// Each peer's first Send and Recv come before any peer's second.
std::vector<ScheduledTransfer> schedule_transfers(const Plan& plan) {
  std::map<std::pair<bool, int>, int> earlier;
  std::vector<ScheduledTransfer> schedule;
  for (std::size_t index = 0; index < plan.tasks.size(); ++index) {
    for (const Transfer& transfer : plan.tasks[index].profiled.transfers) {
      const int turn = earlier[{transfer.sends, transfer.peer}]++;
      schedule.push_back(
          {{turn, round_of(transfer, *plan.comm), !transfer.sends}, index, &transfer});
    }
  }
  std::ranges::sort(schedule, {}, &ScheduledTransfer::order);
  return schedule;
}

const char* name_of(const Transfer& transfer) {
  return transfer.sends ? "Send" : "Recv";
}

// From 2.29 a Broadcast waits in a queue of its own, which before 2.32.7 does not keep the mask.
bool loses_its_mask(const Task& task) {
  const char* has_queue = std::getenv("NCCL_ALLGATHERV_ENABLE");
  return task.function == Function::broadcast && reports_at_least(29) &&
         settings().nccl_version < 23207 &&
         (has_queue == nullptr || std::string_view(has_queue) != "0");
}

// The kernels for symmetric windows record their times from 2.31, and even then not in graphs.
bool reports_channels(const Task& task, const Communicator& comm, bool is_captured) {
  const bool has_symmetric_kernel =
      task.function >= Function::all_gather && task.function <= Function::all_reduce;
  const bool is_symmetric = has_symmetric_kernel && comm.in_symmetric_window(task.input) &&
                            comm.in_symmetric_window(task.output);
  return wants(task, kKernelChannel) && (!is_symmetric || (reports_at_least(31) && !is_captured));
}

// Within a node, only channel events give the proxy work. A copy to self never does.
bool has_proxy_work(const Plan& plan, bool is_captured) {
  return std::ranges::any_of(plan.tasks, [&](const Task& task) {
    const bool to_self = task.is_transfer() && task.root == plan.comm->rank;
    return reports_channels(task, *plan.comm, is_captured) && !to_self;
  });
}

const Task* first_wanting(const Plan& plan, int events) {
  const auto found =
      std::ranges::find_if(plan.tasks, [&](const Task& task) { return wants(task, events); });
  return found == plan.tasks.end() ? nullptr : &*found;
}

}  // namespace

void GroupEvent::note_ending() const {
  if (profiler)
    profiler->plugin().record(handle, EventState::group_ending);
}

void GroupEvent::stop() const {
  if (profiler)
    profiler->plugin().stop(handle);
}

void Profiler::report_call(Task& task, const Communicator& comm, GroupEvent& group, int depth,
                           bool captured) {
  if (task.is_one_sided())
    return;
  Profiled& profiled = task.profiled;
  profiled.mask = Plugin::mask();
  if (!group.profiler && wants(task, kBringsGroupApi)) {
    EventDescriptor descriptor{.type = kGroupApi};
    descriptor.group_api = {captured, depth};
    group = {shared_from_this(), plugin_->start(descriptor)};
    plugin_->record(group.handle, EventState::group_started);
  }
  profiled.group_api = group.handle;

  const char* type = plugin_name_of(task.type);
  if (task.has_own_kernel() && wants(task, kCollApi | kBringsColl)) {
    EventDescriptor descriptor{.type = kCollApi, .parent = group.handle};
    descriptor.coll_api = {task.name(), task.count, type, task.root, task.stream, captured};
    profiled.coll_api = plugin_->start(descriptor);
    plugin_->stop(profiled.coll_api);
  }
  profiled.transfers = transfers_of(task, comm.rank, comm.size);
  for (Transfer& transfer : profiled.transfers) {
    EventDescriptor descriptor{.type = kP2pApi, .parent = group.handle};
    descriptor.p2p_api = {name_of(transfer), task.count, type, task.stream, captured};
    transfer.p2p_api = wants(task, kP2pApi | kBringsP2p) ? plugin_->start(descriptor) : nullptr;
    plugin_->stop(transfer.p2p_api);
  }

  if (loses_its_mask(task))
    profiled = {};
}

void Profiler::launch(Stream& stream, const PlanPtr& plan) {
  void* event = nullptr;
  if (const Task* task = first_wanting(*plan, kKernelLaunch)) {
    EventDescriptor descriptor{.type = kKernelLaunch, .parent = task->profiled.group_api};
    descriptor.launch_stream = plan->tasks.back().stream;
    event = plugin_->start(descriptor);
  }
  last_launch_was_captured_ = stream.capture != nullptr;
  const bool uses_callback = needs_host_callback(*plan, stream);
  LaunchPtr launch;
  if (uses_callback)
    submit_after_host_callback(stream, plan);
  else if (is_capturing(stream))
    submit_plan(stream, plan);
  else
    launch = enqueue_plan(stream, plan, 0);
  plugin_->stop(event);
  if (!uses_callback)
    report_operations(*plan, launch, last_launch_was_captured_);
}

bool Profiler::finish() {
  if (!has_passed(host_stream_->tail()) || !proxy_.finish())
    return false;
  plugin_->detach();
  // Its launches hold the communicator, which holds us.
  counter_ = {};
  return true;
}

bool Profiler::needs_host_callback(const Plan& plan, const Stream& stream) const {
  const char* launch_blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  const bool launches_block =
      launch_blocking != nullptr && std::string_view(launch_blocking) == "1";
  return has_proxy_work(plan, stream.capture != nullptr) &&
         (stream.capture || launches_block || !has_passed(host_stream_->tail()));
}

// The callback waits only for the graph's start and for earlier callbacks, not for earlier kernels.
void Profiler::submit_after_host_callback(Stream& stream, const PlanPtr& plan) {
  const bool is_captured = stream.capture != nullptr;
  submit(stream, NodeKind::host_then_work, [plan, is_captured](Stream& lane, Replay& replay) {
    Communicator& comm = *plan->comm;
    const LaunchPtr launch = begin_launch(plan, replay.number);
    Command callback = host_function([launch, is_captured] {
      const Locked locked;
      launch->plan->comm->profiler->report_operations(*launch->plan, launch, is_captured);
    });
    callback.after.push_back(replay.start);
    const MarkPtr reported = comm.profiler->host_stream_->push(std::move(callback));
    comm.last_kernel = enqueue(lane, kernel_for(launch, {comm.last_kernel, reported}));
  });
}

EventDescriptor Profiler::describe_collective(const Task& task, void* group, bool counts) {
  const bool as_bytes =
      task.function == Function::all_gather || task.function == Function::broadcast;
  std::uint64_t& sequence = sequence_numbers_[task.function];
  EventDescriptor descriptor{.type = kColl, .parent = task.profiled.coll_api};
  descriptor.coll = {.sequence = counts ? sequence++ : sequence,
                     .function = task.name(),
                     .input = task.input,
                     .output = task.output,
                     .count = as_bytes ? task.bytes() : task.count,
                     .root = task.root,
                     .type = plugin_name_of(as_bytes ? DataType::int8 : task.type),
                     .channels = channels_for(task),
                     .warps = kWarps,
                     .algorithm = task.algorithm(),
                     .protocol = task.protocol(),
                     .group = group};
  return descriptor;
}

// Through 2.30 the host counts them, unless several roots' become one piece of work.
void Profiler::count_unreported_broadcasts(const Plan& plan) {
  std::set<int> roots;
  for (const Task& task : plan.tasks) {
    if (loses_its_mask(task))
      roots.insert(task.root);
  }
  if (roots.size() >= (reports_at_least(31) ? 1 : 2))
    counter_.count_on_gpu({});
}

void Profiler::hand_to_proxy(const std::vector<Started>& started, const LaunchPtr& launch,
                             bool is_captured) {
  // Through 2.30 the host counts neither copies to self, nor replays after an eager launch.
  const bool counts_all = reports_at_least(31);
  const bool counts_these = counts_all || !is_captured || last_launch_was_captured_;
  count_unreported_broadcasts(*launch->plan);
  for (const auto& [event, index, has_channels, sends_to_itself] : started) {
    if (has_channels || (sends_to_itself && !counts_all))
      counter_.count_on_gpu({launch, &launch->steps[index]});
    if (!has_channels)
      continue;
    if (counts_these)
      counter_.count_on_host();
    if (const WorkCounter::Work& read = counter_.entry(); read.launch)
      proxy_.watch(read.launch, *read.step, event, channels_for(launch->plan->tasks[index]));
  }
}

void Profiler::report_operations(const Plan& plan, const LaunchPtr& launch, bool is_captured) {
  const Communicator& comm = *plan.comm;
  void* group = first_wanting(plan, kBringsGroup) ? plugin_->start({.type = kGroup}) : nullptr;
  if (!group && !reports_at_least(28))
    return;
  std::vector<Started> started;

  for (std::size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    if (!task.has_own_kernel())
      continue;
    EventDescriptor descriptor = describe_collective(task, group, launch != nullptr);
    descriptor.rank = comm.rank;
    if (wants(task, kBringsColl))
      started.push_back(
          {plugin_->start(descriptor), index, reports_channels(task, comm, is_captured)});
  }
  for (const auto& [order, index, transfer] : schedule_transfers(plan)) {
    const Task& task = plan.tasks[index];
    EventDescriptor descriptor{.type = kP2p, .parent = transfer->p2p_api, .rank = comm.rank};
    descriptor.p2p = {name_of(*transfer),
                      transfer->buffer,
                      plugin_name_of(task.type),
                      task.count,
                      transfer->peer,
                      channels_for(task),
                      group};
    const bool has_channels = wants(task, kKernelChannel) && transfer->peer != comm.rank;
    if (wants(task, kBringsP2p))
      started.push_back({plugin_->start(descriptor), index, has_channels,
                         transfer->sends && transfer->peer == comm.rank});
  }

  // The proxy may report a channel before its operation's event has been stopped.
  if (launch)
    hand_to_proxy(started, launch, is_captured);
  for (const Started& operation : started)
    plugin_->stop(operation.event);
  plugin_->stop(group);
}

}  // namespace gpusim::nccl
