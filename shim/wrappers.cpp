#include "shim/wrappers.h"

#include <array>
#include <string>
#include <type_traits>
#include <utility>

#include "collectors/log.h"
#include "collectors/shield.h"
#include "shim/lifecycle.h"
#include "shim/tracing.h"

namespace nccltap::shim {

// The names that the list of calls uses.
using nccl::Comm;
using nccl::Config;
using nccl::Result;
using nccl::Stream;
using nccl::UniqueId;
using nccl::WaitSignalDescriptor;

namespace {

[[gnu::noinline]] const Route* find_route(const void* caller, Api api) noexcept {
  this_thread.last_route = route_for_caller(caller, api);
  return this_thread.last_route.route;
}

// NCCL's calls to itself go back to the copy that made them.
template <typename Tracing>
[[gnu::always_inline]] inline const Route* route_from(const void* caller, Api api) {
  if (this_thread.inside != nullptr) [[unlikely]] {
    return this_thread.inside;
  }
  if constexpr (std::is_same_v<Tracing, TraceSetup> || std::is_same_v<Tracing, TraceUniqueId>) {
    recheck_callers();
  }
  if (this_thread.last_route.covers(caller)) [[likely]] {
    return this_thread.last_route.route;
  }
  return find_route(caller, api);
}

// Our export satisfied a weak reference, or a lazy one that would have ended the job.
[[gnu::noinline]] Result refuse(Api api) noexcept {
  shielded([&] {
    log::fault("the job called " + std::string(kWrappedNames[api]) + ", which no loaded NCCL has");
  });
  return nccl::kInvalidUsage;
}

template <Api Which, typename... Arguments>
[[gnu::always_inline]] inline Result call_real(const Route& route, Arguments... arguments) {
  auto* function = reinterpret_cast<Result (*)(Arguments...)>(route.functions[Which]);
  return function != nullptr ? function(arguments...) : refuse(Which);
}

bool passes_through(const Route& route) {
  return is_switched_off.load(std::memory_order_relaxed) || this_thread.inside != nullptr ||
         route.library == nullptr;
}

template <typename Tracing, typename Real>
[[gnu::always_inline]] inline Result trace(const Route& route, const typename Tracing::Call& call,
                                           Real real) {
  this_thread.inside = &route;
  const Result result = Tracing::run(route, call, real);
  this_thread.inside = nullptr;
  return result;
}

template <typename... Functions>
auto addresses_of(Functions*... functions) {
  return std::array{reinterpret_cast<void*>(functions)...};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.
#define NCCLTAP_AFTER(first, ...) first __VA_OPT__(, ) __VA_ARGS__
#define NCCLTAP_PREPEND(first, list) NCCLTAP_EXPAND(NCCLTAP_AFTER, (first, NCCLTAP_LIST list))
#define NCCLTAP_EXPAND(macro, list) macro list

// Each call has a traced body, and an entry for each route, which dlsym hands out.
#define NCCLTAP_AS_BODY(name, Tracing, parameters, arguments, ...)                                \
  struct name##Wrapper {                                                                          \
    static constexpr Api kApi = find_api(#name).value_or(0);                                      \
    [[gnu::noinline]] static Result traced(NCCLTAP_PREPEND(const Route& route, parameters)) {     \
      return trace<Tracing>(route, {__VA_ARGS__}, [&](const Route& onward) {                      \
        return call_real<kApi>(NCCLTAP_PREPEND(onward, arguments));                               \
      });                                                                                         \
    }                                                                                             \
    [[gnu::always_inline]] static Result enter(NCCLTAP_PREPEND(const Route& route, parameters)) { \
      return passes_through(route) ? call_real<kApi>(NCCLTAP_PREPEND(route, arguments))           \
                                   : traced(NCCLTAP_PREPEND(route, arguments));                   \
    }                                                                                             \
    template <std::size_t Slot>                                                                   \
    static Result enter_by_slot parameters {                                                      \
      return enter(NCCLTAP_PREPEND(route_in_slot(Slot), arguments));                              \
    }                                                                                             \
  };
NCCLTAP_CALLS(NCCLTAP_AS_BODY)

template <typename Wrapper, std::size_t... Slots>
void* entry_in_slot(std::size_t slot, std::index_sequence<Slots...> /*slots*/) {
  return addresses_of(&Wrapper::template enter_by_slot<Slots>...)[slot];
}

template <typename Wrapper>
void* entry_in_slot(std::size_t slot) {
  return entry_in_slot<Wrapper>(slot, std::make_index_sequence<Route::kMost>());
}

}  // namespace

#define NCCLTAP_AS_EXPORT(name, Tracing, parameters, arguments, ...)                            \
  extern "C" [[gnu::visibility("default")]] Result name parameters {                            \
    const Route* route = route_from<Tracing>(__builtin_return_address(0), name##Wrapper::kApi); \
    return route != nullptr ? name##Wrapper::enter(NCCLTAP_PREPEND(*route, arguments))          \
                            : refuse(name##Wrapper::kApi);                                      \
  }
NCCLTAP_CALLS(NCCLTAP_AS_EXPORT)

void* wrapper_for(const Route& route, Api api) {
#define NCCLTAP_AS_FINDER(name, ...) &entry_in_slot<name##Wrapper>,
  using Finder = void* (*)(std::size_t);
  static constexpr std::array<Finder, kWrappedNames.size()> kFinders{
      NCCLTAP_CALLS(NCCLTAP_AS_FINDER)};
  return kFinders[api](route.slot);
}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace nccltap::shim
