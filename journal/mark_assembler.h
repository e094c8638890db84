#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "journal/records.h"
#include "model/marks.h"
#include "model/program_facts.h"
#include "model/row.h"

namespace nccltap::journal {

// The paths of a process's ranges, by their numbers.
class PathTable {
 public:
  struct Entry {
    std::string path;
    Category category = Category::none;
  };

  void add(const Path& record);
  // Empty for 0, and `?` where the record was lost.
  [[nodiscard]] const Entry& find(Field index) const;

 private:
  std::map<Field, Entry> entries_;
};

// Turns blocks of marks into Marks.
class MarkAssembler {
 public:
  MarkAssembler(const PathTable& paths, RowSource::MarkVisitor visit)
      : paths_(paths), visit_(std::move(visit)) {}

  // `origin_ns` is the Identity's start.
  void take(std::string_view payload, std::int64_t origin_ns);
  // Gives those that never ended, outermost first, as lasting until `end_ns`.
  void give_open(std::int64_t end_ns) const;

  void operator()(const Span& span);
  void operator()(const Memory& memory) const;

 private:
  // A thread is in one range with a given path, and a process in one step and one pause.
  using Key = std::tuple<Field, Field, Field>;

  struct Open {
    Span record;
    std::string metadata;
  };

  [[nodiscard]] Mark mark_of(const Span& span) const;

  const PathTable& paths_;
  RowSource::MarkVisitor visit_;
  std::int64_t origin_ns_ = 0;
  std::map<Key, Open> open_;
};

// What a process's facts say of its marks.
class MarkSummary {
 public:
  void add(const Mark& mark);
  void append_to(std::vector<Fact>& facts) const;

 private:
  void add_range(const Mark& mark);

  std::map<std::string, RangeTotal, std::less<>> ranges_;
  std::vector<Pause> pauses_;
  std::map<std::optional<int>, MemoryUse> peaks_;
};

}  // namespace nccltap::journal
