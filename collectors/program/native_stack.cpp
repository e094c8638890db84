#include "collectors/program/native_stack.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

using Header = ElfW(Phdr);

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

}  // namespace

// Not backtrace(), which loads libgcc_s into the job.
NativeStack::NativeStack() {
  const auto add_frame = [](_Unwind_Context* context, void* argument) {
    NativeStack& found = *static_cast<NativeStack*>(argument);
    const std::uintptr_t address = _Unwind_GetIP(context);
    if (address == 0 || found.size_ == kMostFrames) {
      return _URC_END_OF_STACK;
    }
    found.addresses_[found.size_++] = address;
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(add_frame, this);
}

std::uint64_t NativeStack::key() const {
  std::uint64_t key = unloads_so_far();
  for (const std::uintptr_t address : std::span(addresses_).first(size_)) {
    key = hash_combine(key, address);
  }
  return key;
}

std::vector<LocatedFrame> NativeStack::locate() const {
  const Module ours = module_at(reinterpret_cast<std::uintptr_t>(&module_at));
  std::vector<LocatedFrame> frames;
  for (const std::uintptr_t address : std::span(addresses_).first(size_)) {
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

}  // namespace nccltap
