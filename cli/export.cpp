#include "exporters/otlp/export.h"

#include <array>
#include <memory>
#include <set>
#include <string_view>

#include "cli/subcommands.h"
#include "console/errors.h"
#include "console/values.h"
#include "exporters/chakra/export.h"
#include "exporters/merged/csv.h"
#include "exporters/merged/exit_files.h"
#include "exporters/merged/folded.h"
#include "exporters/merged/selection.h"
#include "exporters/merged/trace.h"
#include "exporters/output_file.h"
#include "inputs/input.h"

namespace nccltap::cli {
namespace {

struct Format;

struct ExportOptions {
  const Format* format = nullptr;
  std::string output;
  std::string run;
  Selection selection;
  std::optional<std::size_t> most_calls;
  std::string endpoint;
  std::optional<sending::Protocol> protocol;
};

void refuse_to_replace_input(const Input& input, const std::string& output) {
  for (const Source& source : input.sources().processes) {
    std::error_code no_such_file;
    if (std::filesystem::equivalent(source.file, output, no_such_file)) {
      throw UsageError(output + " is part of the input: choose another name");
    }
  }
}

std::size_t choose_run(const Input& input, const ExportOptions& options) {
  const std::size_t chosen = input.choose_run(options.run);
  input.tell_other_runs(chosen);
  return chosen;
}

// Calls `write(run, file)`.
template <typename Write>
void export_file(const Input& input, const ExportOptions& options, const Write& write) {
  const std::size_t run = choose_run(input, options);
  refuse_to_replace_input(input, options.output);
  OutputFile file(options.output);
  write(run, file);
  file.commit();
}

void export_csv(const Input& input, const ExportOptions& options) {
  export_file(input, options, [&](std::size_t run, OutputFile& file) {
    write_merged_csv(input, run, options.selection, file);
  });
}

void export_chrome(const Input& input, const ExportOptions& options) {
  export_file(input, options, [&](std::size_t run, OutputFile& file) {
    write_merged_trace(input, run, options.selection,
                       options.most_calls.value_or(kDefaultTraceCalls), file);
  });
}

void export_folded(const Input& input, const ExportOptions& options) {
  export_file(input, options, [&](std::size_t run, OutputFile& file) {
    write_folded(input, run, options.selection, file);
  });
}

void export_ranks(const Input& input, const ExportOptions& options) {
  const bool every_run = options.run == "all";
  std::set<const RowSource*> in_run;
  if (!every_run) {
    const std::size_t chosen = choose_run(input, options);
    in_run.insert(input.runs()[chosen].sources.begin(), input.runs()[chosen].sources.end());
  }
  std::vector<const Source*> wanted;
  for (const Source& source : input.sources().processes) {
    const bool has_rank = options.selection.has_a_rank_of(source.rows->process());
    if (has_rank && (every_run || in_run.contains(source.rows.get()))) {
      wanted.push_back(&source);
    }
  }
  if (wanted.empty()) {
    throw InputError("the run has none of those ranks");
  }
  write_exit_files(wanted, options.output);
}

template <chakra::Form (*form)()>
void export_chakra(const Input& input, const ExportOptions& options) {
  const PlacedRows rows(input, choose_run(input, options), options.selection);
  write_chakra_files(rows, options.selection, form(), options.output);
}

void export_otlp(const Input& input, const ExportOptions& options) {
  if (options.output.empty()) {
    const sending::CollectorAddress endpoint =
        sending::endpoint_from(options.endpoint, options.protocol);
    send_otlp(PlacedRows(input, choose_run(input, options), options.selection), endpoint);
    return;
  }
  export_file(input, options, [&](std::size_t run, OutputFile& file) {
    write_otlp(PlacedRows(input, run, options.selection), encoding_of_file(options.output), file);
  });
}

enum class Output : std::uint8_t { file, folder, file_or_endpoint };

struct Format {
  std::string_view name;
  Output output;
  void (*write)(const Input&, const ExportOptions&);
};

constexpr std::array kFormats{
    Format{"csv", Output::file, export_csv},
    Format{"chrome", Output::file, export_chrome},
    Format{"ranks", Output::folder, export_ranks},
    Format{"folded", Output::file, export_folded},
    Format{"chakra", Output::folder, export_chakra<chakra::trace_form>},
    Format{"chakra-csv", Output::folder, export_chakra<chakra::csv_form>},
    Format{"otlp", Output::file_or_endpoint, export_otlp},
};

std::string format_names() {
  std::string names;
  for (const Format& format : kFormats) {
    names.append(names.empty() ? "" : ", ").append(format.name);
  }
  return names;
}

const Format& format_called(const std::string& name) {
  for (const Format& format : kFormats) {
    if (equal_ignoring_case(name, format.name)) {
      return format;
    }
  }
  throw UsageError("expected one of " + format_names() + ", not '" + name + "'");
}

// A script's unset variable must not send the run to the default endpoint.
std::string not_empty(const std::string& value) {
  if (value.empty()) {
    throw UsageError("expected a value, not an empty word");
  }
  return value;
}

void check(const ExportOptions& options) {
  if (options.format == nullptr) {
    throw UsageError("--format is needed: one of " + format_names());
  }
  const std::string name(options.format->name);
  const bool writes_folder = options.format->output == Output::folder;
  const bool can_send = options.format->output == Output::file_or_endpoint;
  const bool asks_to_send = !options.endpoint.empty() || options.protocol;
  if (asks_to_send && !can_send) {
    throw UsageError("--endpoint, --protocol and a URL after -o are only for --format otlp");
  }
  if (asks_to_send && !options.output.empty()) {
    throw UsageError("-o writes a file, whereas --endpoint and --protocol are for sending");
  }
  if (options.output.empty() && !can_send) {
    throw UsageError(writes_folder ? "-o is needed: the folder to write"
                                   : "-o is needed: the file to write, or - for standard output");
  }
  if (writes_folder && options.output == "-") {
    throw UsageError("--format " + name + " writes a folder, not standard output");
  }
  if (options.most_calls && name != "chrome") {
    throw UsageError("--max-calls is only for --format chrome");
  }
  if (name == "ranks" && options.selection.splits_ranks()) {
    throw UsageError("--format ranks writes whole processes: only --rank and --run select");
  }
}

void add_selection_options(const Subcommand& subcommand, Selection& selection) {
  subcommand.option("--rank", "LIST", "Only these global ranks, such as 0-3,7",
                    [&selection](const std::string& text) { selection.ranks.add(text); });
  subcommand.option(
      "--comm", "COMM", "Only this communicator, by its name or the start of its id; repeatable",
      [&selection](const std::string& text) { selection.communicators.push_back(text); });
  subcommand.option("--step", "LIST", "Only these steps, such as 10-12",
                    [&selection](const std::string& text) { selection.steps.add(text); });
  subcommand.option(
      "--from", "SECONDS", "Only from this long after the run's first operation",
      [&selection](const std::string& text) { selection.from_ns = seconds_as_ns(text); });
  subcommand.option(
      "--to", "SECONDS", "Only until this long after it",
      [&selection](const std::string& text) { selection.to_ns = seconds_as_ns(text); });
}

}  // namespace

void add_export(CommandLine& command_line) {
  const Subcommand command = command_line.add(
      "export", "Write a run for other tools, or send it to an OpenTelemetry collector",
      "  nccltap export nccltap-out --format csv -o all.csv\n"
      "  nccltap export nccltap-out --format chrome --rank 0-7 --step 100-102 -o trace.json\n"
      "  nccltap export nccltap-out --format otlp --endpoint http://collector:4318");
  const auto options = std::make_shared<ExportOptions>();
  command.operands("PATH", kPathHelp);
  command.option("--format", "FORMAT", "One of " + format_names(),
                 [options](const std::string& name) { options->format = &format_called(name); });
  command.option(
      "-o,--output", "OUT", "The file, or - for standard output; for ranks and Chakra, a folder",
      [options](const std::string& output) {
        (sending::is_url(output) ? options->endpoint : options->output) = not_empty(output);
      });
  command.option("--endpoint", "URL", "Where otlp is sent, if not to OTEL_EXPORTER_OTLP_ENDPOINT",
                 [options](const std::string& url) { options->endpoint = not_empty(url); });
  command.option(
      "--protocol", "NAME", "How it is sent: grpc, http/protobuf or http/json",
      [options](const std::string& name) { options->protocol = sending::protocol_called(name); });
  command.option("--run", "RUN", kRunHelp,
                 [options](const std::string& run) { options->run = run; });
  add_selection_options(command, options->selection);
  command.option("--max-calls", "N", "The most calls in a Chrome trace (100000), or all",
                 [options](const std::string& text) { options->most_calls = limit_or_all(text); });
  command.action([options](const Words& paths) {
    check(*options);
    const Input input = Input::open(paths);
    input.tell_unusable_files();
    options->format->write(input, *options);
    return kDone;
  });
}

}  // namespace nccltap::cli
