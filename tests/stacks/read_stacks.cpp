// Loaded into Python, it reads all threads' stacks as the sampler does, but without a rest.
#include <dlfcn.h>

#include <cstdio>
#include <memory>
#include <set>
#include <string>

#include "collectors/host_clock.h"
#include "collectors/python/stack_reader.h"

// Prints how many stacks were read, and then each function that was seen.
extern "C" [[gnu::visibility("default")]] int read_stacks(int rounds) {
  using namespace nccltap;
  const auto facts = std::make_unique<FactQueue>();
  const auto interpreter =
      python::Interpreter::find([](const char* name) { return dlsym(RTLD_DEFAULT, name); }, *facts);
  if (interpreter == nullptr) {
    return 1;
  }
  const auto reader = std::make_unique<python::StackReader>(*interpreter, kMillisecond);
  std::set<std::string> seen;
  python::Stack stack;
  long read = 0;
  for (int round = 0; round < rounds; ++round) {
    for (const python::Address thread : reader->threads()) {
      read += reader->read(thread, read_clock(CLOCK_MONOTONIC), stack) ? 1 : 0;
      for (const auto& [function, line] : stack) {
        seen.insert(function->code.python_function + ' ' + function->code.path);
      }
    }
  }
  std::printf("%ld\n", read);
  for (const std::string& function : seen) {
    std::puts(function.c_str());
  }
  return 0;
}
