// What all of NCCL's exported functions share.
#pragma once

#include <string>

#include "core/api.h"
#include "nccl/abi.h"

// Gives a function its second name, by which profilers reach it.
#define GPUSIM_PROFILING_NAME(name) \
  extern "C" decltype(name) p##name \
      __attribute__((alias(#name)));  // NOLINT(bugprone-macro-parentheses)

namespace gpusim::nccl {

struct Rejection {
  Result result;
};

// Keeps `reason` for ncclGetLastError, and unwinds to the API function.
[[noreturn]] void reject(Result result, const std::string& reason);
void require_pointer(const void* pointer, const char* name);
const char* last_error();

Result note_cuda_failure(Status status);
bool reports_at_least(int minor_version);

// Runs `body`, which returns a Result or nothing, and turns what it throws into a Result.
template <typename Body>
Result attempt(Body&& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Result::success;
    } else {
      return body();
    }
  } catch (const Rejection& rejection) {
    return rejection.result;
  } catch (const Failure& failure) {
    return note_cuda_failure(failure.status);
  }
}

void check_no_borrowed_context();

template <typename Body>
Result nccl_call(Entry entry, Body&& body) {
  const Locked locked;
  enter(Api::nccl, entry);
  check_no_borrowed_context();
  return attempt(body);
}

// Runs code that is not the simulator's, and may call back into it: a tracer, or a plugin.
template <typename Body>
auto call_out(Body&& body) {
  struct Resume {
    CallTotal* call = current_call();
    ~Resume() { resume_call(call); }
  } const resume;
  const Unlocked unlocked;
  return body();
}

// The path of this copy of the library, and an address that only this copy has.
const std::string& library_path();
const void* library_tag();

}  // namespace gpusim::nccl
