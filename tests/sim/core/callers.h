// Who calls what: each thread's CUDA state, its counts of calls, and the rules that it broke.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/error.h"
#include "core/json_line.h"

namespace gpusim {

enum class Api { driver, runtime, nccl };
enum class CaptureMode { global, thread_local_only, relaxed };

// One call of an API function.
struct Entry {
  const char* function;
  const void* return_address;
};

// A macro, because both values must be taken in the exported function itself.
#define GPUSIM_ENTRY (::gpusim::Entry{__func__, __builtin_return_address(0)})

// How often one thread has called one function from one file.
struct CallTotal {
  Api api = Api::driver;
  std::string call;
  std::string object;
  bool from_executable = false;
  int thread = 0;
  std::string thread_name;
  bool job_thread = false;
  bool blocking = false;
  std::uint64_t count = 0;
  std::uint64_t timed_records = 0;
  std::uint64_t system_fences = 0;
  std::uint64_t contexts_created = 0;
  bool changed = false;

  bool is_from(std::string_view file) const { return object.find(file) != std::string::npos; }
  JsonLine line() const;
};

struct StackedContext {
  void* handle;
  const CallTotal* pushed_by;  // Null where it was set and not pushed.
};

struct Caller {
  int thread = 0;
  bool uses_driver = false;
  bool job_thread = false;
  CallTotal* current_call = nullptr;
  // An address in RCCL, while that calls HIP. A tool's wrapper may hide it from the return address.
  const void* rccl_code = nullptr;

  std::vector<StackedContext> contexts;
  CaptureMode capture_mode = CaptureMode::global;
  Status last_runtime_error = Status::success;

  std::map<std::tuple<std::string, std::string, Api>, CallTotal> totals;  // By call and object.
  std::map<std::tuple<const void*, const void*, Api>, CallTotal*> totals_by_site;
};

Caller& this_caller();

// Counts a call, and makes it the one that the functions below speak of.
void enter(Api api, Entry entry);
// Null on the simulator's own threads. A nested call is followed by resuming the outer one.
CallTotal* current_call();
void resume_call(CallTotal* call);
void mark_job_thread();
void mark_blocking();
JsonLine line_about_call(std::string_view type);

void report_violation(const char* rule);
[[noreturn]] void violate(const char* rule, Status status);
// An empty `rule` counts all of them.
std::uint64_t count_violations(std::string_view rule);

void for_each_total(const std::function<void(const CallTotal&)>& visit);
std::vector<CallTotal> take_changed_totals();
void reset_callers_after_fork();

// The path of the loaded file that holds `address`, empty for the executable. Needs no lock.
std::string file_containing(const void* address);

}  // namespace gpusim
