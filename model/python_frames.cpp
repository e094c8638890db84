#include "model/python_frames.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace nccltap {
namespace {

// PyTorch may run from its source tree, and a user's own folder may be called torch.
constexpr auto kFrameworkFolders = std::to_array<std::string_view>(
    {"-packages/torch/", "/torch/_", "/torch/amp/", "/torch/autograd/", "/torch/cuda/",
     "/torch/distributed/", "/torch/fx/", "/torch/multiprocessing/", "/torch/nn/", "/torch/optim/",
     "/torch/utils/", "/torchinductor_", "/nccltap/ranges.py", "<frozen ", "<eval_with_key>"});

// More than the library keeps, and a bound on what a damaged journal can cost.
constexpr std::size_t kDeepestSample = 256;

// Null for a frame of compiled code.
const CodeFile* python_function_of(const Stacks& stacks, const Frame& frame) {
  const auto file = stacks.files.find(frame.file);
  return file != stacks.files.end() && !file->second.python_function.empty() ? &file->second
                                                                             : nullptr;
}

bool ends_in_barrier(const Stacks& stacks, std::span<const Frame> frames) {
  for (const Frame& frame : frames) {
    if (const CodeFile* const code = python_function_of(stacks, frame)) {
      return code->python_function == "barrier" && code->path.ends_with("/distributed_c10d.py");
    }
  }
  return false;
}

}  // namespace

Authorship authorship_of(std::string_view path) {
  const auto passes = [path](std::string_view part) {
    return path.find(part) != std::string_view::npos;
  };
  if (path.empty() || std::ranges::any_of(kFrameworkFolders, passes)) {
    return Authorship::framework;
  }
  if (passes("site-packages/") || passes("dist-packages/")) {
    return Authorship::package;
  }
  if (passes("/lib/python3.") || passes("/lib64/python3.")) {
    return Authorship::framework;
  }
  return path.ends_with(".py") ? Authorship::own : Authorship::script;
}

std::string Site::source() const {
  return path.substr(path.rfind('/') + 1) + ':' + std::to_string(line);
}

std::vector<Site> python_frames_of(const Stacks& stacks, std::int64_t stack) {
  std::vector<Site> sites;
  if (const auto frames = stacks.frames.find(stack); frames != stacks.frames.end()) {
    for (const Frame& frame : frames->second) {
      if (const CodeFile* const code = python_function_of(stacks, frame)) {
        sites.push_back({code->path, frame.address, code->python_function});
      }
    }
  }
  return sites;
}

std::optional<Site> own_site_of(std::span<const Site> frames) {
  for (const Authorship wanted : {Authorship::own, Authorship::script}) {
    const auto found = std::ranges::find_if(
        frames, [wanted](const Site& frame) { return authorship_of(frame.path) == wanted; });
    if (found != frames.end()) {
      return *found;
    }
  }
  return std::nullopt;
}

std::optional<Site> leading_site_of(std::span<const Site> frames) {
  const auto found = std::ranges::min_element(
      frames, {}, [](const Site& frame) { return authorship_of(frame.path); });
  return found != frames.end() ? std::optional(*found) : std::nullopt;
}

std::set<std::int64_t> barrier_stacks_of(const Process& process) {
  std::set<std::int64_t> barriers;
  // Reading the stacks takes as long as a hundred calls.
  if (std::ranges::none_of(process.facts, [](const Fact& known) {
        return known.value.find(" barrier ") != std::string::npos;
      })) {
    return barriers;
  }
  const Stacks stacks = stacks_of(process);
  for (const auto& [number, frames] : stacks.frames) {
    if (ends_in_barrier(stacks, frames)) {
      barriers.insert(number);
    }
  }
  return barriers;
}

std::vector<Frame> HostSamples::frames_at(std::int64_t node) const {
  std::vector<Frame> frames;
  for (auto found = nodes.find(node); found != nodes.end() && frames.size() < kDeepestSample;
       found = nodes.find(found->second.parent)) {
    frames.push_back(found->second.frame);
  }
  return frames;
}

}  // namespace nccltap
