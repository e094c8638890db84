#include "report/overview.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <set>

#include "model/numbers.h"
#include "report/sentences/findings.h"
#include "report/sentences/health.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

std::string date_text(std::int64_t unix_ns) {
  const std::time_t seconds = unix_ns / kSecond;
  std::tm date{};
  gmtime_r(&seconds, &date);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T UTC", &date);
  return text.data();
}

std::string ranks_found_text(int found, int expected) {
  return found < expected ? fmt::format("{} of {} ranks", found, expected)
                          : count_text(found, "rank");
}

// Every Python job's program is "python". Its outermost file of its own says more.
std::optional<std::string> script_of(const analysis::Result& result) {
  for (const auto& [stack, frames] : result.stacks.frames) {
    std::vector<Site> sites = python_frames_of(result.stacks, stack);
    std::ranges::reverse(sites);
    if (const std::optional<Site> outermost = own_site_of(sites);
        outermost && outermost->function == "<module>") {
      return std::filesystem::path(outermost->path).filename().string();
    }
  }
  return std::nullopt;
}

std::string calls_text(const analysis::Coverage& coverage) {
  std::string text = grouped_digits(coverage.ops) + " that move data, " +
                     grouped_digits(coverage.timed) + " of them timed";
  const auto add = [&text](std::int64_t count, std::string_view what) {
    if (count > 0) {
      text += fmt::format("; {} {}", grouped_digits(count), what);
    }
  };
  add(coverage.captured, "captured into graphs");
  add(coverage.replayed, "replayed from graphs");
  add(coverage.unfinished, "unfinished");
  add(coverage.errors, "failed");
  add(coverage.setup_calls, "for set-up and teardown");
  return text;
}

std::string steps_text(const analysis::Steps& steps) {
  std::string text =
      fmt::format("{} {}, of {} each: median {}, longest {}", grouped_digits(steps.count),
                  steps.marked ? "marked" : "found from the call pattern",
                  count_text(steps.calls_per_step, "call"), duration_text(steps.p50_ns),
                  duration_text(steps.max_ns));
  if (steps.communicating_share) {
    text += "; " + percent_text(*steps.communicating_share) + " spent communicating";
  }
  return text;
}

std::string cycle_text(const std::vector<int>& cycle) {
  constexpr std::size_t kMostShown = 12;
  std::string text;
  for (std::size_t index = 0; index < std::min(cycle.size(), kMostShown); ++index) {
    text += fmt::format("rank {} → ", cycle[index]);
  }
  if (cycle.size() > kMostShown) {
    text += fmt::format("{} more → ", cycle.size() - kMostShown);
  }
  return fmt::format("{}rank {}, each waiting for the next", text, cycle.front());
}

std::string party_text(const analysis::Party& party) {
  std::string text = party.ranks.empty() ? "" : ranks_text(party.ranks);
  if (const std::string detail = detail_of(party); !detail.empty()) {
    text += (text.empty() ? "" : ": ") + detail;
  }
  return text;
}

std::string sequence_text(const std::vector<std::string>& calls) {
  std::string text;
  for (const std::string& call : calls) {
    text += (text.empty() ? "" : "; ") + call;
  }
  return text;
}

bool repeats_summary(const analysis::Finding& finding, const analysis::Party& party) {
  const auto* const hang = std::get_if<analysis::HangEvidence>(&finding.evidence);
  return hang != nullptr && party.whereabouts.empty() &&
         ((party.role == analysis::Role::waiting && party.ranks == hang->wait.ranks) ||
          (party.role == analysis::Role::at_fault && finding.ranks.size() == 1));
}

// Whole stacks are for the calls in question and the ranks that the finding is about. JSON has all.
void add_places(const analysis::Finding& finding, const analysis::Party& party,
                const Report& report, std::vector<Labelled>& details) {
  using analysis::Moment;
  for (const analysis::Whereabouts& place : party.whereabouts) {
    const int rank = place.ranks.front();
    const Site* const of_call = site_of(finding, rank, Moment::call);
    const bool is_in_call = place.moment == Moment::end && place.range.empty() &&
                            of_call != nullptr && place.site == *of_call;
    const bool is_helper = place.moment == Moment::other_thread && place.site &&
                           authorship_of(place.site->path) == Authorship::framework;
    if (is_in_call || is_helper) {
      continue;
    }
    Labelled& line = details.emplace_back(Labelled{label_of(place), place_text(place)});
    const bool is_aside =
        (place.moment == Moment::end && of_call != nullptr &&
         !std::ranges::binary_search(finding.ranks, rank)) ||
        (place.moment == Moment::last_call && site_of(finding, rank, Moment::end) != nullptr);
    if (place.stack && !is_aside && !follows_from_mismatch(finding)) {
      line.frames = stack_lines(frames_of(*place.stack, report.result.stacks, report.symbols));
    }
  }
}

