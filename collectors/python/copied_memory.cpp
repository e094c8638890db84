#include "collectors/python/copied_memory.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "model/descriptor.h"

namespace nccltap::python {

// Not pread(), at which a thread of the job's could be cancelled.
bool MemoryFile::read_once(Address address, std::span<char> bytes) {
  return syscall(SYS_pread64, descriptor_.load(), bytes.data(), bytes.size(), address) ==
         std::ssize(bytes);
}

bool MemoryFile::read(Address address, std::span<char> bytes) {
  return read_once(address, bytes) || (works() && read_once(address, bytes));
}

bool MemoryFile::is_open() {
  constexpr std::string_view kKnown = "nccltap's own memory";
  std::array<char, kKnown.size()> found{};
  return read_once(reinterpret_cast<Address>(kKnown.data()), found) &&
         std::ranges::equal(found, kKnown);
}

bool MemoryFile::works() {
  if (is_open()) {
    return true;
  }
  Descriptor opened = open_file("/proc/self/mem", O_RDONLY);
  descriptor_ = opened.get();
  if (!is_open()) {
    descriptor_ = -1;
    return false;
  }
  opened.release();
  return true;
}

void MemoryFile::close() {
  const bool is_ours = descriptor_ >= 0 && is_open();
  const int descriptor = descriptor_.exchange(-1);
  if (is_ours) {
    ::close(descriptor);
  }
}

const char* CopiedMemory::page_at(Address start) {
  if (start == 0) {
    return nullptr;
  }
  latest_ = static_cast<std::size_t>(std::ranges::find(starts_, start) - starts_.begin());
  if (latest_ == kPages) {
    latest_ = next_++ % kPages;
    starts_[latest_] = MemoryFile::read(start, pages_[latest_]) ? start : 0;
  }
  return starts_[latest_] != 0 ? pages_[latest_].data() : nullptr;
}

void CopiedMemory::copy(Address address, std::span<char> bytes) {
  while (!bytes.empty()) {
    const std::size_t offset = address % kPageSize;
    const char* const page = page_at(address - offset);
    if (page == nullptr) {
      has_failed_ = true;
      std::ranges::fill(bytes, 0);
      return;
    }
    const std::size_t count = std::min(bytes.size(), kPageSize - offset);
    std::memcpy(bytes.data(), page + offset, count);
    bytes = bytes.subspan(count);
    address += count;
  }
}

}  // namespace nccltap::python
