// This runs before any constructor, and from inside other preloads' malloc and the sanitizers'
// start-up. It must call nothing that they may have replaced, and share no inline function with
// instrumented code.
#include "shim/dlsym_choice.h"

#include <dlfcn.h>

namespace nccltap::shim {
namespace {

#ifdef __aarch64__
constexpr const char* kFirstVersion = "GLIBC_2.17";
#else
constexpr const char* kFirstVersion = "GLIBC_2.2.5";
#endif

Dlsym found_in_libc = nullptr;
Dlsym found_next = nullptr;

}  // namespace

Dlsym libc_dlsym() {
  Dlsym found = __atomic_load_n(&found_in_libc, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", kFirstVersion));
    __atomic_store_n(&found_in_libc, found, __ATOMIC_RELAXED);
  }
  return found;
}

Dlsym next_dlsym() {
  Dlsym found = __atomic_load_n(&found_next, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&found_next, found, __ATOMIC_RELAXED);
  }
  return found;
}

}  // namespace nccltap::shim

extern "C" nccltap::shim::Dlsym nccltap_choose_dlsym(void* handle, const char* name,
                                                     const void* caller) {
  using namespace nccltap::shim;
  if (name != nullptr && name[0] == 'n' && name[1] == 'c' && name[2] == 'c' && name[3] == 'l') {
    return choose_for_nccl(handle, name, caller);
  }
  // Not cuserid, which the sanitizers look up.
  if (name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] != 's') {
    return choose_for_cuda(handle, name);
  }
  if (name != nullptr && name[0] == 'h' && name[1] == 'i' && name[2] == 'p') {
    return choose_for_cuda(handle, name);
  }
  return next_dlsym();
}

// GCC's AddressSanitizer ends a job if any library is loaded before its runtime, for fear that it
// replaces malloc. We replace nothing that the sanitizer does.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
