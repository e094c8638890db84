#include "exporters/csv.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>

#include "catch_compat.h"
#include "importers/csv/numbers.h"
#include "importers/csv/regroup.h"
#include "tests/importers/support.h"

namespace nccltap::importers::test {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr std::int64_t kCalls = 6;

Process make_process(int rank) {
  return {.host = "node-" + std::to_string(rank / 2),
          .pid = 4000 + rank,
          .start_ns = kEpochNs + 17,
          .rank = rank,
          .world_size = 4,
          .heartbeat_ns = kEpochNs + 987'654'321,
          .timer_heartbeat_ns = kEpochNs + 887'654'321,
          .exited = rank != 1,
          .dropped = rank,
          .facts = {{"NCCL_ALGO", "Ring"}, {"gpu", "H100", rank % 2}},
          .communicators = {{0x1234e56789, "world", rank, 4, rank % 2, rank},
                            {0xfedcba9876543210, "", rank % 2, 2, rank % 2, rank}}};
}

Row make_row(const Process& process, std::int64_t id) {
  const std::int64_t start_ns = kEpochNs + (id * 1'234'567) + 1;
  Row row{.id = id,
          .comm = &process.communicators[static_cast<std::size_t>(id % 2)],
          .op = Op::all_reduce,
          .timing = Timing::events,
          .flags = id < 2 ? flag::kFirstUse : Flags{0},
          .redop = RedOp::sum,
          .dtype = DataType::bfloat16,
          .launch_ops = 1,
          .seq = id / 2,
          .count = 3000,
          .bytes = 6000,
          .stream = 0xffff'0000'0000'1e10,
          .thread = 77,
          .launch = id,
          .host_start_ns = start_ns,
          .host_dur_ns = 4321,
          .launch_return_ns = start_ns + 4321,
          .gpu_start_ns = start_ns + 5003,
          .gpu_dur_ns = 1'234'501,
          .gpu_share_ns = 1'234'501,
          .uncertainty_ns = 1000,
          .algbw_gbs = 0.25,
          .busbw_gbs = 12.5,
          .step = id / 3,
          .range = "step/backward"};
  return row;
}

std::string written(const std::function<void(CsvWriter&)>& write,
                    CsvWriter::Columns layout = CsvWriter::Columns::one_process) {
  const Folder folder;
  OutputFile file(folder.path() / "out.csv");
  CsvWriter writer(file, layout);
  write(writer);
  file.commit();
  std::ostringstream text;
  text << std::ifstream(folder.path() / "out.csv", std::ios::binary).rdbuf();
  return text.str();
}

std::string csv_of(const std::vector<Process>& processes, std::int64_t calls = kCalls) {
  return written([&](CsvWriter& writer) {
    for (const Process& process : processes) {
      for (std::int64_t id = 0; id < calls; ++id) {
        writer.write_row(process, make_row(process, id));
      }
      writer.write_meta_rows(process, calls);
    }
  });
}

// What the importer makes of it, written out again: equal text means equal rows and processes.
std::string rewritten(std::string_view content) {
  Folder folder;
  folder.write("run.csv", content);
  const Imported imported = folder.import();
  INFO(joined(imported.errors, "\n"));
  REQUIRE(imported.errors.empty());
  return written([&](CsvWriter& writer) {
    for (const ImportedProcess& one : imported.processes) {
      std::int64_t next_id = 0;
      while (const Row* row = one.source->next()) {
        writer.write_row(one.source->process(), *row);
        next_id = row->id + 1;
      }
      writer.write_meta_rows(one.source->process(), next_id);
    }
  });
}

// For text without quotes.
Table table_of(const std::string& csv) {
  Table table;
  std::istringstream lines(replaced(csv, "\r\n", ",\n"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream cells(line);
    table.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) {
      table.back().push_back(cell);
    }
  }
  return table;
}

std::string text_of(const Table& table, std::string_view separator = ",") {
  std::string text;
  for (const std::vector<std::string>& row : table) {
    text += joined(row, separator) + "\n";
  }
  return text;
}

std::size_t column_of(const Table& table, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(table.front(), name) - table.front().begin());
}

Table edited(Table table, const std::vector<std::string>& columns,
             const std::function<std::string(const std::string&)>& edit) {
  for (const std::string& name : columns) {
    const std::size_t column = column_of(table, name);
    for (std::size_t row = 1; row < table.size(); ++row) {
      std::string& cell = table[row].at(column);
      cell = cell.empty() ? cell : edit(cell);
    }
  }
  return table;
}

