#include "collectors/python/call_frames.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "collectors/threads.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::python {
namespace {

constexpr int kTriesToBorrow = 16;

// Cheap, since hash_combine() follows.
std::uint64_t fold(std::uint64_t sum, std::uint64_t word) {
  return std::rotl(sum, 19) + word;
}

// The last word may begin in the object's header.
std::uint64_t sum_of(Characters characters) {
  constexpr std::size_t kMostBytes = 256;
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  const std::size_t size = std::min(characters.count * characters.width, kMostBytes);
  std::uint64_t sum = characters.count;
  for (std::size_t at = 0; at + kWord < size; at += kWord) {
    sum = fold(sum, OwnMemory().get<std::uint64_t>(characters.start + at));
  }
  return fold(sum, OwnMemory().get<std::uint64_t>(characters.start + size - kWord));
}

// A freed code object's address is soon another's, and so are its strings'. From 3.12 on, each has
// a number of its own.
std::uint64_t identity_of(const Layout& layout, Address code) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const OwnMemory memory;
  if (layout.version != kAbsent) {
    return memory.get<std::uint32_t>(code + layout.version);
  }
  const auto text_at = [&](Address field) {
    return sum_of(characters_of(layout, memory, memory.get<Address>(code + field)));
  };
  const std::uint64_t lines =
      sum_of(bytes_of(memory, memory.get<Address>(code + layout.line_table)));
  return (((((text_at(layout.file) * kOdd) + text_at(layout.name)) * kOdd) + lines) * kOdd) +
         memory.get<std::uint32_t>(code + layout.first_line);
}

}  // namespace

void CallFrames::enter_thread() {
  thread_ = interpreter_.this_thread();
  tries_left_ = 0;
  if (current_thread_id() != getpid()) {
    tries_left_ = was_started_by_python(read_own_frames()) ? 0 : kTriesToBorrow;
  }
}

std::uint64_t CallFrames::look(bool is_work) {
  thread_ = interpreter_.this_thread();
  borrowed_.clear();
  const std::uint64_t own = hash_own_frames();
  if (!is_work) {
    return own;
  }
  if (tries_left_ > 0 && borrow_from_backward()) {
    activity_.note_call_from(lender_);
    return hash_combine(own, key_of(borrowed_));
  }
  activity_.note_call_from(own != 0 ? thread_ : 0);
  return own;
}

Stack CallFrames::name() {
  Stack stack = read_own_frames();
  stack.insert(stack.end(), borrowed_.begin(), borrowed_.end());
  abridge(stack);
  return stack;
}

std::uint64_t CallFrames::hash_own_frames() const {
  const Layout& layout = interpreter_.layout();
  const OwnMemory memory;
  std::uint64_t hash = 0;
  walk_frames(layout, memory, interpreter_.own_top_frame(thread_),
              [&](Address code, std::int64_t offset) {
                if (memory.get<Address>(code + kObjectType) == interpreter_.code_type()) {
                  const auto place = fold(code, static_cast<std::uint64_t>(offset));
                  hash = fold(hash, hash_combine(place, identity_of(layout, code)));
                }
              });
  return hash;
}

Stack CallFrames::read_own_frames() {
  Stack stack;
  if (thread_ != 0) {
    std::make_unique<StackReader>(interpreter_, 0)->read(thread_, 0, stack);
  }
  return stack;
}

bool CallFrames::borrow_from_backward() {
  if (lenders_reader_ == nullptr) {
    lenders_reader_ = std::make_unique<StackReader>(interpreter_, kSecond);
  }
  const std::int64_t now = clock_.now();
  const auto lends = [&](Address thread) { return borrow_from(thread, now); };
  const bool has_lender =
      !interpreter_.is_shutting_down() &&
      (lends(lender_) || std::ranges::any_of(lenders_reader_->threads(), lends));
  tries_left_ = has_lender ? kTriesToBorrow : tries_left_ - 1;
  return has_lender;
}

bool CallFrames::borrow_from(Address thread, std::int64_t now) {
  if (thread != 0 && thread != thread_ && lenders_reader_->read(thread, now, borrowed_) &&
      waits_for_autograd(borrowed_)) {
    lender_ = thread;
    return true;
  }
  borrowed_.clear();
  return false;
}

}  // namespace nccltap::python
