#include "analysis/host/hot_spots.h"

#include <cmath>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "catch_compat.h"

namespace nccltap::test {
namespace {

using analysis::host::Delay;
using analysis::host::HostProfile;

// Of steps of 100 units. A frame is "function:line", and the outermost comes first.
class Profiles {
 public:
  struct Part {
    std::vector<std::string> frames;
    double time = 0;
    bool waits = false;
  };

  HostProfile of(std::initializer_list<Part> parts, double resolution = 0.1) {
    HostProfile profile{.total = 100, .resolution = resolution};
    for (const auto& [names, time, waits] : parts) {
      const auto number = std::ssize(stacks.frames);
      std::vector<Frame>& frames = stacks.frames[number];
      for (const std::string& name : names) {
        const std::size_t colon = name.find(':');
        frames.insert(frames.begin(),
                      {file_of(name.substr(0, colon)), std::stoul(name.substr(colon + 1))});
      }
      profile.by_stack[number] = {time, waits ? time : 0};
    }
    return profile;
  }

  // "SITE TIME", or nothing.
  [[nodiscard]] std::string excess(const HostProfile& slow, const HostProfile& usual,
                                   Delay delay) const {
    const auto place = place_of_excess(slow, usual, delay, stacks);
    return place ? text_of(*place) : "";
  }

  static std::string text_of(const analysis::Whereabouts& place) {
    return (place.site ? place.site->text() : place.range) + ' ' +
           std::to_string(std::lround(place.spent_ns.value_or(0)));
  }

  Stacks stacks;

 private:
  std::int64_t file_of(const std::string& function) {
    const std::map<std::string, std::string> paths{
        {"_call_impl", "/site-packages/torch/nn/modules/module.py"},
        {"get", "/lib/python3.12/queue.py"},
        {"launch", "/site-packages/trainer/launch.py"},
        {"fetch", "/site-packages/trainer/loop.py"}};
    const std::int64_t number =
        numbers_.try_emplace(function, std::ssize(numbers_) + 1).first->second;
    stacks.files[number] = {.path = paths.contains(function) ? paths.at(function) : "/job/train.py",
                            .python_function = function};
    return number;
  }

  std::map<std::string, std::int64_t> numbers_;
};

TEST_CASE("the excess is named by the job's innermost frame that has most of it") {
  Profiles job;
  const HostProfile usual = job.of({{{"main:5", "load:41", "get:9"}, 10}, {{"main:7"}, 90, true}});
  CHECK(job.excess(job.of({{{"main:5", "load:41", "get:9"}, 70}, {{"main:7"}, 30, true}}), usual,
                   {30}) == "train.py:41 in load 60");
  // No one line has half.
  const HostProfile spread = job.of({{{"main:5", "load:41", "get:9"}, 10},
                                     {{"main:5", "load:42"}, 21},
                                     {{"main:5", "load:43"}, 20},
                                     {{"main:5", "load:44"}, 19},
                                     {{"main:7"}, 30, true}});
  CHECK(job.excess(spread, usual, {60}) == "train.py:42 in load 60");
}

TEST_CASE("a slow GPU is not put down to the line at which its host waits") {
  Profiles job;
  const HostProfile usual =
      job.of({{{"main:6"}, 40, true}, {{"main:7"}, 50, true}, {{"main:5"}, 10}});
  const HostProfile slow =
      job.of({{{"main:6"}, 80, true}, {{"main:7"}, 10, true}, {{"main:5"}, 10}});
  CHECK(job.excess(slow, usual, {.ns = 40, .is_on_gpu = true, .is_occasional = true}).empty());
  CHECK(job.excess(slow, usual, {.ns = 40, .is_occasional = true}).empty());
  // Nor to a wait that only this rank has, or that is usually short.
  const HostProfile logging = job.of({{{"main:8"}, 90, true}, {{"main:5"}, 10}});
  CHECK(job.excess(logging, usual, {.ns = 40, .is_on_gpu = true, .is_occasional = true}).empty());
  CHECK(job.excess(logging, usual, {.ns = 40, .is_occasional = true}).empty());
  const HostProfile evaluating =
      job.of({{{"main:6"}, 40, true}, {{"main:9", "evaluate:60"}, 50, true}, {{"main:5"}, 10}});
  CHECK(job.excess(evaluating, usual, {.ns = 40, .is_on_gpu = true, .is_occasional = true}) ==
        "train.py:60 in evaluate 50");
  CHECK(job.excess(evaluating, usual, {.ns = 40}).empty());
}

TEST_CASE("under a trainer that is installed, its frame is named, and not the launcher's") {
  Profiles job;
  const HostProfile usual =
      job.of({{{"main:5", "fetch:30", "get:9"}, 5}, {{"main:5", "fetch:33"}, 95, true}});
  const HostProfile slow = job.of({{{"main:5", "launch:2", "fetch:30", "get:9"}, 35},
                                   {{"main:5", "launch:2", "fetch:33"}, 65, true}});
  CHECK(job.excess(slow, usual, {30}) == "loop.py:30 in fetch 30");
}

TEST_CASE("a few samples name nothing") {
  Profiles job;
  const HostProfile usual = job.of({{{"main:7"}, 100, true}});
  CHECK(job.excess(job.of({{{"main:5"}, 20}, {{"main:7"}, 80, true}}, 10), usual, {20}).empty());
  CHECK(job.excess(job.of({{{"main:5"}, 20}, {{"main:7"}, 80, true}}, 4), usual, {20}) ==
        "train.py:5 in main 20");
}

TEST_CASE("without samples, the innermost range that has most of it is named") {
  const HostProfile usual{.total = 100, .by_range = {{"data", 10}, {"data/read", 5}, {"step", 90}}};
  const HostProfile slow{
      .total = 100, .by_range = {{"data", 60}, {"data/read", 50}, {"data/sort", 5}, {"step", 40}}};
  CHECK(Profiles().excess(slow, usual, {50}) == "data/read 45");
}

TEST_CASE("hosts' own work leaves out waits, the model, and what is short") {
  Profiles job;
  const HostProfile profile = job.of({{{"main:5", "load:41", "get:9"}, 20},
                                      {{"main:6", "_call_impl:1", "forward:12"}, 30},
                                      {{"main:7"}, 30, true},
                                      {{"main:8", "log:70"}, 4},
                                      {{"main:8", "log:71"}, 3},
                                      {{"main:9", "count:80"}, 3}});
  std::vector<std::string> texts;
  for (const analysis::Whereabouts& place : places_of_host_work(profile, 5, job.stacks)) {
    texts.push_back(Profiles::text_of(place));
  }
  CHECK(texts == std::vector<std::string>{"train.py:41 in load 20", "train.py:70 in log 7"});
}

}  // namespace
}  // namespace nccltap::test
