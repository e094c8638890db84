#include "inputs/sources.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <functional>
#include <set>
#include <system_error>
#include <unordered_set>
#include <utility>

#include "console/console.h"
#include "exporters/process_files.h"
#include "importers/import.h"
#include "inputs/duplicates.h"
#include "journal/reader.h"
#include "model/descriptor.h"
#include "system/parallel.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

struct Candidate {
  fs::path file;
  bool named = false;
  bool is_journal = false;
  bool is_link = false;
  std::string true_name;
  // Of a journal.
  fs::path first_segment;
  // Empty while nothing is known against it.
  std::string problem;
};

void look_at(Candidate& candidate) {
  Descriptor file = open_file(candidate.file, O_RDONLY | O_NOFOLLOW);
  candidate.is_link = file.get() < 0 && errno == ELOOP;
  if (candidate.is_link) {
    file = open_file(candidate.file, O_RDONLY);
  }
  std::array<char, 16> head{};
  const ssize_t length = file.get() < 0 ? -1 : ::read(file.get(), head.data(), head.size());
  if (length < 0) {
    candidate.problem = candidate.file.string() + ": " + std::generic_category().message(errno);
    return;
  }
  candidate.is_journal = journal::has_signature({head.data(), static_cast<std::size_t>(length)});
  if (candidate.is_journal) {
    candidate.first_segment = journal::first_segment_of(candidate.file);
  }
}

// If such a file has lost its signature, that is a rank lost, and not an unrelated file.
bool is_named_like_a_journal(const fs::path& file) {
  return file.extension() == ".tap" && file.filename().native().find(".pid") != std::string::npos;
}

std::string why_unrecognised(const fs::path& file) {
  if (fs::is_empty(file)) {
    return file.string() + ": the file is empty";
  }
  if (file.native().ends_with(kTraceSuffix) && !file.native().ends_with(".pt.trace.json")) {
    return file.string() +
           ": nccltap's Chrome traces are for Perfetto. Name the .tap or .csv file, or its folder";
  }
  return file.string() +
         ": not a journal, an nccltap CSV, a PyTorch profiler trace or a Flight Recorder dump";
}

std::string without_extension(const fs::path& file) {
  return file.native().substr(0, file.native().size() - file.extension().native().size());
}

// Neighbours mostly share a folder, and what is learnt of it.
void for_each_batch(std::size_t count,
                    const std::function<void(std::size_t first, std::size_t end)>& work) {
  constexpr std::size_t kInBatch = 64;
  for_each_index((count + kInBatch - 1) / kInBatch, [&](std::size_t batch) {
    work(batch * kInBatch, std::min((batch + 1) * kInBatch, count));
  });
}

// Before any is read, so that a running job's ranks are measured at nearly the same time.
std::vector<std::vector<journal::Segment>> find_segments_of(
    const std::vector<Candidate*>& journals) {
  std::vector<std::vector<journal::Segment>> segments(journals.size());
  for_each_batch(journals.size(), [&](std::size_t first, std::size_t end) {
    Paths files;
    for (std::size_t index = first; index < end; ++index) {
      files.push_back(journals[index]->file);
    }
    std::ranges::move(journal::find_segments_of_each(files), &segments[first]);
  });
  return segments;
}

// Gives one name to a file that is reached in several ways. Most share their folder with the last.
class TrueNames {
 public:
  std::string of(const Candidate& candidate) {
    const fs::path& file = candidate.file;
    std::error_code vanished;
    if (candidate.is_link) {
      return fs::canonical(file, vanished).native();
    }
    const std::string_view path = file.native();
    const std::size_t name_at = path.rfind('/') + 1;
    if (true_folder_.empty() || path.substr(0, name_at) != folder_) {
      folder_ = path.substr(0, name_at);
      true_folder_ = (fs::canonical(folder_ + '.', vanished) / "").native();
    }
    return true_folder_.empty() ? file.native() : true_folder_ + std::string(path.substr(name_at));
  }

 private:
  std::string folder_;
  std::string true_folder_;
};

class Opener {
 public:
  Opener(const Paths& named, const Paths& found);

  Sources open() &&;

 private:
  void open_journals();
  void note_complete_journals();
  void import_the_rest();
  [[nodiscard]] bool is_covered_by_journal(const Candidate& candidate) const;
  void reject(const Candidate& candidate, const std::string& problem);
  void count_file_done();

  std::vector<Candidate> candidates_;
  // FOLDER/STEM of each journal that lacks nothing.
  std::unordered_set<std::string> complete_journals_;
  Sources sources_;
  ProgressBar progress_{"Opening"};
  std::atomic<std::size_t> files_done_ = 0;
};

