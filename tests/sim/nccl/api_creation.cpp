// NCCL's API: the ways to make a communicator.
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <set>

#include "core/settings.h"
#include "nccl/group.h"

using namespace gpusim;
using namespace gpusim::nccl;

namespace {

constexpr int kNoColour = -1;
constexpr int kShrinkAbort = 1;
constexpr int kFirstWithSharedGpus = 23003;

enum Derivation : std::uint64_t { by_split, by_shrink, by_grow };

std::uint64_t hash_of(const UniqueId& id) {
  return std::accumulate(id.bytes.begin(), id.bytes.end(), std::uint64_t{0}, mix);
}

UniqueId id_for_growing(const Communicator& parent) {
  const std::uint64_t value = mix(mix(parent.id, by_grow), parent.grows);
  UniqueId id{};
  std::memcpy(id.bytes.data(), &value, sizeof value);
  return id;
}

void apply_config(Communicator& comm, const Config* config) {
  if (config) {
    if (config->magic != kConfigMagic)
      reject(Result::invalid_argument, "ncclConfig_t lacks NCCL_CONFIG_INITIALIZER");
    if (config->blocking != INT_MIN && config->blocking != 0 && config->blocking != 1)
      reject(Result::invalid_argument,
             "invalid blocking value " + std::to_string(config->blocking));
    comm.blocking = config->blocking != 0;
    const bool has_name =
        config->size > offsetof(Config, name) && reports_at_least(27) && config->name != nullptr;
    comm.name = has_name ? config->name : "";
    comm.split_share = config->size > offsetof(Config, split_share) && config->split_share == 1;
    comm.shrink_share = config->size > offsetof(Config, shrink_share) && config->shrink_share == 1;
  }
  if (const char* share = std::getenv("NCCL_COMM_SPLIT_SHARE_RESOURCES"))
    comm.split_share = std::string_view(share) == "1";
  if (const char* share = std::getenv("NCCL_COMM_SHRINK_SHARE_RESOURCES"))
    comm.shrink_share = std::string_view(share) == "1";
  if (const char* blocking = std::getenv("NCCL_COMM_BLOCKING"))
    comm.blocking = std::string_view(blocking) != "0";
}

int global_rank_on(Device& device, int first_rank) {
  if (const char* rank = std::getenv("RANK"))
    device.global_rank = static_cast<int>(std::strtol(rank, nullptr, 10));
  else if (device.global_rank < 0)
    device.global_rank = first_rank;
  return device.global_rank;
}

CommPtr make_root(const char* made_by, const UniqueId& id, int size, int rank,
                  const Config* config) {
  admit(Api::nccl);
  auto comm = std::make_shared<Communicator>();
  comm->context = runtime_context();
  check_usable(*comm->context);
  if (size < 1 || rank < 0 || rank >= size)
    reject(Result::invalid_argument,
           "Invalid rank " + std::to_string(rank) + "/" + std::to_string(size));
  apply_config(*comm, config);
  comm->made_by = made_by;
  comm->id = hash_of(id);
  comm->size = size;
  comm->rank = rank;
  comm->global_rank = global_rank_on(comm->device(), rank);
  return comm;
}

CommPtr make_child(const char* made_by, const Communicator& parent, const Config* config,
                   bool shares = false) {
  auto comm = std::make_shared<Communicator>();
  if (shares && !parent.revoked)
    comm->interrupted_at = parent.interrupted_at;
  comm->split_share = parent.split_share;
  comm->shrink_share = parent.shrink_share;
  comm->context = parent.context;
  comm->global_rank = parent.global_rank;
  comm->blocking = parent.blocking;
  comm->name = parent.name;
  comm->parent = parent.id;
  comm->made_by = made_by;
  apply_config(*comm, config);
  return comm;
}

void check_not_aborted(const Communicator& comm) {
  if (comm.interrupted() && !comm.revoked)
    reject(Result::internal_error, "the communicator was aborted while it waited for its ranks");
}

// NCCL reads its variables once in a process.
std::uint64_t host_hash() {
  static const std::uint64_t hash = [] {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    const char* const id = std::getenv("NCCL_HOSTID");
    return std::hash<std::string_view>{}(id ? id : name.data());
  }();
  return hash;
}

bool ranks_may_share_a_gpu() {
  static const char* const setting = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  return settings().nccl_version >= kFirstWithSharedGpus && setting != nullptr &&
         std::strtol(setting, nullptr, 0) != 0;
}

void check_gpus_are_distinct(const Communicator& comm) {
  std::set<std::pair<std::uint64_t, int>> taken;
  for (int rank = 0; rank < comm.size && !ranks_may_share_a_gpu(); ++rank) {
    const Member& member = comm.meeting->member(rank);
    if (!taken.emplace(member.host, member.gpu).second)
      reject(Result::invalid_usage, "rank " + std::to_string(rank) + " is on a duplicate GPU");
  }
}

// Returns true once all ranks are there.
bool join(Communicator& comm) {
  check_not_aborted(comm);
  comm.has_phantom_peers = settings().phantom_peers && comm.size > 1;
  if (!comm.has_phantom_peers) {
    if (!comm.meeting) {
      const Member self{
          .global_rank = comm.global_rank, .host = host_hash(), .gpu = comm.device().physical};
      comm.meeting = std::make_unique<Meeting>(comm.id, comm.size, comm.rank, self);
    }
    if (!comm.meeting->everyone_joined())
      return false;
    check_gpus_are_distinct(comm);
  }
  for (int rank = 0; rank < comm.size; ++rank)
    comm.global_ranks.push_back(comm.meeting ? comm.meeting->member(rank).global_rank : rank);
  if (std::unique_ptr<Plugin> plugin = Plugin::attach(comm))
    comm.profiler = std::make_shared<Profiler>(std::move(plugin));
  comm.initialized = true;
  comm.log_event("created");
  return true;
}

// The handle is written at once, though the communicator is not ready until its job has run.
void publish_and_join(Handle** out, const CommPtr& comm, bool always_blocks = false) {
  *out = open_handle(comm);
  add_job({comm, [comm] { return join(*comm); }, always_blocks});
}

Result init_rank(const char* made_by, Handle** out, int size, const UniqueId& id, int rank,
                 const Config* config, bool always_blocks = false) {
  CommPtr comm;
  const Result result = in_group([&] {
    require_pointer(out, "newcomm");
    *out = nullptr;
    comm = make_root(made_by, id, size, rank, config);
    publish_and_join(out, comm, always_blocks);
  });
  return result == Result::success && !comm->blocking ? ask_async_state(*out) : result;
}

// Split and Shrink write the handle last, and it is the parent that shows their progress.
bool join_and_publish(const Communicator& parent, const CommPtr& child, Handle** out) {
  check_not_aborted(parent);
  if (!join(*child))
    return false;
  // The job may be polling this variable.
  std::atomic_ref(*out).store(open_handle(child));
  return true;
}

CommPtr ready_parent(Handle* handle, Handle** out) {
  CommPtr parent = find_communicator(handle);
  require_pointer(out, "newcomm");
  ensure_ready(handle, *parent);
  *out = nullptr;
  return parent;
}

class Split {
 public:
  Split(CommPtr parent, CommPtr child, Member self, Handle** out)
      : parent_(std::move(parent)),
        child_(std::move(child)),
        self_(self),
        out_(out),
        key_(mix(mix(parent_->id, by_split), parent_->splits++)) {}

