#include "cli/doctor/health.h"

#include <map>

#include "report/sentences/wording.h"

namespace nccltap::doctor {
namespace {

std::string with_commas(const std::string& words) {
  std::string text;
  for (const char letter : words) {
    text += letter == ' ' ? ", " : std::string(1, letter);
  }
  return text;
}

Check check_sensors(const std::string& name, const Answers& answers, const std::string& if_none) {
  if (answers.obstacle) {
    // The job would not notice, but a sensor that hangs or crashes is a bad sign in itself.
    return {name, answers.obstacle->outcome == Outcome::fail ? Outcome::warn : Outcome::not_checked,
            answers.obstacle->reason};
  }
  const Words names = answers.all("name");
  const Words signs = answers.all("signs");
  const Words amiss = answers.all("amiss");
  if (names.empty()) {
    return {name, Outcome::note, "not read: " + if_none};
  }
  Check check{name, Outcome::pass};
  std::map<std::string, Words> by_signs;
  for (std::size_t index = 0; index < names.size(); ++index) {
    by_signs[signs.at(index)].push_back(names[index]);
    if (!amiss.at(index).empty()) {
      check.outcome = Outcome::warn;
      check.detail += names[index] + " shows " + with_commas(amiss[index]) + " now; ";
    }
  }
  for (const auto& [readable, alike] : by_signs) {
    check.detail += "reads " + with_commas(readable) + " of " + report::list_text(alike) + "; ";
  }
  check.detail.resize(check.detail.size() - 2);
  for (const char* figure : {"state_ns", "counters_ns", "clock_mhz"}) {
    if (const std::int64_t of_first = answers.number(figure); of_first > 0) {
      check.figures.emplace_back(figure, of_first);
    }
  }
  return check;
}

}  // namespace

Check check_gpu_health(Prober& prober) {
  const Answers answers = prober.ask({"nvml"});
  return check_sensors("health.gpus", answers, answers.text("absent"));
}

Check check_port_health(Prober& prober) {
  return check_sensors("health.ports", prober.ask({"ports"}),
                       "/sys/class/infiniband shows no active port that NCCL_IB_HCA allows");
}

}  // namespace nccltap::doctor
