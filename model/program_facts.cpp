#include "model/program_facts.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "model/fact_words.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

constexpr std::string_view kAbsent = "-";
constexpr int kHex = 16;

std::string word_of(std::optional<std::int64_t> number) {
  return number ? std::to_string(*number) : std::string(kAbsent);
}

std::string word_of(std::string_view text) {
  return std::string(text.empty() ? kAbsent : text);
}

Fact make_fact(std::string_view name, const std::vector<std::string>& words) {
  Fact made{.name = std::string(name)};
  for (const std::string& word : words) {
    made.value += made.value.empty() ? "" : " ";
    made.value += word;
  }
  return made;
}

Category category_named(std::string_view name) {
  for (auto category = Category::forward; !name_of(category).empty();
       category = static_cast<Category>(static_cast<int>(category) + 1)) {
    if (name_of(category) == name) {
      return category;
    }
  }
  return Category::none;
}

std::vector<Frame> frames_in(FactWords& words) {
  std::vector<Frame> frames;
  while (!words.rest().empty()) {
    const std::string_view word = words.word();
    const std::size_t plus = std::min(word.find('+'), word.size());
    const auto file = parse_integer<std::int64_t>(word.substr(0, plus));
    const auto address =
        parse_integer<std::uint64_t>(word.substr(std::min(plus + 1, word.size())), kHex);
    if (file && address) {
      frames.push_back({.file = *file, .address = *address});
    }
  }
  return frames;
}

}  // namespace

Fact fact_of(const RangeTotal& total) {
  return make_fact(fact::kRangeTotal,
                   {word_of(total.calls), word_of(total.total_ns), word_of(total.min_ns),
                    word_of(total.max_ns), word_of(name_of(total.category)), total.path});
}

Fact fact_of(const Stall& stall) {
  std::vector<std::string> words{word_of(stall.since_ns), word_of(stall.from_ns),
                                 word_of(stall.until_ns), stall.waits_for_gpu ? "1" : "0"};
  for (const std::int64_t stack : stall.stacks) {
    words.push_back(word_of(stack));
  }
  return make_fact(fact::kStall, words);
}

Fact fact_of(const Pause& pause) {
  return make_fact(fact::kPause, {word_of(pause.start_ns), word_of(pause.end_ns)});
}

Fact fact_of(std::int64_t number, const CodeFile& file) {
  if (!file.python_function.empty()) {
    return make_fact(fact::kPythonFunction, {word_of(number), file.python_function, file.path});
  }
  return make_fact(fact::kCodeFile, {word_of(number), word_of(file.build_id), file.path});
}

Fact fact_of(std::int64_t number, const std::vector<Frame>& frames) {
  std::vector<std::string> words{word_of(number)};
  for (const Frame& frame : frames) {
    words.push_back(std::to_string(frame.file) + '+' + to_hex(frame.address));
  }
  return make_fact(fact::kStack, words);
}

Fact fact_of(const MemoryUse& peaks) {
  Fact made = make_fact(fact::kMemoryPeak, {word_of(peaks.used), word_of(peaks.allocated),
                                            word_of(peaks.reserved), word_of(peaks.peak)});
  made.device = peaks.device;
  return made;
}

std::vector<RangeTotal> range_totals_of(const Process& process) {
  std::vector<RangeTotal> totals;
  for (const Fact& known : process.facts) {
    if (known.name != fact::kRangeTotal) {
      continue;
    }
    FactWords words(known.value);
    const std::optional<std::int64_t> calls = words.number();
    const std::optional<std::int64_t> total = words.number();
    const std::optional<std::int64_t> min = words.number();
    const std::optional<std::int64_t> max = words.number();
    const Category category = category_named(words.word());
    if (calls && *calls > 0 && total && min && max) {
      totals.push_back({.path = std::string(words.rest()),
                        .category = category,
                        .calls = *calls,
                        .total_ns = *total,
                        .min_ns = *min,
                        .max_ns = *max});
    }
  }
  return totals;
}

std::vector<Pause> pauses_of(const Process& process) {
  std::vector<Pause> pauses;
  for (const Fact& known : process.facts) {
    if (known.name != fact::kPause) {
      continue;
    }
    FactWords words(known.value);
    const std::optional<std::int64_t> start = words.number();
    const std::optional<std::int64_t> end = words.number();
    if (start && end) {
      pauses.push_back({.start_ns = *start, .end_ns = *end});
    }
  }
  return pauses;
}

std::vector<Stall> stalls_of(const Process& process) {
  std::vector<Stall> stalls;
  for (const Fact& known : process.facts) {
    if (known.name != fact::kStall) {
      continue;
    }
    FactWords words(known.value);
    std::vector<std::int64_t> numbers;
    while (const std::optional<std::int64_t> number = words.number()) {
      numbers.push_back(*number);
    }
    if (numbers.size() > 4) {
      stalls.push_back({numbers[0],
                        numbers[1],
                        numbers[2],
                        numbers[3] != 0,
                        {numbers.begin() + 4, numbers.end()}});
    }
  }
  std::ranges::stable_sort(stalls, {}, &Stall::from_ns);
  return stalls;
}

Stacks stacks_of(const Process& process) {
  Stacks stacks;
  for (const Fact& known : process.facts) {
    FactWords words(known.value);
    const std::optional<std::int64_t> number = words.number();
    if (number && known.name == fact::kStack) {
      stacks.frames[*number] = frames_in(words);
    } else if (number && known.name == fact::kCodeFile) {
      const std::string_view build_id = words.word();
      stacks.files[*number] = {.path = std::string(words.rest()),
                               .build_id = std::string(build_id == kAbsent ? "" : build_id)};
    } else if (number && known.name == fact::kPythonFunction) {
      const std::string_view function = words.word();
      stacks.files[*number] = {.path = std::string(words.rest()),
                               .python_function = std::string(function)};
    }
  }
  return stacks;
}

std::vector<MemoryUse> memory_peaks_of(const Process& process) {
  std::vector<MemoryUse> peaks;
  for (const Fact& known : process.facts) {
    if (known.name == fact::kMemoryPeak) {
      FactWords words(known.value);
      peaks.push_back({.device = known.device,
                       .used = words.number(),
                       .allocated = words.number(),
                       .reserved = words.number(),
                       .peak = words.number()});
    }
  }
  return peaks;
}

}  // namespace nccltap
