#include "collectors/calls/promised_handles.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

namespace nccltap {
namespace {

// Through the kernel, which fails where a plain read would crash.
std::optional<nccl::Comm> read_if_mapped(nccl::Comm* variable) {
  nccl::Comm value = nullptr;
  const iovec to{.iov_base = static_cast<void*>(&value), .iov_len = sizeof(void*)};
  const iovec from{.iov_base = static_cast<void*>(variable), .iov_len = sizeof(void*)};
  const bool was_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof(void*);
  return was_read ? std::optional(value) : std::nullopt;
}

}  // namespace

void PromisedHandles::add(CommState& comm, nccl::Comm* variable) {
  const std::lock_guard lock(mutex_);
  promises_.push_back({.comm = &comm, .variable = variable});
}

void PromisedHandles::cancel(const CommState* comm) {
  const std::lock_guard lock(mutex_);
  std::erase_if(promises_, [&](const Promise& promise) { return promise.comm == comm; });
}

void PromisedHandles::look() {
  const std::lock_guard lock(mutex_);
  for (Promise& promise : promises_) {
    if (promise.value == nccl::Comm{}) {
      promise.value = read_if_mapped(promise.variable);
    }
  }
}

bool PromisedHandles::has_come(const CommState* comm) {
  const std::lock_guard lock(mutex_);
  const auto promise = std::ranges::find(promises_, comm, &Promise::comm);
  return promise != promises_.end() && promise->value != nccl::Comm{};
}

CommState* PromisedHandles::redeem(nccl::Comm handle) {
  look();
  const std::lock_guard lock(mutex_);
  auto match = std::ranges::find(promises_, std::optional(handle), &Promise::value);
  if (match == promises_.end()) {
    // The job moved the handle before we looked. They come in order, so the oldest is the best
    // guess.
    match = std::ranges::find_if(
        promises_, [](const Promise& promise) { return promise.value != nccl::Comm{}; });
  }
  if (match == promises_.end()) {
    return nullptr;
  }
  CommState* const comm = match->comm;
  promises_.erase(match);
  return comm;
}

}  // namespace nccltap