void add_health(const analysis::Finding& finding, std::vector<Labelled>& details) {
  constexpr std::size_t kMostShown = 8;
  const std::size_t shown = std::min(finding.health.size(), kMostShown);
  for (std::size_t index = telling_evidence_of(finding); index < shown; ++index) {
    details.push_back({"Also seen", sentence_of(finding.health[index], &finding)});
  }
  if (shown > 0 && finding.health.front().culprit == analysis::Culprit::host &&
      !finding.health.front().gpu_uuid.empty()) {
    const analysis::HealthEvidence& first = finding.health.front();
    details.push_back({"GPU", first.gpu_uuid + " at " + first.gpu_bus_id + " on " + first.host});
  }
}

}  // namespace

std::vector<std::string> gpu_models(const analysis::Result& result) {
  std::set<std::string> models;
  for (const analysis::RankSummary& rank : result.ranks) {
    if (!rank.gpu.empty()) {
      models.insert(rank.gpu);
    }
  }
  return {models.begin(), models.end()};
}

std::string title_of(const Report& report) {
  const analysis::Coverage& coverage = report.result.coverage;
  const std::string program = script_of(report.result).value_or(report.run().program);
  std::string title = program.empty() ? "" : program + ": ";
  title += ranks_found_text(coverage.ranks_found, coverage.ranks_expected);
  const auto has_host = [](const analysis::RankSummary& rank) { return !rank.host.empty(); };
  if (std::ranges::any_of(report.result.ranks, has_host)) {
    title += " on " + count_text(coverage.hosts, "host");
  }
  const std::vector<std::string> models = gpu_models(report.result);
  return title + " (" + (models.empty() ? "GPU model unknown" : list_text(models)) + ")";
}

std::vector<Labelled> coverage_of(const Report& report) {
  const analysis::Coverage& coverage = report.result.coverage;
  std::vector<Labelled> lines;
  std::string ranks = fmt::format("{} of {} found", coverage.ranks_found, coverage.ranks_expected);
  if (!coverage.missing_ranks.empty()) {
    ranks += "; missing: " + ranges_text(coverage.missing_ranks);
  }
  lines.push_back({"Ranks", ranks});
  lines.push_back({"Calls", calls_text(coverage)});
  if (coverage.dropped > 0) {
    lines.push_back(
        {"Dropped", fmt::format("{} written + {} dropped = {} issued", grouped_digits(coverage.ops),
                                grouped_digits(coverage.dropped),
                                grouped_digits(coverage.ops + coverage.dropped))});
  }
  if (coverage.start_ns && coverage.duration_ns) {
    lines.push_back(
        {"Time", fmt::format("{} from the first operation, at {}",
                             duration_text(*coverage.duration_ns), date_text(*coverage.start_ns))});
  }
  if (!coverage.timing.empty()) {
    const std::string sampling = fmt::format(", one launch in {}", coverage.sample);
    lines.push_back({"Timing", coverage.timing + (coverage.sample > 1 ? sampling : "")});
  }
  if (coverage.ranks_with_gpu_health > 0 || coverage.hosts_with_port_health > 0) {
    lines.push_back({"Health", "read from the GPUs of " +
                                   count_text(coverage.ranks_with_gpu_health, "rank") +
                                   ", and the ports of " +
                                   count_text(coverage.hosts_with_port_health, "host")});
  }
  if (report.result.steps) {
    lines.push_back({"Steps", steps_text(*report.result.steps)});
  }
  return lines;
}

std::vector<NoteText> analysis_notes_of(const Report& report) {
  std::vector<NoteText> notes;
  notes.reserve(report.result.notes.size() + 1);
  for (const analysis::Note& note : report.result.notes) {
    notes.push_back(text_of(note, report.result));
  }
  if (!report.unnamed_frames.empty()) {
    notes.push_back({"unnamed_frames", report.unnamed_frames});
  }
  return notes;
}

