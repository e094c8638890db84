#include "collectors/program/call_stacks.h"

#include "collectors/log.h"
#include "journal/format.h"
#include "model/hash.h"

namespace nccltap {
namespace {

constexpr std::size_t kMostStacks = 4096;
constexpr std::uint64_t kNumberBits = 0xffff;

// Never 0, which is an empty slot.
std::uint64_t tag_of(std::uint64_t key) {
  return (key & ~kNumberBits) | (kNumberBits + 1);
}

std::uint64_t hash_of(const CodeFile& file) {
  return hash_bytes(file.path + '\0' + file.build_id + '\0' + file.python_function);
}

}  // namespace

std::uint16_t CallStacks::take_here(python::CallFrames* python, bool is_work) {
  std::optional<NativeStack> native;
  if (takes_native_frames_) {
    native.emplace();
  }
  const std::uint64_t key =
      hash_combine(native ? native->key() : 0, python != nullptr ? python->look(is_work) : 0);
  if (const std::optional<std::uint16_t> known = find(key)) [[likely]] {
    return *known;
  }
  // Before our lock: one takes the loader's, and the other enters the kernel.
  const std::vector<LocatedFrame> located = native ? native->locate() : std::vector<LocatedFrame>();
  const python::Stack named = python != nullptr ? python->name() : python::Stack();
  const std::lock_guard lock(mutex_);
  const std::uint16_t number = number_of(located, named);
  remember(key, number);
  return number;
}

std::optional<std::uint16_t> CallStacks::find(std::uint64_t key) const {
  for (std::size_t slot = key % kSlots;; slot = (slot + 1) % kSlots) {
    const std::uint64_t held = slots_[slot].load(std::memory_order_acquire);
    if (held == 0) {
      return std::nullopt;
    }
    if (tag_of(held) == tag_of(key)) {
      return static_cast<std::uint16_t>(held);
    }
  }
}

void CallStacks::remember(std::uint64_t key, std::uint16_t number) {
  if (++slots_used_ > kSlots / 2) {
    for (std::atomic<std::uint64_t>& slot : slots_) {
      slot = 0;
    }
    slots_used_ = 1;
  }
  std::size_t slot = key % kSlots;
  while (slots_[slot] != 0) {
    slot = (slot + 1) % kSlots;
  }
  slots_[slot] = tag_of(key) | number;
}

std::uint16_t CallStacks::number_of(const std::vector<LocatedFrame>& native,
                                    const python::Stack& python) {
  std::uint64_t hash = python::key_of(python);
  for (const auto& [file, address] : native) {
    hash = hash_combine(hash ^ hash_of(file), address);
  }
  if (const auto known = stacks_.find(hash); known != stacks_.end()) {
    return known->second;
  }
  if ((native.empty() && python.empty()) || stacks_.size() == kMostStacks) {
    return 0;
  }
  const std::uint16_t number = stacks_.emplace(hash, stacks_.size() + 1).first->second;
  std::vector<Frame> frames;
  frames.reserve(native.size() + python.size());
  for (const auto& [file, address] : native) {
    frames.push_back({.file = file.path.empty() ? 0 : number_of(file), .address = address});
  }
  for (const auto& [function, line] : python) {
    frames.push_back({.file = number_of(function->code), .address = line});
  }
  // Where both do not fit in a record, the outermost native frames go: those are the interpreter's.
  const auto is_too_long = [](const Fact& fact) {
    return fact.name.size() + 1 + fact.value.size() > journal::kMaxText;
  };
  for (auto left = std::ssize(native); left > 0 && is_too_long(fact_of(number, frames));) {
    frames.erase(frames.begin() + --left);
  }
  fact_queue_.note(fact_of(number, frames));
  if (stacks_.size() == kMostStacks) {
    log::warn("calls came from " + std::to_string(kMostStacks) +
              " different stacks; no further ones are recorded");
  }
  return number;
}

std::int64_t CallStacks::number_of(const CodeFile& file) {
  const auto [known, is_new] = files_.emplace(hash_of(file), files_.size() + 1);
  if (is_new) {
    fact_queue_.note(fact_of(known->second, file));
  }
  return known->second;
}

}  // namespace nccltap
