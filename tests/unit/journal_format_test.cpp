// The promises of journal/README.md: the bytes, and what releases owe each other.
#include <array>
#include <initializer_list>
#include <limits>
#include <sstream>
#include <tuple>

#include "catch_compat.h"
#include "exporters/process_files.h"
#include "journal/reader.h"
#include "journal/record_parser.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"

namespace nccltap::test {
namespace {

using journal::BlockKind;

std::string bytes_of(std::initializer_list<unsigned char> values) {
  return {values.begin(), values.end()};
}

std::string describe_mark(const Mark& mark) {
  constexpr std::array kTypes{"range", "step", "pause", "memory"};
  std::ostringstream text;
  text << (mark.is_open ? "open " : "") << kTypes.at(field(mark.type)) << " at "
       << mark.start_ns - kStartNs << " for " << mark.dur_ns << ": ";
  if (mark.type == Mark::Type::range) {
    text << mark.path << " (" << name_of(mark.category) << ") on " << mark.thread << " ["
         << mark.metadata << ']';
  } else if (mark.type == Mark::Type::step) {
    text << mark.step;
  } else if (mark.type == Mark::Type::memory) {
    const MemoryUse& use = mark.memory;
    text << "GPU " << use.device.value_or(-1) << " used " << use.used.value_or(-1) << " allocated "
         << use.allocated.value_or(-1) << " reserved " << use.reserved.value_or(-1) << " peak "
         << use.peak.value_or(-1);
  }
  return text.str();
}

TEST_CASE("the checksum is CRC-32C") {
  // The header's four bytes and the payload spell the usual check string.
  const journal::BlockHeader digits{
      .marker = '1', .kind = BlockKind{'2'}, .length = '3' + ('4' << 8)};
  CHECK(journal::block_checksum(digits, "56789") == 0xe3069283);
  // RFC 3720, B.4. Long enough for the processor's own instruction.
  CHECK(journal::block_checksum({.marker = 0}, std::string(28, '\0')) == 0x8a9136aa);
}

TEST_CASE("records are coded as the manual's example shows") {
  CHECK(journal::file_header() ==
        bytes_of({0x89, 'N', 'C', 'C', 'L', 'T', 'A', 'P', 2, 0, 0xfd, 0xff}));
  std::string block;
  journal::BlockBuilder builder(BlockKind::calls, block);
  builder.add(journal::Call{.start = 100, .count = 3});
  builder.add(journal::Call{.start = 99, .count = 3, .seq = 1, .id = 1});
  builder.add(journal::Failure{.id = 1, .text = "no"});
  builder.seal();
  CHECK(block.substr(0, 4) == bytes_of({0xb7, 0, 14, 0}));
  CHECK(block.substr(8) == bytes_of({0x13, 4, 0x28, 0xc8, 1, 6, 0x08, 1, 0x0f, 7, 2, 2, 'n', 'o'}));
}

TEST_CASE("any value survives the coding") {
  using Limits = std::numeric_limits<journal::Field>;
  std::vector<journal::Field> values{Limits::min(), Limits::max(), -1, 0, Limits::max()};
  // Steps of every length, both ways.
  for (int bits = 0; bits < 63; ++bits) {
    values.insert(values.end(), {0, Limits::max() >> bits, 0, journal::Field{1} << bits});
  }
  std::string block;
  journal::BlockBuilder builder(BlockKind::pulse, block);
  for (const journal::Field value : values) {
    builder.add(journal::Pulse{.time = value});
  }
  builder.seal();
  std::vector<journal::Field> read;
  journal::RecordParser(std::string_view(block).substr(sizeof(journal::BlockHeader)))
      .visit_all([&](const journal::Pulse& pulse) { read.push_back(pulse.time); });
  CHECK(read == values);
}

TEST_CASE("the types, fields, values and blocks of later releases are passed over") {
  const std::string tally = bytes_of({0x13, 4});
  const std::string later_type = bytes_of({0x1f, 99, 0x80, 1, 5, 3, 'a', 'b', 'c'});
  // Changes fields 2 (count), 14 (watch) and 24, which is not defined.
  const std::string later_field = bytes_of({0xa0, 0x80, 0x88, 0x40, 6, 100, 0xff, 0x7f});
  const std::string later_op = bytes_of({0x40, 0x90, 0x03});
  // It would be an Identity in a block of facts.
  const std::string foreign = bytes_of({0x07, 8, 1, 'x'});

  JournalScript script;
  std::string bytes = script.bytes();
  journal::append_block(bytes, BlockKind{9}, foreign);
  journal::append_block(bytes, BlockKind::calls, tally + later_type + later_field + later_op);
  const Contents contents = read_journal(bytes);
  CHECK(contents.process.damage.empty());
  CHECK(contents.process.host == "node");
  REQUIRE(contents.order == std::vector<std::int64_t>{0, 1});
  CHECK(contents[0].count == 3U);
  CHECK(contents.status(0) == "issued");
  CHECK(contents[1].op_name() == "Other");
}

TEST_CASE("a newer format is refused by name") {
  JournalScript script;
  std::string bytes = script.bytes();
  bytes.replace(8, 4, bytes_of({3, 0, 0xfc, 0xff}));
  CHECK(journal::has_signature(bytes));
  CHECK_THROWS_WITH(read_journal(bytes),
                    ContainsSubstring("journal.tap: this journal has format 3"));
}

TEST_CASE("text is not taken for a journal") {
  CHECK_FALSE(journal::has_signature("#NCCLTAP settings"));
  CHECK_FALSE(journal::has_signature(""));
}

// Never write these journals anew. A later release may add columns and rows to their CSVs.
TEST_CASE("the committed journals still read the same") {
  const std::string name = GENERATE("format1", "format2");
  const std::filesystem::path data = NCCLTAP_UNIT_DATA;
  const TempFolder folder;
  journal::Reader reader(data / (name + ".tap"));
  write_process_csv(reader, folder / "now.csv");
  const std::vector<CsvRow> now = parse_strict_csv(read_file(folder / "now.csv"));
  const std::vector<CsvRow> then = parse_strict_csv(read_file(data / (name + ".csv")));
  REQUIRE(now.size() >= then.size());
  for (std::size_t row = 0; row < then.size(); ++row) {
    for (const auto& cell : then[row]) {
      CAPTURE(row, cell.first);
      CHECK(now[row].at(cell.first) == cell.second);
    }
  }
}

TEST_CASE("the committed marks of format 1 still read the same") {
  journal::Reader reader(std::filesystem::path(NCCLTAP_UNIT_DATA) / "format1.marks.tap");
  CHECK(reader.process().damage.empty());
  CHECK(reader.process().find_fact("marks_dropped") == "5");

  using Origin = std::tuple<std::string, std::optional<std::int64_t>, std::optional<std::int64_t>>;
  std::vector<Origin> origins;
  while (const Row* row = reader.next()) {
    origins.emplace_back(row->range, row->step, row->stack);
  }
  CHECK(origins == std::vector<Origin>{{"forward", 6, 4}, {"forward/sync", 7, 3}});

  std::vector<std::string> marks;
  reader.for_each_mark([&](const Mark& mark) { marks.push_back(describe_mark(mark)); });
  CHECK(marks == std::vector<std::string>{
                     "range at 100 for 200: forward/sync (communication) on 4711 [layer=3]",
                     "step at 50 for 400: 7", "pause at 500 for 600: ",
                     "memory at 1200 for 0: GPU 1 used 4000 allocated 1000 reserved 3000 peak 2000",
                     "open range at 1300 for 1998700: forward (forward) on 4712 []"});
}

}  // namespace
}  // namespace nccltap::test
