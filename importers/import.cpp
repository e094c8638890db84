#include "importers/import.h"

#include <algorithm>
#include <exception>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "importers/csv/import.h"
#include "importers/flight_recorder/import.h"
#include "importers/kineto/import.h"
#include "importers/recognition.h"
#include "system/parallel.h"

namespace nccltap::importers {
namespace {

// All that can be learnt from one file alone.
struct FileContents {
  bool is_recognised = false;
  std::string error;
  std::vector<std::unique_ptr<RowSource>> csv_sources;
  std::vector<KinetoTrace> traces;
  std::optional<FlightDump> dump;
};

FileContents read_file(const std::filesystem::path& file,
                       const std::shared_ptr<ScratchFile>& scratch) {
  FileContents reading{.is_recognised = true};
  try {
    const std::optional<Recognition> recognition = examine(file);
    if (!recognition) {
      reading.is_recognised = false;
    } else if (recognition->format == Format::csv) {
      reading.csv_sources = import_csv(file, recognition->layout, scratch);
    } else if (recognition->format == Format::kineto) {
      reading.traces = read_kineto_traces(file);
    } else {
      reading.dump = read_flight_dump(file);
    }
  } catch (const InputError& error) {
    reading.error = error.what();
  } catch (const std::exception& error) {
    reading.error = file.string() + ": " + error.what();
  }
  return reading;
}

std::vector<FileContents> read_files(std::span<const std::filesystem::path> files,
                                     const ImportOptions& options) {
  std::vector<FileContents> readings(files.size());
  const auto scratch = std::make_shared<ScratchFile>();
  std::mutex reporting;
  for_each_index(files.size(), [&](std::size_t index) {
    readings[index] = read_file(files[index], scratch);
    if (options.file_done) {
      const std::lock_guard lock(reporting);
      options.file_done(files[index]);
    }
  });
  return readings;
}

void sort_like(std::span<const std::filesystem::path> files,
               std::vector<ImportedProcess>& processes) {
  std::map<std::filesystem::path, std::size_t> places;
  for (const std::filesystem::path& file : files) {
    places.emplace(file, places.size());
  }
  std::ranges::stable_sort(processes, {},
                           [&](const ImportedProcess& process) { return places[process.file]; });
}

}  // namespace

std::string_view name_of(Format format) {
  switch (format) {
    case Format::csv:
      return "CSV";
    case Format::kineto:
      return "PyTorch profiler trace";
    case Format::flight_recorder:
      return "Flight Recorder dump";
  }
  return {};
}

Imported import_files(std::span<const std::filesystem::path> files, const ImportOptions& options) {
  std::vector<FileContents> readings = read_files(files, options);
  Imported imported;
  std::vector<KinetoTrace> traces;
  std::vector<FlightDump> dumps;
  for (std::size_t index = 0; index < files.size(); ++index) {
    FileContents& reading = readings[index];
    if (!reading.is_recognised) {
      imported.unrecognised.push_back(files[index]);
    } else if (!reading.error.empty()) {
      imported.errors.push_back(std::move(reading.error));
    } else if (reading.dump) {
      dumps.push_back(std::move(*reading.dump));
    }
    std::ranges::move(reading.traces, std::back_inserter(traces));
    for (std::unique_ptr<RowSource>& source : reading.csv_sources) {
      imported.processes.push_back({files[index], Format::csv, std::move(source)});
    }
  }
  import_traces(std::move(traces), imported);
  std::ranges::move(import_dumps(std::move(dumps)), std::back_inserter(imported.processes));
  sort_like(files, imported.processes);
  return imported;
}

}  // namespace nccltap::importers
