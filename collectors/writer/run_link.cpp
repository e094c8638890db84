#include "collectors/writer/run_link.h"

#include <sys/mman.h>
#include <unistd.h>

#include "collectors/program/launcher.h"
#include "model/descriptor.h"
#include "model/ending_facts.h"

namespace nccltap {

RunLink::RunLink()
    : folder_(variable(kRunFolderVariable)),
      stop_entry_(folder_.empty() ? "" : folder_ + '/' + kStopEntry) {}

// A mapping keeps the file open until the process ends. Unlike a descriptor, the job cannot close
// it, and children need not inherit it.
void RunLink::announce() const {
  if (folder_.empty()) {
    return;
  }
  const Descriptor file =
      open_file(folder_ + '/' + std::to_string(getpid()), O_RDWR | O_CREAT | O_EXCL);
  if (void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0);
      page != MAP_FAILED) {
    madvise(page, 1, MADV_DONTFORK);
  }
}

bool RunLink::take_stop() {
  const bool is_there = !stop_entry_.empty() && access(stop_entry_.c_str(), F_OK) == 0;
  if (is_there) {
    stop_entry_.clear();
  }
  return is_there;
}

}  // namespace nccltap
