#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "journal/records.h"

namespace nccltap::journal {

struct StoredSetup {
  // Without its text.
  Setup record;
  std::string text;
  // How many damaged places came before its latest record.
  std::int64_t losses_before = 0;
};

// The latest record of each set-up call. A job may make millions, so they are kept packed.
class SetupStore {
 public:
  void add(StoredSetup call);
  // After the last, and before they are read.
  void sort_by_id();

  [[nodiscard]] std::size_t size() const { return offsets_.size(); }
  [[nodiscard]] Field id_at(std::size_t position) const { return id_from(offsets_[position]); }
  [[nodiscard]] StoredSetup at(std::size_t position) const;

 private:
  using Bytes = std::deque<std::uint8_t>;

  void pack(const StoredSetup& call);
  [[nodiscard]] Field id_from(std::ptrdiff_t offset) const;

  // Most are replaced when they finish, and would only take up room.
  std::map<Field, StoredSetup> unfinished_;
  Bytes bytes_;
  std::vector<std::ptrdiff_t> offsets_;
};

}  // namespace nccltap::journal
