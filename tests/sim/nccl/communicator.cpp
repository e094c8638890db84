#include "nccl/communicator.h"

#include <algorithm>
#include <deque>

#include "core/immortal.h"
#include "core/log.h"
#include "nccl/nccl_call.h"

namespace gpusim::nccl {

struct Handle {
  static constexpr std::uint64_t kOpen = 0x6e63636c636f6d6d;

  std::uint64_t magic = 0;
  const void* library = library_tag();
  CommPtr comm;
};

namespace {

// Handles are never freed, so the use of a closed one is reported and is not undefined.
struct Handles {
  std::deque<Handle> all;
  std::vector<Handle*> closed;
};

// A copy's nested calls may bind to another copy, when that one is in the global scope.
bool called_by_its_own_library(const Handle& handle) {
  const CallTotal* call = current_call();
  return file_containing(handle.library).ends_with("/" + call->object);
}

}  // namespace

bool Communicator::in_symmetric_window(const void* address) const {
  return std::ranges::any_of(symmetric_windows, [&](const auto& window) {
    const auto& [base, bytes] = window;
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(base) <
           bytes;
  });
}

void Communicator::interrupt() {
  *interrupted_at = std::min(*interrupted_at, now());
  advance();
}

void Communicator::log_event(const char* event) const {
  if (!logging())
    return;
  log(JsonLine("comm")
          .text("event", event)
          .text("comm", hex(id))
          .number("rank", rank)
          .number("size", size)
          .number("global_rank", global_rank)
          .number("device", device().ordinal)
          .text("name", name)
          .flag("blocking", blocking)
          .text("made_by", made_by)
          .text("parent", parent ? hex(*parent) : "")
          .time("time_ns", now()));
}

Handle* open_handle(CommPtr comm) {
  auto& handles = immortal<Handles>();
  if (handles.closed.empty())
    handles.closed.push_back(&handles.all.emplace_back());
  Handle* handle = handles.closed.back();
  handles.closed.pop_back();
  *handle = {.magic = Handle::kOpen, .comm = std::move(comm)};
  return handle;
}

void close_handle(Handle* handle) {
  if (handle->magic != Handle::kOpen)
    return;
  *handle = Handle{};
  immortal<Handles>().closed.push_back(handle);
}

CommPtr find_live_sibling(const Communicator& comm) {
  for (const Handle& handle : immortal<Handles>().all) {
    const CommPtr& other = handle.comm;
    if (other && other.get() != &comm && other->id == comm.id && !other->ending)
      return other;
  }
  return nullptr;
}

CommPtr find_communicator(Handle* handle) {
  require_pointer(handle, "comm");
  if (handle->magic != Handle::kOpen) {
    report_violation("invalid_communicator");
    reject(Result::invalid_argument, "the comm object is corrupted or destroyed");
  }
  if (handle->library != library_tag() && !called_by_its_own_library(*handle))
    report_violation("communicator_of_another_library");
  return handle->comm;
}

Result ask_async_state(Handle* handle) {
  Result state = Result::success;
  const Result result = call_out([&] { return ncclCommGetAsyncError(handle, &state); });
  return result == Result::success ? state : result;
}

void ensure_ready(Handle* handle, const Communicator& comm) {
  if (comm.interrupted())
    return;
  const Result state = ask_async_state(handle);
  if (state == Result::in_progress) {
    report_violation("communicator_not_ready");
    reject(Result::invalid_argument, "the communicator's previous operation is still in progress");
  }
  if (state != Result::success)
    throw Rejection{state};
}

}  // namespace gpusim::nccl
