#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <span>

#include "collectors/python/layout.h"

// Reads what other threads may free at any moment. Through the kernel a bad pointer is only an
// error. This is not process_vm_readv, which filters that forbid ptrace refuse too, or kill for.
namespace nccltap::python {

// /proc/self/mem, for any number of threads.
class MemoryFile {
 public:
  [[nodiscard]] static bool read(Address address, std::span<char> bytes);
  // Opens it if need be: the job may have closed our descriptor, and given its number to a file.
  [[nodiscard]] static bool works();
  // In a forked child, where it would give access to the parent.
  static void close();

 private:
  [[nodiscard]] static bool read_once(Address address, std::span<char> bytes);
  [[nodiscard]] static bool is_open();

  static inline constinit std::atomic<int> descriptor_{-1};
};

// A page at a time, since one costs no more than a byte and holds many frames.
class CopiedMemory {
 public:
  // Forgets the pages, and any failure.
  void refresh() {
    starts_ = {};
    has_failed_ = false;
  }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  // These give zeros for what cannot be read.
  void copy(Address address, std::span<char> bytes);
  template <typename Value>
  [[nodiscard]] Value get(Address address) {
    Value value{};
    const Address offset = address - starts_[latest_];
    if (starts_[latest_] != 0 && offset <= kPageSize - sizeof value) {
      std::memcpy(&value, &pages_[latest_][offset], sizeof value);
    } else {
      copy(address, {reinterpret_cast<char*>(&value), sizeof value});
    }
    return value;
  }

 private:
  static constexpr std::size_t kPageSize = 4096;
  static constexpr std::size_t kPages = 8;

  // Null if it cannot be read.
  [[nodiscard]] const char* page_at(Address start);

  std::array<Address, kPages> starts_{};
  // The slots that were used last, and that is filled next.
  std::size_t latest_ = 0;
  std::size_t next_ = 0;
  bool has_failed_ = false;
  std::array<std::array<char, kPageSize>, kPages> pages_{};
};

}  // namespace nccltap::python
