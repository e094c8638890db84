#include "core/callers.h"

#include <link.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <deque>
#include <span>

#include "core/immortal.h"
#include "core/log.h"

namespace gpusim {
namespace {

constexpr std::array kApiNames{"driver", "runtime", "nccl"};

struct Callers {
  std::deque<Caller> all;  // Never shrinks: the counts outlive their threads.
  std::vector<CallTotal*> changed;
  std::map<std::string, std::uint64_t, std::less<>> violations;
};

// A plain pointer, since the main thread's thread-local objects die before the exit handlers run.
thread_local Caller* current = nullptr;

std::string thread_name() {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return name.data();
}

void total_changed(CallTotal& total) {
  if (total.changed)
    return;
  total.changed = true;
  immortal<Callers>().changed.push_back(&total);
  log_changed();
}

CallTotal& find_total(Caller& caller, Api api, Entry entry) {
  const std::string path = file_containing(entry.return_address);
  const std::string object =
      path.empty() ? program_invocation_short_name : path.substr(path.rfind('/') + 1);
  std::string call = entry.function;
  if (const std::size_t version = call.rfind("_v"); version != std::string::npos)
    call.erase(version, call.find('_', version + 1) - version);

  // In HIP one function can be both a tool's own call and one that it passes on.
  CallTotal& total = caller.totals[{call, object, api}];
  total.api = api;
  total.call = call;
  total.object = object;
  total.from_executable = path.empty();
  total.thread = caller.thread;
  total.thread_name = thread_name();
  total.job_thread = caller.job_thread;
  return total;
}

struct FileSearch {
  std::uintptr_t address;
  std::string path;
};

int match_file(dl_phdr_info* file, std::size_t /*size*/, void* argument) {
  auto& search = *static_cast<FileSearch*>(argument);
  for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
    const std::uintptr_t offset = search.address - file->dlpi_addr - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && offset < segment.p_memsz) {
      search.path = file->dlpi_name;
      return 1;
    }
  }
  return 0;
}

}  // namespace

JsonLine CallTotal::line() const {
  return JsonLine("calls")
      .text("api", kApiNames.at(static_cast<std::size_t>(api)))
      .text("call", call)
      .text("object", object)
      .number("thread", thread)
      .text("thread_name", thread_name)
      .flag("job_thread", job_thread)
      .flag("blocking", blocking)
      .unsigned_number("count", count)
      .unsigned_number("timed_records", timed_records)
      .unsigned_number("system_fences", system_fences);
}

Caller& this_caller() {
  if (!current) {
    current = &immortal<Callers>().all.emplace_back();
    current->thread = gettid();
  }
  return *current;
}

void enter(Api api, Entry entry) {
  Caller& caller = this_caller();
  CallTotal*& total = caller.totals_by_site[{entry.function, entry.return_address, api}];
  if (!total)
    total = &find_total(caller, api, entry);
  ++total->count;
  total_changed(*total);
  caller.current_call = total;
  caller.uses_driver |= api == Api::driver;
}

CallTotal* current_call() {
  return current ? current->current_call : nullptr;
}

void resume_call(CallTotal* call) {
  if (current)
    current->current_call = call;
}

void mark_job_thread() {
  Caller& caller = this_caller();
  if (caller.job_thread)
    return;
  caller.job_thread = true;
  for (auto& [key, total] : caller.totals) {
    total.job_thread = true;
    total_changed(total);
  }
}

void mark_blocking() {
  this_caller().current_call->blocking = true;
}

JsonLine line_about_call(std::string_view type) {
  const Caller& caller = this_caller();
  static const auto& nobody = immortal<CallTotal>();  // For the simulator's own threads.
  const CallTotal& call = caller.current_call ? *caller.current_call : nobody;
  return JsonLine(type)
      .text("api", kApiNames.at(static_cast<std::size_t>(call.api)))
      .text("call", call.call)
      .text("object", call.object)
      .number("thread", caller.thread)
      .text("thread_name", thread_name())
      .time("time_ns", now());
}

void report_violation(const char* rule) {
  ++immortal<Callers>().violations[rule];
  if (logging())
    log(line_about_call("violation").text("rule", rule));
}

void violate(const char* rule, Status status) {
  report_violation(rule);
  fail(status);
}

std::uint64_t count_violations(std::string_view rule) {
  std::uint64_t sum = 0;
  for (const auto& [name, count] : immortal<Callers>().violations)
    sum += rule.empty() || rule == name ? count : 0;
  return sum;
}

void for_each_total(const std::function<void(const CallTotal&)>& visit) {
  for (const Caller& caller : immortal<Callers>().all) {
    for (const auto& [key, total] : caller.totals)
      visit(total);
  }
}

std::vector<CallTotal> take_changed_totals() {
  std::vector<CallTotal> copies;
  for (CallTotal* total : immortal<Callers>().changed) {
    total->changed = false;
    copies.push_back(*total);
  }
  immortal<Callers>().changed.clear();
  return copies;
}

void reset_callers_after_fork() {
  immortal<Callers>() = Callers{};
  current = nullptr;
}

// Not dladdr, which scans all of a file's symbols: that takes milliseconds in PyTorch.
std::string file_containing(const void* address) {
  FileSearch search{reinterpret_cast<std::uintptr_t>(address), "unknown"};
  dl_iterate_phdr(match_file, &search);
  return search.path;
}

}  // namespace gpusim