  bool operator()() {
    check_not_aborted(*parent_);
    if (child_->size == 0 && !learn_place())
      return false;
    return self_.colour == kNoColour || join_and_publish(*parent_, child_, out_);
  }

 private:
  bool learn_place() {
    if (!colours_ && !parent_->has_phantom_peers)
      colours_ = std::make_shared<Meeting>(key_, parent_->size, parent_->rank, self_);
    if (colours_ && !colours_->everyone_joined())
      return false;
    child_->id = mix(key_, self_.colour);
    for (int rank = 0; rank < parent_->size; ++rank) {
      const Member& other = colours_ ? colours_->member(rank) : self_;
      if (other.colour != self_.colour)
        continue;
      ++child_->size;
      child_->rank += std::pair(other.key, rank) < std::pair(self_.key, parent_->rank) ? 1 : 0;
    }
    return true;
  }

  CommPtr parent_;
  CommPtr child_;
  Member self_;
  Handle** out_;
  std::uint64_t key_;
  std::shared_ptr<Meeting> colours_;
};

void end_running_kernels(Communicator& comm) {
  const Time before = *comm.interrupted_at;
  comm.interrupt();
  wait_for(comm.last_kernel);
  *comm.interrupted_at = before;
}

void shrink(const CommPtr& parent, std::span<int> excluded, Handle** out, const Config* config,
            bool aborts) {
  std::ranges::sort(excluded);  // NCCL sorts the caller's own array.
  if (excluded.empty() || std::ranges::binary_search(excluded, parent->rank))
    reject(Result::invalid_argument, "a rank must exclude others, and not itself");
  const CommPtr child =
      make_child("ncclCommShrink", *parent, config, parent->shrink_share && !aborts);
  const std::uint64_t set =
      std::accumulate(excluded.begin(), excluded.end(), mix(parent->id, by_shrink), mix);
  child->id = mix(set, parent->shrinks[set]++);
  child->size = parent->size - static_cast<int>(excluded.size());
  const auto excluded_below = std::ranges::lower_bound(excluded, parent->rank) - excluded.begin();
  child->rank = parent->rank - static_cast<int>(excluded_below);
  add_job({parent, [=] { return join_and_publish(*parent, child, out); }});
}

void grow(Handle* handle, int size, int rank, Handle** out, const Config* config) {
  const CommPtr parent = ready_parent(handle, out);
  if (size <= parent->size || rank != -1)
    reject(Result::invalid_argument, "an existing rank passes rank -1, and a larger size");
  const CommPtr child = make_child("ncclCommGrow", *parent, config);
  child->id = hash_of(id_for_growing(*parent));
  ++parent->grows;
  child->size = size;
  child->rank = parent->rank;
  publish_and_join(out, child);
}

std::vector<int> checked_devices(int count, const int* list) {
  if (count < 0)
    reject(Result::invalid_argument, "Invalid device count " + std::to_string(count));
  std::vector<int> devices;
  for (int index = 0; index < count; ++index) {
    const int device = list ? list[index] : index;
    if (list && (device < 0 || device >= device_count()))
      reject(Result::invalid_argument, "Invalid device " + std::to_string(device));
    if (!ranks_may_share_a_gpu() && std::ranges::find(devices, device) != devices.end())
      reject(Result::invalid_usage, "device " + std::to_string(device) + " is listed twice");
    devices.push_back(device);
  }
  return devices;
}

Result init_all(Handle** handles, const std::vector<int>& devices) {
  UniqueId id{};
  call_out([&] { return ncclGetUniqueId(&id); });
  const int size = static_cast<int>(devices.size());
  const auto init_each = [&] {
    for (int rank = 0; rank < size; ++rank) {
      set_runtime_device(devices[rank]);
      publish_and_join(&handles[rank], make_root("ncclCommInitAll", id, size, rank, nullptr));
    }
  };
  if (reports_at_least(25))
    return in_group(init_each);
  call_out(ncclGroupStart);
  fail_group(attempt(init_each));
  return call_out(ncclGroupEnd);
}

}  // namespace

