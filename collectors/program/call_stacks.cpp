#include "collectors/program/call_stacks.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <vector>

#include "collectors/log.h"
#include "model/hash.h"
#include "model/numbers.h"
#include "model/program_facts.h"

namespace nccltap {
namespace {

// The innermost are kept. This many fit in one record.
constexpr std::size_t kMostFrames = 100;
constexpr std::size_t kMostStacks = 4096;

using Header = ElfW(Phdr);

struct Trace {
  std::array<std::uintptr_t, kMostFrames> addresses{};
  std::size_t size = 0;
};

// Not backtrace(), which loads libgcc_s into the job.
Trace unwind() {
  Trace trace;
  const auto add_frame = [](_Unwind_Context* context, void* argument) {
    Trace& found = *static_cast<Trace*>(argument);
    const std::uintptr_t address = _Unwind_GetIP(context);
    if (address == 0 || found.size == found.addresses.size()) {
      return _URC_END_OF_STACK;
    }
    found.addresses[found.size++] = address;
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(add_frame, &trace);
  return trace;
}

// After an unload, an address may mean other code.
std::uint64_t unloads_so_far() {
  std::uint64_t count = 0;
  const auto read_first = [](dl_phdr_info* info, std::size_t /*size*/, void* result) {
    *static_cast<std::uint64_t*>(result) = info->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(read_first, &count);
  return count;
}

struct Module {
  std::uintptr_t base = 0;
  const char* name = "";
  std::span<const Header> headers;

  [[nodiscard]] bool holds(std::uintptr_t address) const {
    return std::ranges::any_of(headers, [&](const Header& header) {
      return header.p_type == PT_LOAD && address - base - header.p_vaddr < header.p_memsz;
    });
  }
};

// Code that is on this thread's stack stays loaded, so what this points to does too.
Module module_at(std::uintptr_t address) {
  struct Search {
    std::uintptr_t address;
    Module found;
  } search{.address = address};
  const auto look = [](dl_phdr_info* info, std::size_t /*size*/, void* argument) {
    Search& wanted = *static_cast<Search*>(argument);
    const Module module{.base = info->dlpi_addr,
                        .name = info->dlpi_name,
                        .headers = {info->dlpi_phdr, info->dlpi_phnum}};
    if (!module.holds(wanted.address)) {
      return 0;
    }
    wanted.found = module;
    return 1;
  };
  dl_iterate_phdr(look, &search);
  return search.found;
}

std::string build_id_in(std::string_view notes, std::size_t alignment) {
  const auto padded = [&](std::size_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  ElfW(Nhdr) note{};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = padded(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) {
      break;
    }
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with(ELF_NOTE_GNU)) {
      std::string id;
      for (const char byte : notes.substr(start, note.n_descsz)) {
        id += to_hex(0x100 | static_cast<unsigned char>(byte)).substr(1);
      }
      return id;
    }
    notes.remove_prefix(std::min(start + padded(note.n_descsz), notes.size()));
  }
  return {};
}

std::string build_id_of(const Module& module) {
  for (const Header& header : module.headers) {
    const std::uintptr_t start = module.base + header.p_vaddr;
    if (header.p_type != PT_NOTE || !module.holds(start) ||
        !module.holds(start + header.p_memsz - 1)) {
      continue;
    }
    std::string id = build_id_in({reinterpret_cast<const char*>(start), header.p_memsz},
                                 header.p_align == 8 ? 8 : 4);
    if (!id.empty()) {
      return id;
    }
  }
  return {};
}

std::string path_of(const Module& module) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path path = *module.name == '\0' ? fs::read_symlink("/proc/self/exe", error)
                                             : fs::absolute(module.name, error);
  return error ? module.name : path.native();
}

struct Located {
  CodeFile file;
  std::uint64_t address = 0;
};

std::vector<Located> locate(std::span<const std::uintptr_t> addresses) {
  const Module ours = module_at(reinterpret_cast<std::uintptr_t>(&unwind));
  std::vector<Located> frames;
  for (const std::uintptr_t address : addresses) {
    if (ours.holds(address)) {
      continue;
    }
    // A return address may lie just beyond its function.
    const Module module = module_at(address - 1);
    frames.push_back({.address = address - module.base});
    if (!module.headers.empty()) {
      frames.back().file = {.path = path_of(module), .build_id = build_id_of(module)};
    }
  }
  return frames;
}

}  // namespace

std::uint16_t CallStacks::take_here() {
  const Trace trace = unwind();
  const std::span addresses(trace.addresses.data(), trace.size);
  std::uint64_t key = unloads_so_far();
  for (const std::uintptr_t address : addresses) {
    key = hash_combine(key, address);
  }
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = stacks_.find(key); known != stacks_.end()) {
      return known->second;
    }
    if (stacks_.size() >= kMostStacks) {
      return 0;
    }
  }
  return add(key, addresses);
}

std::uint16_t CallStacks::add(std::uint64_t key, std::span<const std::uintptr_t> addresses) {
  // Before our lock: this takes the loader's.
  const std::vector<Located> located = locate(addresses);
  const std::lock_guard lock(mutex_);
  const auto [stack, is_new] = stacks_.emplace(key, stacks_.size() + 1);
  if (!is_new) {
    return stack->second;
  }
  std::vector<Frame> frames;
  for (const auto& [file, address] : located) {
    frames.push_back({.address = address});
    if (!file.path.empty()) {
      const auto [known, is_first] = files_.emplace(file.path + file.build_id, files_.size() + 1);
      frames.back().file = known->second;
      if (is_first) {
        fact_queue_.note(fact_of(known->second, file));
      }
    }
  }
  fact_queue_.note(fact_of(stack->second, frames));
  if (stacks_.size() == kMostStacks) {
    log::warn("calls came from " + std::to_string(kMostStacks) +
              " different stacks; no further ones are recorded");
  }
  return stack->second;
}

}  // namespace nccltap
