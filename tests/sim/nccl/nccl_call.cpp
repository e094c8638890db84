#include "nccl/nccl_call.h"

#include <cstdio>
#include <cstdlib>

#include "core/settings.h"

namespace gpusim::nccl {
namespace {

// One for the process, as in NCCL.
std::array<char, 1024> last_error_text;

void warn(const std::string& reason) {
  store_text(last_error_text.data(), last_error_text.size(), reason);
  if (std::getenv("NCCL_DEBUG"))
    std::fprintf(stderr, "simulated NCCL WARN %s\n", reason.c_str());
}

}  // namespace

void reject(Result result, const std::string& reason) {
  warn(reason);
  throw Rejection{result};
}

void require_pointer(const void* pointer, const char* name) {
  if (!pointer)
    reject(Result::invalid_argument, std::string(name) + " argument is NULL");
}

const char* last_error() {
  return last_error_text.data();
}

Result note_cuda_failure(Status status) {
  const StatusText* text = describe(static_cast<int>(status));
  warn(std::string("Cuda failure '") + (text ? text->description : "unknown") + "'");
  return Result::cuda_error;
}

bool reports_at_least(int minor_version) {
  return settings().nccl_version >= 20000 + 100 * minor_version;
}

// NCCL sets and restores the device, which would replace the context that a tracer has pushed.
void check_no_borrowed_context() {
  const Caller& caller = this_caller();
  if (caller.contexts.empty())
    return;
  const CallTotal* pusher = caller.contexts.back().pushed_by;
  if (pusher && !pusher->from_executable && pusher->object == caller.current_call->object)
    report_violation("context_pushed_across_nccl");
}

const std::string& library_path() {
  static const auto* const path = new std::string(file_containing(library_tag()));
  return *path;
}

const void* library_tag() {
  return &last_error_text;
}

}  // namespace gpusim::nccl