extern "C" {

Result ncclGetUniqueId(UniqueId* id) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    require_pointer(id, "out");
    *id = {};
    if (const char* address = std::getenv("NCCL_COMM_ID"))
      store_text(id->bytes.data(), sizeof(UniqueId), address);
    else if (getrandom(id->bytes.data(), 16, 0) < 0)
      reject(Result::system_error, "no random numbers");
  });
}

Result ncclCommInitRank(Handle** out, int size, UniqueId id, int rank) {
  // This one opens no group of its own, so outside of one it always waits.
  return nccl_call(GPUSIM_ENTRY, [&] {
    return init_rank("ncclCommInitRank", out, size, id, rank, nullptr, group_depth() == 0);
  });
}

Result ncclCommInitRankConfig(Handle** out, int size, UniqueId id, int rank, const Config* config) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    return init_rank("ncclCommInitRankConfig", out, size, id, rank, config);
  });
}

Result ncclCommInitRankScalable(Handle** out, int size, int rank, int id_count, const UniqueId* ids,
                                const Config* config) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (id_count <= 0 || id_count > size || !ids)
      reject(Result::invalid_argument, "there must be between one id and one for each rank");
    return init_rank("ncclCommInitRankScalable", out, size, ids[0], rank, config);
  });
}

Result ncclCommInitAll(Handle** handles, int count, const int* devices) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    admit(Api::nccl);
    require_pointer(handles, "comms");
    const int device_before = runtime_device();
    const Result result = init_all(handles, checked_devices(count, devices));
    set_runtime_device(device_before);
    return result;
  });
}