std::string with_cell(const std::string& csv, std::size_t row, std::string_view column,
                      const std::string& value) {
  Table table = table_of(csv);
  table[row].at(column_of(table, column)) = value;
  return text_of(table);
}

std::string with_timestamps(const std::string& csv, const char* format) {
  return text_of(edited(table_of(csv), {"host_start_ns", "launch_return_ns", "gpu_start_ns"},
                        [&](const std::string& cell) {
                          std::array<char, 40> spelling{};
                          std::snprintf(spelling.data(), spelling.size(), format, std::stod(cell));
                          return std::string(spelling.data());
                        }));
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string text = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : ascii) {
    text += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  }
  return text;
}

std::map<std::string, std::string> resaved_versions_of(const std::string& csv) {
  const Table table = table_of(csv);
  const auto each_row = [&](const std::function<void(std::vector<std::string>&)>& edit) {
    Table copy = table;
    std::ranges::for_each(copy, edit);
    return text_of(copy);
  };
  const auto each_cell = [&](const std::function<std::string(const std::string&)>& edit) {
    return each_row([&](auto& row) { std::ranges::transform(row, row.begin(), edit); });
  };
  const auto with_point_zero = [](const std::string& cell) { return cell + ".0"; };
  const Table floats =
      edited(table, {"seq", "count", "comm_rank", "device", "gpu_start_ns", "gpu_dur_ns", "step"},
             with_point_zero);
  Table reversed = table;
  std::reverse(reversed.begin() + 1, reversed.end());
  Table by_id = table;
  std::stable_sort(by_id.begin() + 1, by_id.end(), [](const auto& one, const auto& other) {
    return std::stoi(one[0]) < std::stoi(other[0]);
  });
  const std::string header = csv.substr(0, csv.find('\n') + 1);
  return {
      {"as written", csv},
      {"tabs", text_of(table, "\t")},
      {"semicolons and decimal commas", replaced(text_of(floats, ";"), ".", ",")},
      {"3.0 for 3", text_of(floats)},
      {"thousands", replaced(replaced(csv, ",1234501", ",\"1,234,501\""), ",3000", ",\"3,000\"")},
      {"byte-order mark", "\xef\xbb\xbf" + csv},
      {"UTF-16", as_utf16(text_of(table, "\t"), false)},
      {"UTF-16, big-endian", as_utf16(csv, true)},
      {"gzip", gzipped(csv)},
      {"zstd", zstd_packed(csv)},
      {"zstd in frames, as pzstd writes it", std::string("P*M\x18\x01\0\0\0x", 9) +
                                                 zstd_packed(csv.substr(0, 999)) +
                                                 zstd_packed(csv.substr(999))},
      {"gzip in two members", gzipped(csv.substr(0, 999)) + gzipped(csv.substr(999))},
      {"carriage returns", replaced(csv, "\r\n", "\r")},
      {"no last line ending", csv.substr(0, csv.size() - 2)},
      {"blank rows", replaced(csv, "\r\n", "\r\n\r\n,,,,\r\n")},
      {"title and total", "sep=,\nMy run\n\n" + csv + "Total,,,\n"},
      {"letter case",
       replaced(replaced(replaced(csv, "gpu_dur_ns", "GPU Dur NS"), "AllReduce", "ALLREDUCE"),
                ",ok,", ",Ok,")},
      {"columns reversed", each_row([](auto& row) { std::ranges::reverse(row); })},
      {"index and new columns", each_row([](auto& row) {
         row.insert(row.begin(), {"", "extra"});
       })},
      {"all quoted", each_cell([](const std::string& cell) { return '"' + cell + '"'; })},
      {"padded", each_cell([](const std::string& cell) { return " " + cell + " "; })},
      {"NA for empty",
       each_cell([](const std::string& cell) { return cell.empty() ? "NA" : cell; })},
      {"rows reversed", text_of(reversed)},
      {"processes alternating", text_of(by_id)},
      {"header repeated", replaced(csv, "\n3,", "\n" + header + "3,")},
      {"a row twice", csv + joined(table[2], ",") + "\n"},
  };
}

