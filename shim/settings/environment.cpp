#include "shim/settings/environment.h"

#include <unistd.h>

#include <atomic>
#include <deque>
#include <utility>
#include <vector>

namespace nccltap::shim {

// Not setenv, which may free the array that another thread's getenv is reading. Both are kept.
void add_to_environment(const std::string& definition) {
  static auto* const kept = new std::deque<std::pair<std::string, std::vector<char*>>>;
  auto& [text, entries] = kept->emplace_back(definition, std::vector<char*>());
  // First, and so ahead of an empty definition.
  entries.push_back(text.data());
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  std::atomic_ref(environ).store(entries.data(), std::memory_order_release);
}

}  // namespace nccltap::shim
