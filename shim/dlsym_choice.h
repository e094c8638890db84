#pragma once

namespace nccltap::shim {

using Dlsym = void* (*)(void* handle, const char* name);

// glibc's own, for our look-ups: Nsight Systems' replacement answers RTLD_NEXT for itself.
[[nodiscard]] Dlsym libc_dlsym();
// The one that the job would have called without us.
[[nodiscard]] Dlsym next_dlsym();

// For a name that begins with `nccl`.
[[nodiscard]] Dlsym choose_for_nccl(void* handle, const char* name, const void* caller) noexcept;
// For one that begins as the names of CUDA's runtime or driver do.
[[nodiscard]] Dlsym choose_for_cuda(void* handle, const char* name) noexcept;

}  // namespace nccltap::shim

// Called by dlsym_stub.S, which jumps to the result.
extern "C" nccltap::shim::Dlsym nccltap_choose_dlsym(void* handle, const char* name,
                                                     const void* caller);
