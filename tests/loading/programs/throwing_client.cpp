// A client that uses the job's C++ runtime while the tracer uses its own.
#include <stdexcept>

extern "C" {
#include "workload.h"
}

extern "C" int workload(size_t count) {
  try {
    run_workload(count);
    throw std::runtime_error("the job's own exception");
  } catch (const std::exception& error) {
    printf("caught %s\n", error.what());
  }
  return 0;
}
