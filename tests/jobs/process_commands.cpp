#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <locale>
#include <thread>

#include "script.h"

namespace puppet {
namespace {

// Made before main, and so destroyed after any exit handler that a tracer registers in NCCL calls.
struct LastWords {
  LastWords() = default;
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords() {
    if (lines != nullptr) {
      run(*lines);
    }
  }

  const std::vector<Line>* lines = nullptr;
} last_words;

void repeat(const Line& line) {
  for (std::int64_t left = line.number("times"); left > 0; --left) {
    run(line.body);
  }
}

// All at once, each with a rank of its own.
void threads(const Line& line) {
  const int count = line.integer("count", 1);
  std::vector<std::jthread> running;
  running.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    running.emplace_back([&line, rank, count] {
      place() = {.rank = rank, .ranks = count};
      run(line.body);
    });
  }
}

bool other_threads_sleep() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    if (thread.path().filename() != std::to_string(gettid()) &&
        status.find(") S ") == std::string::npos) {
      return false;
    }
  }
  return true;
}

// Older sanitizers do not release their allocator's locks in a child, and a thread that is just
// starting holds one.
pid_t fork_at_a_quiet_moment() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr bool kIsSanitized = true;
#else
  constexpr bool kIsSanitized = false;
#endif
  while (kIsSanitized && !other_threads_sleep()) {
    std::this_thread::yield();
  }
  return fork();
}

void wait_for(const Line& line, pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  report(line, status);
}

void processes(const Line& line) {
  const int count = line.integer("count", 1);
  std::vector<pid_t> children;
  for (int rank = 0; rank < count; ++rank) {
    children.push_back(fork_at_a_quiet_moment());
    if (children.back() == 0) {
      place() = {.rank = rank, .ranks = count};
      run(line.body);
      std::exit(0);
    }
  }
  for (const pid_t child : children) {
    wait_for(line, child);
  }
}

void set_variable(const Line& line) {
  const std::string value =
      line.has("text") ? line.text("text") : std::to_string(line.number("number"));
  setenv(line.text("name").c_str(), value.c_str(), 1);
}

// Lets the test act at this point of the script.
void pause_here(const Line& /*line*/) {
  say("paused");
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n';) {
  }
}

void await_latch(const Line& /*line*/) {
  while (!named<std::atomic<bool>>("latch")) {
    std::this_thread::yield();
  }
}

void use_decimal_comma(const Line& /*line*/) {
  struct Comma : std::numpunct<char> {
   protected:
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] char do_thousands_sep() const override { return '.'; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  std::locale::global(std::locale(std::locale::classic(), new Comma));
  std::setlocale(LC_ALL, "");
  say(std::string("decimal point ") + std::localeconv()->decimal_point);
}

void limit_file_size(const Line& line) {
  const auto bytes = static_cast<rlim_t>(line.number("bytes"));
  const rlimit limit{.rlim_cur = bytes, .rlim_max = bytes};
  report(line, setrlimit(RLIMIT_FSIZE, &limit));
}

void run_shell(const Line& line) {
  // NOLINTNEXTLINE(bugprone-command-processor): a shell that inherits the preload is the point.
  report(line, std::system(line.text("text").c_str()));
}

void close_descriptors(const Line& /*line*/) {
  for (int descriptor = STDERR_FILENO + 1; descriptor < 256; ++descriptor) {
    close(descriptor);
  }
}

}  // namespace

Commands process_commands() {
  return {
      {"repeat", repeat},
      {"threads", threads},
      {"processes", processes},
      {"only",
       [](const Line& line) {
         run(place().rank == line.integer("rank") ? line.body : std::vector<Line>());
       }},
      {"unless",
       [](const Line& line) {
         run(place().rank != line.integer("rank") ? line.body : std::vector<Line>());
       }},
      {"at_exit", [](const Line& line) { last_words.lines = &line.body; }},
      {"pause", pause_here},
      {"open_latch", [](const Line& /*line*/) { named<std::atomic<bool>>("latch") = true; }},
      {"await_latch", await_latch},
      {"sleep",
       [](const Line& line) {
         std::this_thread::sleep_for(std::chrono::microseconds(line.number("us")));
       }},
      {"say", [](const Line& line) { say(line.text("text")); }},
      {"variable", set_variable},
      {"chdir", [](const Line& line) { report(line, chdir(line.text("to").c_str())); }},
      {"decimal_comma", use_decimal_comma},
      {"limit_file_size", limit_file_size},
      {"close_descriptors", close_descriptors},
      {"shell", run_shell},
      {"exec",
       [](const Line& line) {
         execl("/proc/self/exe", "puppet", line.text("script").c_str(), nullptr);
       }},
      {"raise", [](const Line& line) { std::raise(line.integer("signal")); }},
      {"exit", [](const Line& line) { std::exit(line.integer("status")); }},
      {"_exit", [](const Line& line) { _exit(line.integer("status")); }},
  };
}

}  // namespace puppet
