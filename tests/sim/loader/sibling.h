#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace gpusim {

// Opens a file in the folder of the library that this is compiled into.
[[gnu::visibility("hidden")]] inline void open_sibling(const char* name, int scope) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_sibling), &self);
  char* resolved = realpath(self.dli_fname, nullptr);
  std::string path = resolved ? resolved : self.dli_fname;
  std::free(resolved);
  path.replace(path.rfind('/') + 1, std::string::npos, name);
  if (!dlopen(path.c_str(), RTLD_LAZY | scope))
    std::fprintf(stderr, "gpusim: %s\n", dlerror());
}

}  // namespace gpusim
