#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <list>
#include <utility>

#include "console/errors.h"
#include "model/vocabulary.h"

namespace nccltap::cli {

struct Subcommand::State {
  CLI::App* app = nullptr;
  Words operands;
  Action action;
};

struct CommandLine::State {
  CLI::App app;
  std::list<Subcommand::State> subcommands;
};

namespace {

constexpr std::size_t kHelpColumn = 28;

class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = Formatter::make_usage(app, std::move(name));
    if (app->get_prefix_command()) {
      usage.insert(usage.size() - 1, " -- COMMAND...");
    }
    return usage;
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const bool takes_value = option->nonpositional() && option->get_type_size() != 0;
    return takes_value ? " " + option->get_type_name() : "";
  }
};

// CLI11 rewrites words such as `[a,b]`, so it never sees what follows `--`.
Words operands_of(const Subcommand::State& subcommand, const Words& from_separator) {
  Words operands = subcommand.operands;
  auto rest = from_separator.begin();
  if (subcommand.app->get_prefix_command()) {
    operands = subcommand.app->remaining();
    if (!operands.empty() && operands.front().starts_with('-')) {
      throw UsageError("there is no option " + operands.front());
    }
  }
  const bool separator_is_the_commands = subcommand.app->get_prefix_command() && !operands.empty();
  if (rest != from_separator.end() && !separator_is_the_commands) {
    ++rest;
  }
  operands.insert(operands.end(), rest, from_separator.end());
  return operands;
}

std::string names_of(const std::list<Subcommand::State>& subcommands) {
  std::string names;
  for (const Subcommand::State& subcommand : subcommands) {
    names += (names.empty() ? "" : ", ") + subcommand.app->get_name();
  }
  return names;
}

}  // namespace

void Subcommand::flag(const std::string& names, const std::string& help, bool& is_set) const {
  state_.app->add_flag_callback(
      names, [&is_set] { is_set = true; }, help);
}

void Subcommand::option(const std::string& names, const std::string& value_name,
                        const std::string& help, Take take) const {
  const std::string long_name = names.substr(names.find("--"));
  auto take_all = [long_name, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        take(value);
      } catch (const UsageError& error) {
        throw UsageError(long_name + ": " + error.what());
      }
    }
    return true;
  };
  CLI::Option* option = state_.app->add_option(names, CLI::callback_t(take_all), help);
  option->type_name(value_name)->take_all();
  if (value_name.ends_with("...")) {
    option->allow_extra_args();
  }
}

void Subcommand::operands(const std::string& name, const std::string& help) const {
  state_.app->add_option(name, state_.operands, help);
}

void Subcommand::operands_are_a_command() const {
  state_.app->prefix_command();
}

void Subcommand::action(Action action) const {
  state_.action = std::move(action);
}

CommandLine::CommandLine(const std::string& description, const std::string& example)
    : state_(std::make_unique<State>()) {
  CLI::App& app = state_->app;
  app.name("nccltap");
  app.description(description);
  app.footer("Example:\n" + example);
  app.formatter(std::make_shared<HelpFormatter>());
  app.get_formatter()->column_width(kHelpColumn);
  app.set_version_flag("--version", "nccltap " + std::string(version()), "Print the version");
  app.set_help_flag("-h,--help", "Print this help");
  // At most one, so that a folder may be named like a subcommand.
  app.require_subcommand(0, 1);
}

CommandLine::~CommandLine() = default;

Subcommand CommandLine::add(const std::string& name, const std::string& description,
                            const std::string& example) {
  Subcommand::State& subcommand = state_->subcommands.emplace_back();
  subcommand.app = state_->app.add_subcommand(name, description);
  subcommand.app->footer("Example:\n" + example);
  return Subcommand(subcommand);
}

int CommandLine::run(const Words& words) {
  const auto separator = std::ranges::find(words, "--");
  Words reversed(std::make_reverse_iterator(separator), words.rend());
  try {
    state_->app.parse(reversed);
  } catch (const CLI::Success& request) {
    return state_->app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (!state_->app.get_subcommands().empty()) {
      throw UsageError(error.what());
    }
  }
  for (const Subcommand::State& subcommand : state_->subcommands) {
    if (subcommand.app->parsed()) {
      return subcommand.action(operands_of(subcommand, Words(separator, words.end())));
    }
  }
  const std::string problem = words.empty() ? "name a subcommand" : "no subcommand " + words[0];
  throw UsageError(problem + "; there are " + names_of(state_->subcommands));
}

}  // namespace nccltap::cli
