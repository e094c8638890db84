// PyTorch's DT_RPATH beats LD_LIBRARY_PATH, but not a library that is already loaded under the
// SONAME.
#include "loader/sibling.h"

namespace {

[[gnu::constructor]] void open_stand_ins() {
  const char* vendor = std::getenv("GPUSIM_VENDOR");
  if (vendor != nullptr && std::string(vendor) == "amd")
    return;
  gpusim::open_sibling("libcudart.so.12", RTLD_LOCAL);
  gpusim::open_sibling("libcudart.so.13", RTLD_LOCAL);
  // Local, as under real PyTorch, where RTLD_NEXT does not find NCCL.
  gpusim::open_sibling("libnccl.so.2", RTLD_LOCAL);
  // Global, to come before the real cuBLAS, which still supplies the functions that are never
  // called.
  gpusim::open_sibling("libgpusim_cublas.so", RTLD_GLOBAL);
}

}  // namespace
