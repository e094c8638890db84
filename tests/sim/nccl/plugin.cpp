#include "nccl/plugin.h"

#include <dlfcn.h>
#include <strings.h>

#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "core/immortal.h"
#include "nccl/communicator.h"
#include "nccl/nccl_call.h"

namespace gpusim::nccl {
namespace {

// One for the process. A plugin may write it at any time.
int event_mask = 0;

// It has a mutex of its own, because dlopen runs constructors, which may call CUDA.
struct Library {
  std::mutex mutex;
  void* handle = nullptr;
  const PluginTable* table = nullptr;
  bool is_v4 = false;
  bool failed = false;
  int users = 0;
};

void* open_file(const std::string& name) {
  const bool is_static = strncasecmp(name.c_str(), "STATIC_PLUGIN", name.size()) == 0;
  return dlopen(is_static ? nullptr : name.c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* open_plugin() {
  const char* setting = std::getenv("NCCL_PROFILER_PLUGIN");
  const std::string name = setting ? setting : "";
  if (name.empty())
    return open_file("libnccl-profiler.so");
  if (strcasecmp(name.c_str(), "none") == 0)
    return nullptr;
  if (void* handle = open_file(name))
    return handle;
  const bool names_a_file =
      name.find('/') != std::string::npos || (name.starts_with("lib") && name.ends_with(".so"));
  return names_a_file ? nullptr : open_file("libnccl-profiler-" + name + ".so");
}

void load(Library& library, bool knows_v5) {
  library.handle = open_plugin();
  if (library.handle) {
    void* table = knows_v5 ? dlsym(library.handle, "ncclProfiler_v5") : nullptr;
    library.is_v4 = table == nullptr;
    table = table ? table : dlsym(library.handle, "ncclProfiler_v4");
    library.table = static_cast<const PluginTable*>(table);
  }
  library.failed = library.table == nullptr;
  if (library.failed && library.handle)
    dlclose(library.handle);
}

const Library* acquire_library(bool knows_v5) {
  auto& library = immortal<Library>();
  const std::lock_guard lock(library.mutex);
  if (library.users == 0 && !library.failed)
    load(library, knows_v5);
  if (library.failed)
    return nullptr;
  ++library.users;
  return &library;
}

void release_library() {
  auto& library = immortal<Library>();
  const std::lock_guard lock(library.mutex);
  if (--library.users > 0)
    return;
  dlclose(library.handle);
  library.table = nullptr;
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): NCCL's logger has this signature.
void discard_message(int /*level*/, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                     const char* /*format*/, ...) {}

// Returns false for the events that version 4 does not have.
bool convert_to_v4(EventDescriptor& descriptor) {
  if (descriptor.type >= kGroupApi)
    return false;
  if (descriptor.type == kColl)
    descriptor.parent = std::exchange(descriptor.coll.group, nullptr);
  if (descriptor.type == kP2p)
    descriptor.parent = std::exchange(descriptor.p2p.group, nullptr);
  // NCCL leaves the padding unset, and from 2.28 a transfer's channel count too.
  if (descriptor.type == kP2p && reports_at_least(28))
    descriptor.p2p.channels = 0xa5;
  descriptor.type |= 0xa5a5a5a5a5a5a500;
  return true;
}

}  // namespace

std::unique_ptr<Plugin> Plugin::attach(const Communicator& comm) {
  if (!reports_at_least(27))
    return nullptr;
  const bool knows_v5 = reports_at_least(28);
  return call_out([&]() -> std::unique_ptr<Plugin> {
    const Library* library = acquire_library(knows_v5);
    if (!library)
      return nullptr;
    auto plugin = std::make_unique<Plugin>();
    plugin->table_ = library->table;
    plugin->is_v4_ = library->is_v4;
    const char* name = comm.name.empty() ? nullptr : comm.name.c_str();
    const Result result =
        plugin->is_v4_ ? plugin->table_->init_v4(&plugin->context_, &event_mask, name, comm.id, 1,
                                                 comm.size, comm.rank, discard_message)
                       : plugin->table_->init_v5(&plugin->context_, comm.id, &event_mask, name, 1,
                                                 comm.size, comm.rank, discard_message);
    if (result == Result::success)
      return plugin;
    release_library();
    return nullptr;
  });
}

void Plugin::detach() {
  const PluginTable* table = std::exchange(table_, nullptr);
  if (!table)
    return;
  call_out([&] {
    if (context_)
      table->finalize(context_);
    release_library();
  });
}

int Plugin::mask() {
  return __atomic_load_n(&event_mask, __ATOMIC_RELAXED);
}

void* Plugin::start(EventDescriptor descriptor) const {
  void* event = nullptr;
  const PluginTable* table = table_;
  if (table && (!is_v4_ || convert_to_v4(descriptor)))
    call_out([&] { table->start_event(context_, &event, &descriptor); });
  return event;
}

void Plugin::stop(void* event) const {
  if (const PluginTable* table = table_; table && event)
    call_out([&] { table->stop_event(event); });
}

void Plugin::record(void* event, EventState state, std::uint64_t* timer) const {
  if (const PluginTable* table = table_; table && event)
    call_out([&] { table->record_state(event, state, timer); });
}

}  // namespace gpusim::nccl
