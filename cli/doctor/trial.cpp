#include "cli/doctor/trial.h"

#include <fmt/core.h>
#include <unistd.h>

#include "inputs/find_files.h"
#include "journal/reader.h"

namespace nccltap::doctor {
namespace {

namespace fs = std::filesystem;

// A busy host can cost a few calls their times.
constexpr double kLeastTimedShare = 0.9;

Words arguments_for(const Plan& plan) {
  const Subject& subject = plan.subject;
  if (subject.kind == Subject::Kind::no_gpu) {
    return {"call-once", subject.library};
  }
  if (subject.kind == Subject::Kind::nccl_in_two_processes) {
    return {"peers", subject.library};
  }
  const std::string second_device = subject.shares_gpu() ? ",0" : ",1";
  Words arguments{subject.kind == Subject::Kind::stand_in ? "stand-in" : "nccl", subject.library,
                  subject.ranks == 1 ? "0" : '0' + second_device};
  arguments.insert(arguments.end(), plan.experiments.begin(), plan.experiments.end());
  return arguments;
}

// The probe's ranks are on this host. They need no network, and must not join the user's job.
EnvironmentChanges private_nccl() {
  return {{"NCCL_SOCKET_IFNAME", "lo"}, {"NCCL_NET", "Socket"},
          {"NCCL_NET_PLUGIN", "none"},  {"NCCL_IB_DISABLE", "1"},
          {"NCCL_RAS_ENABLE", "0"},     {"NCCL_COMM_ID", std::nullopt},
          {"NCCL_COMM_BLOCKING", "1"},  {"NCCL_DEBUG_FILE", std::nullopt}};
}

std::string escape_placeholders(const std::string& folder) {
  std::string setting;
  for (const char letter : folder) {
    setting.append(letter == '%' ? 2 : 1, letter);
  }
  return setting;
}

EnvironmentChanges environment_for(const Plan& plan, const Prober& prober, const fs::path& output) {
  EnvironmentChanges changes = private_nccl();
  // Modes are measured with the default settings, and with launches that return at once.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string text = *entry; text.starts_with("NCCL_TAP_")) {
      changes[text.substr(0, text.find('='))] = std::nullopt;
    }
  }
  changes["CUDA_LAUNCH_BLOCKING"] = std::nullopt;
  changes["CUDA_DISABLE_PTX_JIT"] = std::nullopt;
  changes["CUDA_DEVICE_MAX_CONNECTIONS"] =
      plan.one_queue ? std::optional<std::string>("1") : std::nullopt;
  if (plan.subject.shares_gpu()) {
    // Both would find the same GPU in an NVLink domain twice.
    changes["NCCL_MNNVL_ENABLE"] = "0";
    changes["NCCL_NVLS_ENABLE"] = "0";
  }
  if (plan.subject.kind == Subject::Kind::nccl_in_one_context) {
    changes["NCCL_MULTI_RANK_GPU_ENABLE"] = "1";
  }
  if (plan.devices) {
    changes["CUDA_VISIBLE_DEVICES"] = plan.devices;
  }
  if (plan.mode.empty()) {
    // The user's own LD_PRELOAD may hold the library.
    changes["NCCL_TAP_LEVEL"] = "off";
  } else {
    changes["LD_PRELOAD"] = prober.preload();
    changes["NCCL_TAP_TIMING"] = plan.mode;
    changes["NCCL_TAP_DIR"] = escape_placeholders(output);
    changes["NCCL_TAP_EXPORT"] = "none";
  }
  return changes;
}

void note_reading(const Row& row, Trial& trial) {
  if (row.comm == nullptr || row.comm->rank != 0 || !row.gpu_dur_ns) {
    return;
  }
  for (std::size_t index = 0; index < trial.readings.size(); ++index) {
    if (row.count == probe::count_for_length(index)) {
      trial.readings[index].push_back({*row.gpu_dur_ns, row.uncertainty_ns.value_or(0)});
    }
  }
}

bool expects_gpu_times(const Plan& plan) {
  // NCCL tells its plugin nothing about one rank's collectives.
  return plan.mode == "kernel" ? plan.subject.ranks > 1 : plan.mode != "host";
}

// Throws InputError where the journal is not a true record of the probe's calls.
void read_journal(const fs::path& output, const Plan& plan, std::int64_t calls, Trial& trial) {
  const Paths journals = paths_matching(escape_pattern(output) + "/*/*.tap");
  if (journals.empty()) {
    throw InputError("the library wrote no journal");
  }
  std::int64_t recorded = 0;
  std::int64_t timed = 0;
  for (const fs::path& file : journals) {
    journal::Reader reader(file);
    const std::string_view mode = reader.process().find_fact(fact::kTiming).value_or("none");
    if (mode != plan.mode) {
      throw InputError(fmt::format("the library used the mode {} instead", mode));
    }
    while (const Row* row = reader.next()) {
      if (moves_data(row->kind)) {
        ++recorded;
        timed += row->status == Status::ok && name_of(row->timing) == plan.mode ? 1 : 0;
        note_reading(*row, trial);
      }
    }
  }
  if (recorded != calls) {
    throw InputError(fmt::format("the journal holds {} of {} calls", recorded, calls));
  }
  if (expects_gpu_times(plan) && timed < kLeastTimedShare * calls) {
    throw InputError(fmt::format("only {} of {} calls were timed", timed, calls));
  }
}

std::int64_t calls_of_all_processes(const Answers& answers) {
  std::int64_t calls = 0;
  for (const std::string& text : answers.all("calls")) {
    calls += parse_integer<std::int64_t>(text).value_or(0);
  }
  return calls;
}

// The library's own warning, or the loader's about it.
std::string complaint_in(const Answers& answers) {
  for (const std::string& line : answers.chatter) {
    if (line.find("nccltap") != std::string::npos) {
      return " (" + line + ")";
    }
  }
  return "";
}

}  // namespace

Trial run_trial(Prober& prober, const Plan& plan) {
  const fs::path output = prober.fresh_path();
  const Answers answers = prober.ask(arguments_for(plan), environment_for(plan, prober, output));
  Trial trial{.obstacle = answers.obstacle,
              .caller_ns = answers.number("caller_ns"),
              .finished_ns = answers.number("finished_ns"),
              .both_ns = answers.number("both_ns"),
              .waited_ns = answers.number("waited_ns")};
  if (!trial.obstacle && !plan.mode.empty()) {
    try {
      read_journal(output, plan, calls_of_all_processes(answers), trial);
    } catch (const InputError& error) {
      trial.obstacle = Obstacle{Outcome::fail, error.what() + complaint_in(answers)};
    }
  }
  return trial;
}

}  // namespace nccltap::doctor
