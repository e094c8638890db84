#include "cli/doctor/judgement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace nccltap::doctor {
namespace {

// A timed record is reported to take the driver about 2.5 µs, and an untimed one a tenth of that.
// The limits are several times a call's share: they are to find what is broken, not what is slow.
std::int64_t allowed_cost(const std::string& mode) {
  if (mode == "host") {
    return 5 * kMicrosecond;
  }
  if (mode == "kernel") {
    // For a plugin, NCCL also posts work to its proxy thread, and has to wake it.
    return 50 * kMicrosecond;
  }
  return mode == "poll" ? 10 * kMicrosecond : 25 * kMicrosecond;
}

// Events also see the kernel's launch, and NCCL's call the hand-over between GPUs and the transfer.
std::int64_t allowed_error(const Subject& subject, std::int64_t length) {
  const std::int64_t fixed = subject.kind == Subject::Kind::stand_in ? 50 : 150;
  return fixed * kMicrosecond + length / 100;
}

std::string duration_text(std::int64_t nanoseconds) {
  const auto value = static_cast<double>(nanoseconds);
  return std::abs(nanoseconds) < kMillisecond ? fmt::format("{:.1f} µs", value / kMicrosecond)
                                              : fmt::format("{:.1f} ms", value / kMillisecond);
}

std::string signed_text(std::int64_t nanoseconds) {
  return (nanoseconds < 0 ? "" : "+") + duration_text(nanoseconds);
}

struct Deviation {
  std::int64_t error = 0;
  // What the rows do not admit to.
  std::int64_t unadmitted = 0;
};

Deviation deviation_of(const std::vector<Reading>& readings, std::int64_t length, bool is_polled) {
  std::vector<std::int64_t> errors;
  std::vector<std::int64_t> unadmitted;
  for (const Reading& reading : readings) {
    errors.push_back(reading.duration_ns - length);
    // In the other modes the uncertainty is the start's, and excuses no wrong duration.
    unadmitted.push_back(std::abs(errors.back()) - (is_polled ? reading.uncertainty_ns : 0));
  }
  return {.error = probe::median(errors), .unadmitted = probe::median(unadmitted)};
}

}  // namespace

std::string name_of(const Subject& subject) {
  if (subject.shares_gpu()) {
    const bool is_one = subject.kind == Subject::Kind::nccl_in_one_context;
    return fmt::format("2 NCCL ranks on one GPU, in {}", is_one ? "one process" : "two processes");
  }
  if (subject.kind != Subject::Kind::nccl) {
    return "the stand-in";
  }
  return subject.ranks == 1 ? "NCCL on 1 GPU" : fmt::format("NCCL on {} GPUs", subject.ranks);
}

Check judge_cost(const Plan& plan, const Trial& traced, const Trial& untraced) {
  const std::int64_t added = traced.caller_ns - untraced.caller_ns;
  const std::int64_t added_in_all = traced.finished_ns - untraced.finished_ns;
  // Two processes differ this much by their cores and clock rates alone.
  const std::int64_t limit = allowed_cost(plan.mode) + untraced.caller_ns / 2;
  return {.outcome = added <= limit ? Outcome::pass : Outcome::fail,
          .detail = fmt::format(
              "{} a call (limit {}) on {} untraced, with {}; {} with the GPU's time",
              signed_text(added), duration_text(limit), duration_text(untraced.caller_ns),
              name_of(plan.subject), signed_text(added_in_all)),
          .figures = {{"added_ns", added},
                      {"limit_ns", limit},
                      {"untraced_ns", untraced.caller_ns},
                      {"added_until_finished_ns", added_in_all}}};
}