Result ncclCommSplit(Handle* handle, int colour, int key, Handle** out, const Config* config) {
  const auto split = [&] {
    const CommPtr parent = ready_parent(handle, out);
    const CommPtr child = make_child("ncclCommSplit", *parent, config, parent->split_share);
    add_job(
        {parent, Split(parent, child,
                       {.global_rank = parent->global_rank, .colour = colour, .key = key}, out)});
  };
  return nccl_call(GPUSIM_ENTRY, [&] { return in_group(split); });
}

Result ncclCommShrink(Handle* handle, int* excluded, int count, Handle** out, const Config* config,
                      int flags) {
  const auto check_and_shrink = [&] {
    require_pointer(excluded, "excludeRanksList");
    const bool aborts = (flags & kShrinkAbort) != 0;
    if (aborts)
      end_running_kernels(*find_communicator(handle));
    shrink(ready_parent(handle, out), std::span(excluded, std::max(count, 0)), out, config, aborts);
  };
  return nccl_call(GPUSIM_ENTRY, [&] { return in_group(check_and_shrink); });
}

Result ncclCommGetUniqueId(Handle* handle, UniqueId* id) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    const CommPtr comm = find_communicator(handle);
    ensure_ready(handle, *comm);
    require_pointer(id, "uniqueId");
    *id = id_for_growing(*comm);
  });
}

Result ncclCommGrow(Handle* handle, int size, const UniqueId* id, int rank, Handle** out,
                    const Config* config) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (handle)
      return in_group([&] { grow(handle, size, rank, out, config); });
    require_pointer(id, "uniqueId");
    return init_rank("ncclCommGrow", out, size, *id, rank, config);
  });
}

}  // extern "C"

GPUSIM_PROFILING_NAME(ncclGetUniqueId)
GPUSIM_PROFILING_NAME(ncclCommInitRank)
GPUSIM_PROFILING_NAME(ncclCommInitRankConfig)
GPUSIM_PROFILING_NAME(ncclCommInitRankScalable)
GPUSIM_PROFILING_NAME(ncclCommInitAll)
GPUSIM_PROFILING_NAME(ncclCommSplit)
GPUSIM_PROFILING_NAME(ncclCommShrink)
GPUSIM_PROFILING_NAME(ncclCommGetUniqueId)
GPUSIM_PROFILING_NAME(ncclCommGrow)
