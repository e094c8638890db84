#include "importers/csv/regroup.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string>
#include <utility>

namespace nccltap::importers {
namespace {

using Ranges = std::vector<ByteRange>;

// Rows in memory, which leave as one sorted run for each process.
class RowBuffer {
 public:
  void add(std::size_t process, std::int64_t id, const CsvReader& reader, char newline) {
    const std::size_t begin = text_.size();
    text_ += reader.text();
    if (!reader.has_line_ending()) {
      text_ += newline;
    }
    rows_.push_back({process, id, begin, text_.size() - begin});
  }

  [[nodiscard]] std::size_t bytes() const { return text_.size(); }

  void write_runs(ScratchFile& scratch, std::vector<Ranges>& runs) {
    std::ranges::sort(rows_);
    std::string run;
    for (std::size_t index = 0; index < rows_.size(); ++index) {
      const RowExtent& row = rows_[index];
      run.append(text_, row.begin, row.length);
      if (index + 1 == rows_.size() || rows_[index + 1].process != row.process) {
        runs[row.process].push_back(scratch.append(run));
        run.clear();
      }
    }
    rows_.clear();
    text_.clear();
  }

 private:
  struct RowExtent {
    std::size_t process = 0;
    std::int64_t id = 0;
    std::size_t begin = 0;
    std::size_t length = 0;

    auto operator<=>(const RowExtent&) const = default;
  };

  std::string text_;
  std::vector<RowExtent> rows_;
};

// What tells two different calls apart, in a spelling that an index column does not disturb.
std::string identity_of(const CsvRecord& record) {
  std::string identity;
  for (const Column column : {Column::comm, Column::op, Column::seq, Column::host_start_ns}) {
    identity += record.word(column);
    identity += ' ';
  }
  return identity;
}

Ranges merge_runs(const CsvFile& file, const Ranges& runs, ScratchFile& scratch) {
  using Head = std::pair<std::int64_t, std::size_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  std::vector<CsvReader> readers;
  readers.reserve(runs.size());
  const auto advance = [&](std::size_t run) {
    if (readers[run].next()) {
      heads.emplace(CsvRecord(readers[run], file.layout).id().value_or(0), run);
    }
  };
  for (const ByteRange& run : runs) {
    readers.emplace_back(scratch.read({run}), file.path, file.layout.dialect,
                         16 * limit::kKibibyte);
    advance(readers.size() - 1);
  }

  Ranges merged;
  std::string pending;
  std::optional<std::int64_t> latest_id;
  std::string latest_identity;
  while (!heads.empty()) {
    const auto [id, run] = heads.top();
    heads.pop();
    std::string identity = identity_of(CsvRecord(readers[run], file.layout));
    if (id != latest_id) {
      pending += readers[run].text();
    } else if (identity != latest_identity) {
      refuse(file.path, "two different calls of one process have the id " + std::to_string(id) +
                            ": files of separate runs may have been joined");
    }
    latest_id = id;
    latest_identity = std::move(identity);
    advance(run);
    if (pending.size() >= limit::kMebibyte || heads.empty()) {
      merged.push_back(scratch.append(pending));
      pending.clear();
    }
  }
  return merged;
}

}  // namespace

std::vector<Ranges> regroup_csv(const CsvFile& file, CsvSurvey& survey, ScratchFile& scratch,
                                std::size_t batch_bytes) {
  std::vector<Ranges> runs(survey.processes.size());
  RowBuffer batch;
  for (CsvReader reader = file.open(); reader.next();) {
    const CsvRecord record(reader, file.layout);
    if (record.role() != CsvRecord::Role::call) {
      continue;
    }
    const std::size_t process = survey.index.number_of(record);
    if (process >= runs.size()) {
      reader.refuse("the file changed while it was read");
    }
    batch.add(process, record.id().value_or(0), reader, file.layout.dialect.newline);
    if (batch.bytes() >= batch_bytes) {
      batch.write_runs(scratch, runs);
    }
  }
  batch.write_runs(scratch, runs);

  for (std::size_t process = 0; process < runs.size(); ++process) {
    if (!survey.processes[process].is_ordered) {
      runs[process] = merge_runs(file, runs[process], scratch);
    }
  }
  return runs;
}

}  // namespace nccltap::importers
