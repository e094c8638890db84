#pragma once

#include "include/nccltap.h"

// What the C header and the Python package call.
// NOLINTNEXTLINE(readability-identifier-naming): an exported C name.
extern "C" [[gnu::visibility("default")]] const nccltap_api nccltap_api_v1;