std::vector<std::string> notes_of(const Report& report) {
  constexpr std::size_t kMostFiles = 5;
  std::vector<std::string> notes;
  const std::vector<std::string>& files = report.unusable_files;
  for (std::size_t index = 0; index < std::min(files.size(), kMostFiles); ++index) {
    notes.push_back("Could not be used: " + files[index]);
  }
  if (files.size() > kMostFiles) {
    notes.push_back(
        fmt::format("Nor could {} more: --json lists them.", files.size() - kMostFiles));
  }
  for (const NoteText& note : analysis_notes_of(report)) {
    notes.push_back(note.text);
  }
  return notes;
}

bool blames_its_ranks(const analysis::Finding& finding) {
  if (const auto* const slowdown = std::get_if<analysis::SlowdownEvidence>(&finding.evidence)) {
    return slowdown->into == analysis::SlowdownEvidence::Into::ranks_work;
  }
  return finding.kind != analysis::FindingKind::slow_group;
}

std::string heading_of(const analysis::Finding& finding) {
  std::string heading(analysis::name_of(finding.kind));
  std::ranges::replace(heading, '_', ' ');
  return capitalised(heading);
}

std::vector<Labelled> details_of(const analysis::Finding& finding, const Report& report) {
  const analysis::Result& result = report.result;
  std::vector<Labelled> details;
  for (const analysis::Party& party : finding.parties) {
    if (repeats_summary(finding, party)) {
      continue;
    }
    details.push_back({capitalised(std::string(role_of(party))), party_text(party)});
    if (!party.calls_before.empty()) {
      details.push_back({"Calls before", sequence_text(calls_before(party))});
    }
    add_places(finding, party, report, details);
  }
  if (!finding.cycle.empty()) {
    details.push_back({"Cycle", cycle_text(finding.cycle)});
  }
  if (finding.time_ns && result.coverage.start_ns &&
      *finding.time_ns >= *result.coverage.start_ns) {
    details.push_back(
        {"Began", fmt::format("{} into the run, at {}", time_in_run(result, *finding.time_ns),
                              date_text(*finding.time_ns))});
  }
  add_health(finding, details);
  details.push_back({"Next", advice_of(finding)});
  // A script acts on a failure. Slowness is for people, unless it is a machine's.
  if (is_failure(finding) || !finding.exclude_hosts.empty()) {
    details.push_back({"Action", std::string(name_of(finding.action)) +
                                     (finding.exclude_hosts.empty() ? "" : " ") +
                                     list_text(finding.exclude_hosts)});
  }
  return details;
}

std::string runs_text(std::size_t runs, std::size_t chosen) {
  return fmt::format("The input holds {} runs. This is run {}; --run picks another.", runs,
                     chosen + 1);
}

Table runs_table(std::span<const analysis::Run> runs, std::size_t chosen, std::size_t most_rows) {
  Table table{.id = "runs",
              .title = "Runs",
              .caption = runs_text(runs.size(), chosen),
              .columns = {{"Run"},
                          {"Started", Align::left},
                          {"Length"},
                          {"Ranks"},
                          {"Hosts"},
                          {"Program", Align::left},
                          {"Job", Align::left}}};
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (runs.size() - index > most_rows && index != chosen) {
      ++table.rows_left_out;
      continue;
    }
    const analysis::Run& run = runs[index];
    table.rows.push_back(
        {index_cell(index + 1), text_cell(run.start_ns ? date_text(*run.start_ns) : ""),
         run.start_ns && run.end_ns ? duration_cell(*run.end_ns - *run.start_ns) : Cell{},
         Cell{fmt::format("{} of {}", run.ranks_found, run.ranks_expected), run.ranks_found},
         count_cell(run.hosts), text_cell(run.program), text_cell(run.job)});
  }
  table.drop_empty_columns();
  return table;
}

std::string time_in_run(const analysis::Result& result, std::int64_t time_ns) {
  const std::int64_t since_start = time_ns - result.coverage.start_ns.value_or(time_ns);
  return fmt::format("{:.3f} s", static_cast<double>(since_start) / kSecond);
}

}  // namespace nccltap::report
