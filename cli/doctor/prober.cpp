#include "cli/doctor/prober.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "cli/doctor/probe/protocol.h"
#include "model/descriptor.h"

namespace nccltap::doctor {
namespace {

namespace fs = std::filesystem;

// One hung child must leave time for the others.
constexpr int kChildrenPerLimit = 3;

fs::path companion_of(const fs::path& library, const char* name) {
  fs::path file = library.parent_path() / name;
  if (!fs::is_regular_file(file)) {
    throw std::runtime_error(file.string() + " is missing: it belongs beside the library");
  }
  return file;
}

Answers parse(const std::string& output) {
  Answers answers;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(probe::kAnswerPrefix)) {
      line.erase(0, probe::kAnswerPrefix.size());
      const std::string key = line.substr(0, line.find(' '));
      answers.values[key].push_back(line.erase(0, key.size() + 1));
    } else if (!line.empty()) {
      answers.chatter.push_back(line);
    }
  }
  return answers;
}

Obstacle out_of_time() {
  return {Outcome::not_checked, "the doctor ran out of time; --time-limit gives it more"};
}

std::string reason_for(const ToolEnd& end, const Answers& answers) {
  if (std::string error = answers.text("error"); !error.empty()) {
    return error;
  }
  std::string reason = "the child process " + end.failure;
  if (!answers.chatter.empty()) {
    reason += ", after printing: " + answers.chatter.back();
  }
  return end.timed_out ? reason + " (--time-limit gives it longer)" : reason;
}

}  // namespace

Words Answers::all(const std::string& key) const {
  const auto found = values.find(key);
  return found != values.end() ? found->second : Words();
}

std::string Answers::text(const std::string& key) const {
  const Words given = all(key);
  return given.empty() ? "" : given.front();
}

std::int64_t Answers::number(const std::string& key) const {
  return parse_integer<std::int64_t>(text(key)).value_or(0);
}

Prober::Prober(Clock::duration time_limit)
    : library_(find_library()),
      probe_(companion_of(library_, "nccltap-probe")),
      stand_in_(companion_of(library_, "nccltap-stand-in.so")),
      preload_(library_),
      child_limit_(time_limit / kChildrenPerLimit),
      deadline_(Clock::now() + time_limit) {}

Answers Prober::run(const Words& command, const EnvironmentChanges& changes) {
  const Clock::duration limit = std::min(child_limit_, deadline_ - Clock::now());
  if (limit <= Clock::duration::zero()) {
    return {.obstacle = out_of_time()};
  }
  const ToolEnd end = run_tool(command, changes, limit, fresh_path());
  Answers answers = parse(end.output);
  if (end.timed_out && limit < child_limit_) {
    answers.obstacle = out_of_time();
  } else if (!end.failure.empty()) {
    answers.obstacle = Obstacle{Outcome::fail, reason_for(end, answers)};
  }
  return answers;
}

Answers Prober::ask(Words arguments, const EnvironmentChanges& changes) {
  arguments.insert(arguments.begin(), probe_);
  return run(arguments, changes);
}

fs::path Prober::fresh_path() {
  return scratch_.path() / std::to_string(++paths_given_);
}

}  // namespace nccltap::doctor
