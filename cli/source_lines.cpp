#include "cli/source_lines.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <sstream>
#include <string>

#include "cli/elf_symbols.h"
#include "model/descriptor.h"
#include "model/numbers.h"

namespace nccltap::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostOutput = 16 << 20;

std::optional<pid_t> spawn(std::vector<std::string> command, const Descriptor& output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? std::optional(child) : std::nullopt;
}

// Nothing unless it ends in time.
std::optional<std::string> read_all(const Descriptor& input, Clock::time_point deadline) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (text.size() < kMostOutput) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd wanted{.fd = input.get(), .events = POLLIN};
    if (left.count() <= 0 || poll(&wanted, 1, static_cast<int>(left.count())) <= 0) {
      break;
    }
    const ssize_t length = read(input.get(), buffer.data(), buffer.size());
    if (length <= 0) {
      return text;
    }
    text.append(buffer.data(), static_cast<std::size_t>(length));
  }
  return std::nullopt;
}

std::string output_of(const std::vector<std::string>& command, Clock::time_point deadline) {
  std::array<int, 2> ends{};
  if (Clock::now() >= deadline || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return "";
  }
  const Descriptor input(ends[0]);
  const std::optional<pid_t> child = spawn(command, Descriptor(ends[1]));
  if (!child) {
    return "";
  }
  const std::optional<std::string> output = read_all(input, deadline);
  if (!output) {
    kill(*child, SIGKILL);
  }
  int status = 0;
  waitpid(*child, &status, 0);
  return status == 0 ? output.value_or("") : "";
}

// From "train.cpp:12 (discriminator 1)". Unknown is "??:0" or "train.cpp:?".
std::string source_in(std::string line) {
  line.resize(std::min(line.find(" (discriminator"), line.size()));
  const std::optional<int> number = parse_integer<int>(line.substr(line.rfind(':') + 1));
  return number > 0 && !line.starts_with("??") ? line : "";
}

}  // namespace

std::map<std::uint64_t, std::vector<report::SourceLine>> source_lines_at(
    const std::filesystem::path& file, std::span<const std::uint64_t> addresses,
    Clock::time_point deadline) {
  constexpr int kHex = 16;
  std::vector<std::string> command{"addr2line", "--addresses", "--functions", "--inlines",
                                   "--exe=" + file.string()};
  for (const std::uint64_t address : addresses) {
    command.push_back("0x" + to_hex(address));
  }
  // Each address on a line, and then pairs of lines: a function and its place.
  std::map<std::uint64_t, std::vector<report::SourceLine>> lines;
  std::istringstream output(output_of(command, deadline));
  std::optional<std::uint64_t> address;
  for (std::string first; std::getline(output, first);) {
    if (first.starts_with("0x")) {
      address = parse_integer<std::uint64_t>(first.substr(2), kHex);
    } else if (std::string second; address && std::getline(output, second)) {
      lines[*address].push_back({first == "??" ? "" : function_name(first), source_in(second)});
    }
  }
  return lines;
}

}  // namespace nccltap::cli
