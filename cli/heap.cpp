#include "cli/heap.h"

#include <malloc.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace nccltap::cli {
namespace {

bool kernel_gives_huge_pages_only_on_request() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  return modes.find("[madvise]") != std::string::npos;
}

}  // namespace

void grow_heap_in_large_steps() {
#ifdef __GLIBC__
  constexpr int kMebibyte = 1 << 20;
  mallopt(M_TOP_PAD, 64 * kMebibyte);
  // Setting that stops this one from adapting.
  mallopt(M_MMAP_THRESHOLD, 4 * kMebibyte);
#endif
}

void restart_with_huge_pages(char* const* arguments) {
  constexpr const char* kVariable = "GLIBC_TUNABLES";
  const std::string tunable = "glibc.malloc.hugetlb=";
  const char* const given = std::getenv(kVariable);
  const std::string others = given == nullptr ? "" : std::string(given) + ':';
  // A privileged program would lose the variable, and so start again for ever.
  const bool is_privileged = getauxval(AT_SECURE) != 0;
  const bool was_started_by_loader = getauxval(AT_BASE) == 0;
  if (others.find(tunable) != std::string::npos || is_privileged || was_started_by_loader ||
      !kernel_gives_huge_pages_only_on_request()) {
    return;
  }
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (!error && setenv(kVariable, (others + tunable + '1').c_str(), 1) == 0) {
    execv(program.c_str(), arguments);
  }
}

}  // namespace nccltap::cli
