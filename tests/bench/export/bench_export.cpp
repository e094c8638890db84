// Writes a journal like a training job's, and times its reading and export.
// usage: bench_export FOLDER ROWS. Leaves FOLDER/rows.csv, and prints CPU seconds as JSON.
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>

#include "exporters/process_files.h"
#include "journal/block_builder.h"
#include "journal/reader.h"
#include "model/descriptor.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;
using journal::Field;

// The GPU's ends trail the calls.
constexpr Field kInFlight = 16;
constexpr Field kPeriod = 500 * kMicrosecond;

Field jitter(Field id, std::uint64_t salt, std::uint64_t limit) {
  return static_cast<Field>(hash_combine(salt, static_cast<std::uint64_t>(id)) % limit);
}

void write_journal(const fs::path& file, Field rows) {
  std::string bytes = journal::file_header();
  journal::BlockBuilder facts(journal::BlockKind::facts, bytes);
  facts.add(journal::Identity{.start_ns = 1'800'000'000 * kSecond,
                              .pid = 4711,
                              .launcher_world_size = 8,
                              .text = "node-017"});
  facts.add(journal::Comm{.index = 1, .id = 0x1234'5678'9abc'def0, .size = 8, .text = "world"});
  facts.seal();

  journal::BlockBuilder calls(journal::BlockKind::calls, bytes);
  for (Field id = 0; id < rows + kInFlight; ++id) {
    if (id < rows) {
      calls.add(journal::Call{.start = (id * kPeriod) + jitter(id, 1, 50'000),
                              .duration = 8000 + jitter(id, 2, 4000),
                              .count = 1'000'000 + (id % 5 * 1'234'567),
                              .comm = 1,
                              .seq = id,
                              .stream = 0x55d0'1234'5670,
                              .thread = 4720,
                              .dtype = static_cast<Field>(DataType::bfloat16),
                              .id = id,
                              .watch = static_cast<Field>(journal::Watch::timed)});
    }
    if (const Field ended = id - kInFlight; ended >= 0) {
      calls.add(journal::Progress{.start = (ended * kPeriod) + 100'000 + jitter(id, 3, 50'000),
                                  .duration = 200'000 + jitter(id, 4, 100'000),
                                  .uncertainty = 6000,
                                  .id = ended,
                                  .stage = static_cast<Field>(journal::Stage::ended_timed)});
    }
  }
  calls.seal();
  write_fully(open_or_throw(file, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, file);
}

template <typename Action>
double cpu_seconds_of(Action action) {
  const std::clock_t before = std::clock();
  action();
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
}

void run(const fs::path& folder, Field rows) {
  const fs::path journal = folder / "rows.tap";
  write_journal(journal, rows);
  const double read = cpu_seconds_of([&] {
    journal::Reader reader(journal);
    while (reader.next() != nullptr) {
    }
  });
  const double csv = cpu_seconds_of([&] {
    journal::Reader reader(journal);
    write_process_csv(reader, folder / "rows.csv");
  });
  const double chrome = cpu_seconds_of([&] {
    journal::Reader reader(journal);
    write_process_trace(reader, folder / "rows.trace.json");
  });
  std::printf("{\"read\": %g, \"csv\": %g, \"chrome\": %g}\n", read, csv, chrome);
}

}  // namespace
}  // namespace nccltap

int main(int argc, char** argv) {
  const auto rows = argc == 3 ? nccltap::parse_integer<std::int64_t>(argv[2]) : std::nullopt;
  if (!rows || *rows < 1) {
    std::fputs("usage: bench_export FOLDER ROWS\n", stderr);
    return 2;
  }
  nccltap::run(argv[1], *rows);
  return 0;
}