TEST_CASE("A CSV gives back its process and its rows") {
  Folder folder;
  folder.write("rank1.csv", csv_of({make_process(1)}));
  const Imported imported = folder.import();
  REQUIRE(imported.processes.size() == 1);

  const Process& process = imported.processes[0].source->process();
  CHECK(process.host == "node-0");
  CHECK(process.rank == 1);
  CHECK(process.heartbeat_ns == kEpochNs + 987'654'321);
  CHECK_FALSE(process.exited);
  CHECK(process.dropped == 1);
  CHECK(process.damage.empty());
  CHECK(process.facts.size() == 2);
  CHECK(process.find_fact("NCCL_ALGO") == "Ring");

  const std::vector<Row> rows = rows_of(imported.processes[0]);
  REQUIRE(rows.size() == kCalls);
  CHECK(rows[3].comm == &process.communicators.at(1));
  CHECK(rows[3].comm->size == 2);
  CHECK(rows[3].stream == 0xffff'0000'0000'1e10);
  CHECK(rows[3].gpu_start_ns == kEpochNs + 3'708'705);
  CHECK(rows_of(imported.processes[0]).size() == kCalls);
}

TEST_CASE("A CSV reads the same however it was saved again") {
  const int processes = GENERATE(1, 3);
  std::vector<Process> job{make_process(0), make_process(1), make_process(2)};
  job.resize(static_cast<std::size_t>(processes));
  const std::string csv = csv_of(job);
  for (const auto& [name, content] : resaved_versions_of(csv)) {
    INFO(name << ", " << processes << " processes");
    CHECK(rewritten(content) == csv);
  }
}

TEST_CASE("Texts from the job survive the CSV") {
  const std::string text =
      GENERATE("=SUM(A1)", "'=already", "''-1", "'plain", "\tx", "a,\"b\"\r\nc", " größe ");
  Process process = make_process(0);
  process.communicators[0].name = text;
  process.facts = {{"NCCL_ALGO", text}};
  Row row = make_row(process, 0);
  row.range = text;
  Folder folder;
  folder.write("run.csv", written([&](CsvWriter& writer) {
                 writer.write_row(process, row);
                 writer.write_meta_rows(process, 1);
               }));
  const Imported imported = folder.import();
  RowSource& source = *imported.processes.at(0).source;
  CHECK(source.process().communicators.at(0).name == text);
  CHECK(source.process().find_fact("NCCL_ALGO") == text);
  CHECK(source.next()->range == text);
}

TEST_CASE("A file in Windows-1252 keeps its numbers, and its names get replacement characters") {
  const std::string csv = csv_of({make_process(0)});
  CHECK(rewritten(replaced(csv, "backward", "r\374ck")) == replaced(csv, "backward", "r\uFFFDck"));
  const std::string ends_like_a_space = replaced(csv, "backward", "voil\u00E0");
  CHECK(rewritten(ends_like_a_space) == ends_like_a_space);
  const std::string plain = rewritten(with_cell(csv, 1, "count", "1234567"));
  REQUIRE(plain.find(",1234567,") != std::string::npos);
  for (const char* grouped : {"1\240234\240567", "1\222234\222567", "\2401234567\240\240"}) {
    CHECK(rewritten(with_cell(csv, 1, "count", grouped)) == plain);
  }
}

TEST_CASE("Words of a later version are tolerated, and never read as a hang") {
  std::string csv = csv_of({make_process(0)});
  for (const char* column : {"op", "status", "dtype", "redop", "timing", "flags"}) {
    csv = with_cell(csv, 1, column, "Novel");
  }
  Folder folder;
  folder.write("run.csv", csv);
  const Imported imported = folder.import();
  const Row& row = *imported.processes.at(0).source->next();
  CHECK(row.op_name() == "Novel");
  CHECK(row.kind == Kind::coll);
  CHECK(row.status == Status::ok);
  CHECK_FALSE(row.dtype);
  CHECK_THAT(imported.processes[0].source->process().damage.at(0), ContainsSubstring("\"Novel\""));
}

TEST_CASE("Processes are told apart by host and pid, or by rank where containers repeat those") {
  Process first = make_process(0);
  Process second = make_process(1);
  second.pid = first.pid;
  const std::string twins = csv_of({first, second});
  CHECK(rewritten(twins) == twins);

  first.communicators[1] = second.communicators[0];
  Folder folder;
  folder.write("two-gpus.csv", csv_of({first}));
  const Imported imported = folder.import();
  REQUIRE(imported.processes.size() == 1);
  CHECK(rows_of(imported.processes[0]).at(1).comm->global_rank == 1);
}

TEST_CASE("Rounded timestamps widen the uncertainty, or are refused") {
  const std::string csv = csv_of({make_process(0)});
  const auto first_row = [](const std::string& content) {
    Folder folder;
    folder.write("run.csv", content);
    return rows_of(folder.import().processes.at(0)).at(0);
  };
  const Row after_pandas = first_row(with_timestamps(csv, "%.16e"));
  CHECK(after_pandas.uncertainty_ns == 1256);
  CHECK(std::abs(*after_pandas.gpu_start_ns - (kEpochNs + 5004)) <= 256);
  CHECK(first_row(with_timestamps(csv, "%.14E")).uncertainty_ns == 11'000);
  const auto to_microseconds = [](const std::string& cell) {
    return cell.substr(0, cell.size() - 3) + "000";
  };
  const Table coarse =
      edited(table_of(csv), {"host_start_ns", "launch_return_ns", "gpu_start_ns", "gpu_dur_ns"},
             to_microseconds);
  CHECK(
      first_row(with_timestamps(replaced(text_of(coarse), "\n", "\r\n"), "%.15e")).uncertainty_ns ==
      1256);
  const auto keep_15_digits = [](const std::string& cell) { return cell.substr(0, 15) + "0000"; };
  CHECK(
      first_row(text_of(edited(table_of(csv), {"gpu_start_ns"}, keep_15_digits))).uncertainty_ns ==
      11'000);

  CHECK_THAT(refusal_of("run.csv", with_timestamps(csv, "%.1E")),
             ContainsSubstring("run.csv:2: timestamps were rounded, as in \"1.8E+18\""));
  CHECK_THAT(
      refusal_of("run.csv", replaced(csv, std::to_string(kEpochNs + 987'654'321), "1.75858E+18")),
      ContainsSubstring("timestamps were rounded"));
}

TEST_CASE("A bad CSV is refused with its line and the cause") {
  const std::string csv = csv_of({make_process(0)});
  const auto refusal = [](const std::string& content) { return refusal_of("run.csv", content); };
  CHECK(refusal(with_cell(csv, 3, "seq", "soon")) == "run.csv:4: seq \"soon\" is not a number");
  CHECK(refusal(with_cell(csv, 3, "count", "2.5")) ==
        "run.csv:4: count \"2.5\" is not a whole number");
  CHECK(refusal(with_cell(csv, 1, "gpu_dur_ns", "-4")) ==
        "run.csv:2: gpu_dur_ns \"-4\" is out of range");
  CHECK(refusal(with_cell(csv, 1, "status", "")) == "run.csv:2: status is empty");
  CHECK_THAT(refusal(with_cell(csv, 1, "comm", "17")), ContainsSubstring(":2: comm \"17\" is not"));
  CHECK_THAT(refusal(with_cell(csv, 2, "busbw_gbs", "12,5")),
             ContainsSubstring(":3: the row has 54 cells"));
  const std::string without_ranges = replaced(csv, "step/backward", "");
  CHECK_THAT(refusal(with_cell(without_ranges, 2, "busbw_gbs", "12,5")),
             ContainsSubstring(":3: the row has 54 cells"));
  CHECK_THAT(refusal(with_cell(csv, 2, "info", "\"open")),
             ContainsSubstring(":3: a quote is never closed"));
  CHECK_THAT(refusal(with_cell(with_cell(csv, 2, "rank", ""), 2, "pid", "")),
             ContainsSubstring(":3: rank tells no process"));
  CHECK_THAT(refusal(with_cell(csv, 2, "id", "0")), ContainsSubstring("two different calls"));
  CHECK_THAT(refusal(with_cell(csv, 0, "seq", "n")),
             ContainsSubstring(":1: the header lacks seq,"));
  CHECK_THAT(refusal(with_cell(csv, 0, "step", "seq")), ContainsSubstring("seq twice"));
  CHECK_THAT(refusal(csv.substr(0, csv.find('\n') + 1)), ContainsSubstring("no rows"));
  CHECK_THAT(refusal(gzipped(csv).substr(0, 400)), ContainsSubstring("cut short"));
  CHECK_THAT(refusal(zstd_packed(csv).substr(0, 400)), ContainsSubstring("cut short"));
  CHECK_THAT(refusal(zstd_packed(csv) + "no frame"), ContainsSubstring("data is damaged"));
  CHECK_THAT(refusal(with_cell(csv, 2, "info", std::string(2 << 20, 'x'))),
             ContainsSubstring(":3: the row is longer than 1 MiB"));
  CHECK_THAT(refusal(csv + std::string(5000, ',')), ContainsSubstring("more than 1024 cells"));
}

TEST_CASE("A CSV that was cut short gives its whole rows, and says so") {
  const std::string csv = csv_of({make_process(0)});
  Folder folder;
  folder.write("run.csv", csv.substr(0, csv.find("\n4,") + 80));
  const Imported imported = folder.import();
  CHECK(rows_of(imported.processes.at(0)).size() == 4);
  CHECK_THAT(joined(imported.processes[0].source->process().damage, " "),
             ContainsSubstring("no meta rows") && ContainsSubstring("middle of line 6"));
}

TEST_CASE("Numbers are read in any locale, unless they are ambiguous") {
  const auto value = [](std::string_view text, std::optional<char> mark = std::nullopt) {
    const SpelledInteger number = parse_spelled_integer(text, mark);
    return number.problem == SpelledInteger::Problem::none
               ? static_cast<std::int64_t>(number.magnitude)
               : -1;
  };
  CHECK(value("1.234.567") == 1'234'567);
  CHECK(value("1\u202f234,00") == 1234);
  CHECK(value("1.234") == 1234);
  CHECK(value("1,5E+3") == 1500);
  CHECK(value("=\"12\"") == 12);
  CHECK(value("3.000", '.') == 3);
  CHECK(value("3.000", ',') == 3000);
  CHECK(value("3.000") == -1);
  CHECK(value("1,23,4") == -1);
  CHECK(value("1e30") == -1);
  CHECK(parse_spelled_real("1.234,5") == 1234.5);
}

TEST_CASE("Rows are sorted in batches far smaller than the file") {
  Table table = table_of(csv_of({make_process(0), make_process(1)}, 200));
  std::reverse(table.begin() + 1, table.end());
  Folder folder;
  const std::string csv = text_of(table);
  const CsvFile file{folder.write("run.csv", csv), *find_csv_layout(csv)};
  CsvSurvey survey = survey_csv(file);
  ScratchFile scratch;
  const auto places = regroup_csv(file, survey, scratch, 3000);
  REQUIRE(places.size() == 2);
  const Table sorted =
      table_of(replaced(read_up_to(*scratch.read(places[1]), csv.size()), "\n", "\r\n"));
  REQUIRE(sorted.size() == 200);
  for (std::size_t id = 0; id < sorted.size(); ++id) {
    REQUIRE(sorted[id][0] + "," + sorted[id][1] == std::to_string(id) + ",0");
  }
}

TEST_CASE("More sources than open files are read side by side") {
  constexpr std::int64_t kRows = 300;
  const std::string csv = csv_of({make_process(0)}, kRows);
  const std::string packed = gzipped(csv);
  Folder folder;
  for (int index = 0; index < 150; ++index) {
    folder.write(std::to_string(index) + ".csv", index % 2 == 0 ? csv : packed);
  }
  const Imported imported = folder.import();
  REQUIRE(imported.processes.size() == 150);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit tight{32, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &tight) == 0);
  std::int64_t in_order = 0;
  for (std::int64_t id = 0; id < kRows; ++id) {
    for (const ImportedProcess& one : imported.processes) {
      in_order += one.source->next()->id == id ? 1 : 0;
    }
  }
  setrlimit(RLIMIT_NOFILE, &usual);
  CHECK(in_order == 150 * kRows);
}

TEST_CASE("One bad file costs only itself, and unrelated files are passed over") {
  const std::string csv = csv_of({make_process(0)});
  Folder folder;
  folder.write("bad.csv", with_cell(csv, 1, "seq", "x"));
  const auto good = folder.write("no-suffix", csv);
  folder.write("other.csv", "id,rank,host,pid,device,status,count\n1,2,a,3,0,ok,1\n");
  folder.write("ours.trace.json", R"({"displayTimeUnit":"ns","traceEvents":[{"args":{"seq":1}}]})");
  folder.write("empty", "");
  folder.write("model.pkl", "\x80\x02}q\x01.");
  const Imported imported = folder.import();
  CHECK(imported.errors.size() == 1);
  CHECK(imported.unrecognised.size() == 4);
  REQUIRE(imported.processes.size() == 1);
  CHECK(imported.processes[0].file == good);
  CHECK(recognise(good) == Format::csv);
  CHECK_THROWS_AS(recognise(folder.path() / "absent"), InputError);
}

}  // namespace
}  // namespace nccltap::importers::test
