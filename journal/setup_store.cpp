#include "journal/setup_store.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "journal/format.h"

namespace nccltap::journal {
namespace {

static_assert(Setup::fields().front() == &Setup::id, "A packed call begins with its id");

template <typename Iterator>
Field take_number(Iterator& next) {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    const std::uint64_t byte = *next++;
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      return static_cast<Field>(value);
    }
  }
}

}  // namespace

void SetupStore::add(StoredSetup call) {
  if (call.record.duration < 0) {
    unfinished_[call.record.id] = std::move(call);
  } else {
    unfinished_.erase(call.record.id);
    pack(call);
  }
}

void SetupStore::pack(const StoredSetup& call) {
  offsets_.push_back(std::ssize(bytes_));
  const auto put = [this](Field value) {
    put_number(static_cast<std::uint64_t>(value), std::back_inserter(bytes_));
  };
  for (const auto field : Setup::fields()) {
    put(call.record.*field);
  }
  put(call.losses_before);
  put(std::ssize(call.text));
  bytes_.insert(bytes_.end(), call.text.begin(), call.text.end());
}

void SetupStore::sort_by_id() {
  for (const auto& [id, call] : std::exchange(unfinished_, {})) {
    pack(call);
  }
  const auto id_of = [this](std::ptrdiff_t offset) { return id_from(offset); };
  std::ranges::sort(offsets_, {},
                    [&](std::ptrdiff_t offset) { return std::pair(id_of(offset), -offset); });
  offsets_.erase(std::ranges::unique(offsets_, {}, id_of).begin(), offsets_.end());
  offsets_.shrink_to_fit();
}

Field SetupStore::id_from(std::ptrdiff_t offset) const {
  auto next = bytes_.begin() + offset;
  return take_number(next);
}

StoredSetup SetupStore::at(std::size_t position) const {
  auto next = bytes_.begin() + offsets_[position];
  StoredSetup call;
  for (const auto field : Setup::fields()) {
    call.record.*field = take_number(next);
  }
  call.losses_before = take_number(next);
  const Field length = take_number(next);
  call.text.assign(next, next + length);
  return call;
}

}  // namespace nccltap::journal
