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

// A new object begins with one of these, so they look whether an old one has gone.
template <typename Tracing>
constexpr bool kRechecksCallers =
    std::is_same_v<Tracing, TraceSetup> || std::is_same_v<Tracing, TraceUniqueId>;

template <typename Tracing>
[[gnu::always_inline]] inline bool knows_route(const void* caller) {
  return !kRechecksCallers<Tracing> && this_thread.inside == nullptr &&
         this_thread.last_route.covers(caller);
}

template <typename Tracing>
const Route* find_route(const void* caller, Api api) noexcept {
  // NCCL's calls to itself go back to the copy that made them.
  if (this_thread.inside != nullptr) {
    return this_thread.inside;
  }
  if (kRechecksCallers<Tracing>) {
    recheck_callers();
  }
  this_thread.last_route = route_for_caller(caller, api);
  return this_thread.last_route.route;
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

// The route comes in `inside`, not as an argument, so that an entry can simply jump here.
template <typename Tracing, typename Real>
[[gnu::always_inline]] inline Result trace(const typename Tracing::Call& call, Real real) {
  const Result result = Tracing::run(*this_thread.inside, call, real);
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
    [[gnu::noinline]] static Result traced parameters {                                           \
      return trace<Tracing>({__VA_ARGS__}, [&](const Route& onward) {                             \
        return call_real<kApi>(NCCLTAP_PREPEND(onward, arguments));                               \
      });                                                                                         \
    }                                                                                             \
    [[gnu::always_inline]] static Result enter(NCCLTAP_PREPEND(const Route& route, parameters)) { \
      if (passes_through(route)) {                                                                \
        return call_real<kApi>(NCCLTAP_PREPEND(route, arguments));                                \
      }                                                                                           \
      this_thread.inside = &route;                                                                \
      return traced arguments;                                                                    \
    }                                                                                             \
    [[gnu::noinline]] static Result enter_slowly parameters {                                     \
      const Route* route =                                                                        \
          find_route<Tracing>(std::exchange(this_thread.called_from, nullptr), kApi);             \
      return route != nullptr ? enter(NCCLTAP_PREPEND(*route, arguments)) : refuse(kApi);         \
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

#define NCCLTAP_AS_EXPORT(name, Tracing, parameters, arguments, ...)                          \
  extern "C" [[gnu::visibility("default")]] Result name parameters {                          \
    const void* const caller = __builtin_return_address(0);                                   \
    if (knows_route<Tracing>(caller)) [[likely]] {                                            \
      return name##Wrapper::enter(NCCLTAP_PREPEND(*this_thread.last_route.route, arguments)); \
    }                                                                                         \
    this_thread.called_from = caller;                                                         \
    return name##Wrapper::enter_slowly arguments;                                             \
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
