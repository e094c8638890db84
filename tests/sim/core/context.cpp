#include "core/context.h"

#include "core/callers.h"
#include "core/capture.h"
#include "core/event.h"
#include "core/faults.h"
#include "core/handles.h"
#include "core/immortal.h"
#include "core/log.h"
#include "core/memory.h"
#include "core/settings.h"
#include "core/stream.h"

namespace gpusim {
namespace {

struct Primary {
  ContextPtr context;
  int references = 0;
  bool held_by_runtime = false;
};

struct Contexts {
  std::map<void*, ContextPtr> by_handle;  // Ended ones stay, to tell them from wild handles.
  std::map<int, Primary> primaries;
  std::uint64_t last_id = 0;
};

void log_context(const char* event, const Context& context) {
  if (is_amd())
    return;  // HIP has only devices, and choosing one makes nothing.
  log(line_about_call("context")
          .text("event", event)
          .number("device", context.device->ordinal)
          .flag("primary", context.primary));
}

ContextPtr make_context(int device, void* handle, bool primary) {
  auto& contexts = immortal<Contexts>();
  auto context = std::make_shared<Context>();
  context->device = &device_at(device);
  context->handle = handle;
  context->id = ++contexts.last_id;
  context->primary = primary;
  contexts.by_handle[handle] = context;
  ++this_caller().current_call->contexts_created;
  log_context("created", *context);
  return context;
}

void end_context(Context& context) {
  mark_blocking();
  context.destroyed = true;
  destroy_streams_of(context);
  destroy_events_of(context);
  free_memory_of(context);
  log_context("destroyed", context);
}

Primary& primary_of(int device) {
  return immortal<Contexts>().primaries[device_at(device).ordinal];
}

ContextPtr activate_primary(int device) {
  Primary& primary = primary_of(device);
  if (!primary_context_is_active(device)) {
    void* handle = primary.context ? primary.context->handle : new_handle();
    primary.context = make_context(device, handle, true);
  }
  return primary.context;
}

ContextPtr hold_for_runtime(int device) {
  primary_of(device).held_by_runtime = true;
  return activate_primary(device);
}

ContextPtr find_even_if_ended(void* handle) {
  const auto& by_handle = immortal<Contexts>().by_handle;
  const auto found = by_handle.find(handle);
  if (found == by_handle.end())
    violate(handle ? "invalid_handle" : "no_current_context", Status::invalid_context);
  return found->second;
}

void check_alive(const Context& context) {
  if (context.destroyed)
    violate("destroyed_context", Status::context_is_destroyed);
}

}  // namespace

void* new_handle() {
  static std::uintptr_t last = 0x5100'0000'0000;
  last += 0x40;
  return reinterpret_cast<void*>(last);
}

ContextPtr retain_primary_context(int device) {
  ++primary_of(device).references;
  return activate_primary(device);
}

void release_primary_context(int device) {
  Primary& primary = primary_of(device);
  if (primary.references == 0)
    violate("unbalanced_release", Status::invalid_context);
  if (--primary.references == 0 && !primary.held_by_runtime)
    reset_primary_context(device);
}

void reset_primary_context(int device) {
  Primary& primary = primary_of(device);
  primary.held_by_runtime = false;
  if (primary_context_is_active(device))
    end_context(*primary.context);
}

bool primary_context_is_active(int device) {
  const ContextPtr& context = primary_of(device).context;
  return context && !context->destroyed;
}

ContextPtr create_context(int device) {
  return make_context(device, new_handle(), false);
}

void destroy_context(void* handle) {
  const ContextPtr context = find_context(handle);
  require(!context->primary, Status::invalid_context);
  end_context(*context);
  if (current_context_handle() == handle)
    pop_context();
}

void check_usable(const Context& context) {
  check_alive(context);
  const Fault& sticky = settings().sticky_error;
  if (afflicts_caller(sticky, *context.device))
    fail(static_cast<Status>(sticky.code.value_or(static_cast<int>(Status::illegal_address))));
}

ContextPtr find_context(void* handle) {
  ContextPtr context = find_even_if_ended(handle);
  check_alive(*context);
  return context;
}

void* current_context_handle() {
  const std::vector<StackedContext>& stack = this_caller().contexts;
  return stack.empty() ? nullptr : stack.back().handle;
}

ContextPtr current_context() {
  return find_context(current_context_handle());
}

void set_current_context(void* handle) {
  if (handle)
    find_context(handle);
  std::vector<StackedContext>& stack = this_caller().contexts;
  if (!stack.empty())
    stack.pop_back();
  if (handle)
    stack.push_back({handle, nullptr});
}

void push_context(void* handle) {
  find_context(handle);
  Caller& caller = this_caller();
  caller.contexts.push_back({handle, caller.current_call});
}

void* pop_context() {
  void* handle = current_context_handle();
  if (!handle)
    violate("no_current_context", Status::invalid_context);
  this_caller().contexts.pop_back();
  return handle;
}

int runtime_device() {
  void* handle = current_context_handle();
  return handle ? find_even_if_ended(handle)->device->ordinal : 0;
}

void set_runtime_device(int device) {
  set_current_context(hold_for_runtime(device)->handle);
}

ContextPtr runtime_context() {
  if (!current_context_handle())
    set_runtime_device(0);
  const ContextPtr context = find_even_if_ended(current_context_handle());
  return context->primary ? hold_for_runtime(context->device->ordinal) : current_context();
}

void synchronize_context(const ContextPtr& context) {
  check_usable(*context);
  check_not_capturing(*context);
  wait_for_context(context);
}

void wait_for_context(const ContextPtr& context) {
  mark_blocking();
  std::vector<MarkPtr> tails;
  for (const StreamPtr& stream : context->recently_used)
    tails.push_back(stream->timeline->tail());
  for (const MarkPtr& tail : tails)
    wait_for(tail, [&] { check_usable(*context); });
}

}  // namespace gpusim
