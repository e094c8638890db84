#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "system/words.h"

// The part of CLI11 that subcommands need. Its header takes longer to compile than all of them
// together, so only arguments.cpp includes it.
namespace nccltap::cli {

// A handle to a subcommand that its CommandLine owns.
class Subcommand {
 public:
  // Takes an option's value, or throws UsageError saying what is valid.
  using Take = std::function<void(const std::string& value)>;
  // Does the work, given the words that are not options, and returns the exit status.
  using Action = std::function<int(const Words& operands)>;

  struct State;
  explicit Subcommand(State& state) : state_(state) {}

  void flag(const std::string& names, const std::string& help, bool& is_set) const;
  // May be given several times. With a `value_name` like `FILE...`, it takes several words.
  void option(const std::string& names, const std::string& value_name, const std::string& help,
              Take take) const;
  void operands(const std::string& name, const std::string& help) const;
  // The first operand ends our options: the rest are another program's.
  void operands_are_a_command() const;
  void action(Action action) const;

 private:
  State& state_;
};

class CommandLine {
 public:
  CommandLine(const std::string& description, const std::string& example);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  Subcommand add(const std::string& name, const std::string& description,
                 const std::string& example);

  // Runs the subcommand that the words name, or prints the help or version that they ask for.
  int run(const Words& words);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nccltap::cli