Opener::Opener(const Paths& named, const Paths& found) : candidates_(named.size() + found.size()) {
  for_each_batch(candidates_.size(), [&](std::size_t first, std::size_t end) {
    TrueNames names;
    for (std::size_t index = first; index < end; ++index) {
      Candidate& candidate = candidates_[index];
      candidate.named = index < named.size();
      const fs::path& file = candidate.named ? named[index] : found[index - named.size()];
      candidate.file = file.lexically_normal();
      look_at(candidate);
      candidate.true_name = names.of(candidate);
    }
  });
  std::unordered_set<std::string> seen(candidates_.size());
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return !seen.insert(candidate.true_name).second;
  });
}

Sources Opener::open() && {
  open_journals();
  if (!std::ranges::all_of(candidates_, &Candidate::is_journal)) {
    note_complete_journals();
  }
  import_the_rest();
  drop_duplicates(sources_.processes);
  return std::move(sources_);
}

void Opener::open_journals() {
  std::vector<Candidate*> journals;
  std::unordered_set<std::string_view> seen(candidates_.size());
  for (Candidate& candidate : candidates_) {
    if (candidate.is_journal && seen.insert(candidate.first_segment.native()).second) {
      journals.push_back(&candidate);
    }
  }
  std::vector<std::vector<journal::Segment>> segments = find_segments_of(journals);
  std::vector<std::unique_ptr<RowSource>> readers(journals.size());
  for_each_index(journals.size(), [&](std::size_t index) {
    try {
      readers[index] =
          std::make_unique<journal::Reader>(journals[index]->file, std::move(segments[index]));
    } catch (const InputError& error) {
      journals[index]->problem = error.what();
    }
    count_file_done();
  });
  sources_.processes.reserve(journals.size());
  for (std::size_t index = 0; index < journals.size(); ++index) {
    if (readers[index]) {
      sources_.processes.push_back(
          {std::move(journals[index]->first_segment), true, std::move(readers[index])});
    }
  }
}

void Opener::note_complete_journals() {
  for (const Source& source : sources_.processes) {
    const Process& process = source.rows->process();
    if (process.damage.empty() && process.dropped == 0) {
      complete_journals_.insert(without_extension(source.file));
    }
  }
}

// Saves reading each process twice.
bool Opener::is_covered_by_journal(const Candidate& candidate) const {
  std::string_view name = candidate.file.native();
  for (const std::string_view suffix : {kCsvSuffix, kTraceSuffix, kTailInfix}) {
    name.remove_suffix(name.ends_with(suffix) ? suffix.size() : 0);
  }
  return !candidate.named && complete_journals_.contains(std::string(name));
}

void Opener::import_the_rest() {
  Paths files;
  for (const Candidate& candidate : candidates_) {
    if (!candidate.problem.empty()) {
      reject(candidate, candidate.problem);
    } else if (is_covered_by_journal(candidate)) {
      count_file_done();
    } else if (!candidate.is_journal) {
      files.push_back(candidate.file);
    }
  }
  importers::Imported imported =
      importers::import_files(files, {.file_done = [this](const fs::path&) { count_file_done(); }});

  for (const std::string& error : imported.errors) {
    const auto is_its_subject = [&error](const Candidate& candidate) {
      return candidate.named && error.starts_with(candidate.file.native() + ':');
    };
    if (std::ranges::any_of(candidates_, is_its_subject)) {
      throw InputError(error);
    }
    sources_.unusable.push_back(error);
  }
  const std::set<fs::path> unrecognised(imported.unrecognised.begin(), imported.unrecognised.end());
  for (const Candidate& candidate : candidates_) {
    const bool was_meant = candidate.named || is_named_like_a_journal(candidate.file);
    if (was_meant && unrecognised.contains(candidate.file)) {
      reject(candidate, why_unrecognised(candidate.file));
    }
  }
  for (importers::ImportedProcess& process : imported.processes) {
    sources_.processes.push_back({process.file, false, std::move(process.source)});
  }
}

void Opener::reject(const Candidate& candidate, const std::string& problem) {
  if (candidate.named) {
    throw InputError(problem);
  }
  sources_.unusable.push_back(problem);
}

void Opener::count_file_done() {
  progress_.show(static_cast<double>(++files_done_) / static_cast<double>(candidates_.size()));
}

}  // namespace

std::string Source::stem() const {
  return is_journal ? file.stem().string() : stem_of(rows->process());
}

Sources open_sources(const Paths& named, const Paths& found) {
  return Opener(named, found).open();
}

}  // namespace nccltap
