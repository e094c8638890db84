#include "importers/csv/import.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "importers/csv/regroup.h"
#include "importers/csv/survey.h"
#include "importers/limits.h"

namespace nccltap::importers {
namespace {

// Times 4,096 sources, this is 128 MiB.
constexpr std::size_t kBufferBytes = 32 * limit::kKibibyte;

// Where one process's calls are, with nothing but blank and `meta` rows between them.
struct CallsPlace {
  std::function<std::unique_ptr<ByteStream>()> open;
  ByteRange range;
};

class CsvSource final : public RowSource {
 public:
  CsvSource(std::shared_ptr<const CsvFile> file, Process process, CallsPlace place,
            std::int64_t rounding_ns)
      : file_(std::move(file)),
        process_(std::move(process)),
        place_(std::move(place)),
        rounding_ns_(rounding_ns) {
    for (const Communicator& comm : process_.communicators) {
      communicators_.emplace(std::pair(comm.id, comm.rank), &comm);
    }
    has_found_steps_ = std::erase_if(process_.facts, [](const Fact& known) {
                         return known.name == fact::kFoundSteps;
                       }) > 0;
  }

  [[nodiscard]] const Process& process() const override { return process_; }

  const Row* next() override {
    while (position_ < place_.range.end) {
      CsvReader& reader = reader_ ? *reader_ : open();
      if (!reader.next()) {
        refuse(file_->path, "changed while it was read");
      }
      position_ = reader.offset() + reader.text().size();
      const CsvRecord record(reader, file_->layout);
      if (record.role() == CsvRecord::Role::call) {
        read_row(record);
        return &row_;
      }
    }
    reader_.reset();
    return nullptr;
  }

  void rewind() override {
    reader_.reset();
    position_ = 0;
    given_ = 0;
  }

 private:
  CsvReader& open() {
    CsvReader& reader =
        reader_.emplace(place_.open(), file_->path, file_->layout.dialect, kBufferBytes);
    reader.skip(place_.range.begin, 0);
    return reader;
  }

  void read_row(const CsvRecord& record) {
    record.read_call(row_, dependencies_);
    if (file_->layout.position_of(Column::id) == CsvLayout::kAbsent) {
      row_.id = given_++;
    }
    // The analysis finds them again. It would measure marked ones otherwise.
    if (has_found_steps_) {
      row_.step.reset();
    }
    row_.comm = nullptr;
    if (const std::optional<Communicator> key = record.comm_key()) {
      const auto found = communicators_.find({key->id, key->rank});
      if (found == communicators_.end()) {
        refuse(file_->path, "changed while it was read");
      }
      row_.comm = found->second;
    }
    if (rounding_ns_ > 0 && row_.gpu_start_ns) {
      row_.uncertainty_ns = row_.uncertainty_ns.value_or(0) + rounding_ns_;
    }
  }

  std::shared_ptr<const CsvFile> file_;
  Process process_;
  CallsPlace place_;
  std::int64_t rounding_ns_;
  bool has_found_steps_ = false;
  std::map<std::pair<CommId, std::optional<int>>, const Communicator*> communicators_;
  std::optional<CsvReader> reader_;
  std::uint64_t position_ = 0;
  std::int64_t given_ = 0;
  Row row_;
  Dependencies dependencies_;
};

CallsPlace in_the_file(const std::filesystem::path& file, ByteRange range, bool can_seek) {
  if (can_seek) {
    return {[file, range] { return std::make_unique<FileStream>(file, range.begin); },
            {0, range.end - range.begin}};
  }
  return {[file] { return open_content(file).bytes; }, range};
}

CallsPlace in_scratch(const std::shared_ptr<ScratchFile>& scratch, std::vector<ByteRange> ranges) {
  std::uint64_t length = 0;
  for (const ByteRange& range : ranges) {
    length += range.end - range.begin;
  }
  return {[scratch, ranges = std::move(ranges)] { return scratch->read(ranges); }, {0, length}};
}

std::vector<CallsPlace> place_calls(const CsvFile& file, CsvSurvey& survey,
                                    const std::shared_ptr<ScratchFile>& scratch) {
  const Content content = open_content(file.path);
  const bool can_seek = content.verbatim;
  const bool can_stream = can_seek || (survey.processes.size() == 1 && !content.is_costly);
  const auto is_ready = [&](const SurveyedProcess& found) {
    return found.is_contiguous && found.is_ordered && can_stream;
  };
  std::vector<CallsPlace> places;
  if (std::ranges::all_of(survey.processes, is_ready)) {
    for (const SurveyedProcess& found : survey.processes) {
      places.push_back(in_the_file(file.path, found.range, can_seek));
    }
  } else {
    for (std::vector<ByteRange>& ranges : regroup_csv(file, survey, *scratch)) {
      places.push_back(in_scratch(scratch, std::move(ranges)));
    }
  }
  return places;
}

}  // namespace

std::vector<std::unique_ptr<RowSource>> import_csv(const std::filesystem::path& file,
                                                   const CsvLayout& layout,
                                                   const std::shared_ptr<ScratchFile>& scratch) {
  require_usable_columns(layout, file);
  const auto csv = std::make_shared<const CsvFile>(CsvFile{file, layout});
  CsvSurvey survey = survey_csv(*csv);
  std::vector<CallsPlace> places = place_calls(*csv, survey, scratch);

  std::vector<std::unique_ptr<RowSource>> sources;
  sources.reserve(places.size());
  for (std::size_t index = 0; index < places.size(); ++index) {
    sources.push_back(std::make_unique<CsvSource>(csv, std::move(survey.processes[index].process),
                                                  std::move(places[index]), survey.rounding_ns));
  }
  std::ranges::stable_sort(sources, {}, [](const auto& source) { return source->process().rank; });
  return sources;
}

}  // namespace nccltap::importers
