#include "cli/watch/finding_hook.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "console/console.h"
#include "model/descriptor.h"
#include "system/child.h"

namespace nccltap::cli {

void FindingHook::offer(const report::LiveStatus& status) {
  using report::JobState;
  const bool has_gone_on =
      status.findings.empty() && is_any_of(status.state, JobState::running, JobState::idle);
  if (std::exchange(run_, status.run) != status.run || has_gone_on) {
    told_.clear();
  }
  for (const analysis::Finding& finding : status.findings) {
    if (told_.insert(Demand::of(finding)).second) {
      inputs_.push_back(report::json_line_of(finding, status));
    }
  }
  advance(/*waits=*/false);
}

void FindingHook::advance(bool waits) {
  while (child_ || !inputs_.empty()) {
    if (!child_) {
      start(inputs_.front());
      inputs_.pop_front();
      continue;
    }
    int status = 0;
    if (::waitpid(*child_, &status, waits ? 0 : WNOHANG) == 0) {
      return;
    }
    child_.reset();
    if (const std::string failure = failure_of(status); !failure.empty()) {
      tell("the command of --on-finding " + failure);
    }
  }
}

void FindingHook::start(const std::string& input) {
  try {
    // A pipe would block us, or kill us, if the command did not read it.
    const Descriptor file(::memfd_create("finding", MFD_CLOEXEC));
    write_fully(file.get(), input, "its input");
    ::lseek(file.get(), 0, SEEK_SET);
    child_ = start_child({"/bin/sh", "-c", command_}, {}, [&file] {
      ::dup2(file.get(), STDIN_FILENO);
      // Ours may be a stream of JSON.
      ::dup2(STDERR_FILENO, STDOUT_FILENO);
    });
  } catch (const std::runtime_error& error) {
    tell(std::string("the command of --on-finding was not run: ") + error.what());
  }
}

}  // namespace nccltap::cli