Check judge_error(const Plan& plan, const Trial& traced) {
  const bool is_polled = plan.mode == "poll";
  Check check{.outcome = Outcome::pass};
  for (std::size_t index = 0; index < probe::kLengths.size(); ++index) {
    const std::int64_t length = probe::kLengths[index];
    const std::vector<Reading>& readings = traced.readings[index];
    if (2 * readings.size() < probe::kRepeats) {
      check.detail += fmt::format("{} unresolved, ", duration_text(length));
      check.outcome = is_polled ? check.outcome : Outcome::fail;
      continue;
    }
    const Deviation deviation = deviation_of(readings, length, is_polled);
    const std::int64_t limit = allowed_error(plan.subject, length);
    check.detail += fmt::format("{} on {}", signed_text(deviation.error), duration_text(length));
    if (deviation.unadmitted > limit) {
      check.outcome = Outcome::fail;
      check.detail += fmt::format(" (limit {}{})", duration_text(limit),
                                  is_polled ? " beyond the rows' uncertainty" : "");
    }
    check.detail += ", ";
    check.figures.emplace_back(fmt::format("error_at_{}_us_ns", length / kMicrosecond),
                               deviation.error);
  }
  check.detail += "with " + name_of(plan.subject);
  if (check.outcome == Outcome::fail) {
    check.detail += ". Another job on the GPU would cause this too";
  } else if (check.figures.empty()) {
    check.outcome = Outcome::not_checked;
    check.detail += ": the host is too busy for polling to tell";
  }
  return check;
}

// The GPU's turns add an unknown time, so the duration is only held between two certain bounds.
Check judge_peers(const Plan& plan, const Trial& traced) {
  constexpr std::int64_t kLateness = probe::kLengths[probe::kLateLengthIndex];
  const std::vector<Reading>& readings = traced.readings[probe::kLateLengthIndex];
  const bool is_polled = plan.mode == "poll";
  if (readings.size() < probe::kRepeats) {
    return {.outcome = is_polled ? Outcome::not_checked : Outcome::fail,
            .detail = fmt::format("only {} of {} waits have a duration, with {}", readings.size(),
                                  probe::kRepeats, name_of(plan.subject))};
  }
  const auto median_with = [&](int uncertainties) {
    std::vector<std::int64_t> durations;
    durations.reserve(readings.size());
    for (const Reading& reading : readings) {
      durations.push_back(reading.duration_ns +
                          (is_polled ? uncertainties * reading.uncertainty_ns : 0));
    }
    return probe::median(durations);
  };
  const bool is_within =
      median_with(1) >= kLateness / 2 &&
      median_with(-1) <= traced.waited_ns + allowed_error(plan.subject, traced.waited_ns);
  return {
      .outcome = is_within ? Outcome::pass : Outcome::fail,
      .detail = fmt::format("a wait for a rank {} late reads {}, and took the caller {}, with {}. "
                            "They take turns, so that is no measure of NCCL's speed",
                            duration_text(kLateness), duration_text(median_with(0)),
                            duration_text(traced.waited_ns), name_of(plan.subject)),
      .figures = {{"lateness_ns", kLateness},
                  {"duration_ns", median_with(0)},
                  {"caller_ns", traced.waited_ns}}};
}

bool shows_overlap(const Trial& trial) {
  // Delays on the host can only make overlap look lost.
  return trial.both_ns < probe::kOverlapLength * 3 / 2;
}

Check judge_overlap(const Plan& plan, const Trial& traced, const Trial& untraced) {
  const bool is_kept = shows_overlap(traced);
  return {.outcome = is_kept ? Outcome::pass : Outcome::fail,
          .detail = fmt::format("{}: a call and a kernel of {} each took {} ({} untraced), with {}",
                                is_kept ? "kept" : "lost", duration_text(probe::kOverlapLength),
                                duration_text(traced.both_ns), duration_text(untraced.both_ns),
                                name_of(plan.subject)),
          .figures = {{"each_ns", probe::kOverlapLength},
                      {"both_ns", traced.both_ns},
                      {"untraced_both_ns", untraced.both_ns}}};
}

}  // namespace nccltap::doctor
