#pragma once

#include <dlfcn.h>

// The C library's function of this name, which the loader stands in front of.
#define GPUSIM_NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))
