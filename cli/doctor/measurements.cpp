// Which trials answer which question, and what this machine cannot answer.
#include "cli/doctor/measurements.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "cli/doctor/conflicts.h"
#include "cli/doctor/judgement.h"
#include "cli/doctor/trial.h"
#include "collectors/program/launcher.h"
#include "console/values.h"

namespace nccltap::doctor {
namespace {

// Noise comes and goes, so a figure fails only if it is over its limit this many times running.
constexpr int kAttempts = 3;
constexpr int kFirstNcclWithKernelTimes = 22700;
constexpr int kFirstNcclToShareAContext = 23003;

constexpr std::string_view kCost = "cost";
constexpr std::string_view kError = "error";
constexpr std::string_view kOverlap = "overlap";
constexpr std::string_view kOneQueue = "overlap_one_queue";
constexpr std::string_view kPlugin = "plugin";
constexpr std::string_view kPeers = "peers";
constexpr std::array kAspects{kCost, kError, kOverlap, kOneQueue};

using Aspects = std::vector<std::string_view>;

std::string check_name(const std::string& mode, std::string_view aspect) {
  return mode + '.' + std::string(aspect);
}

Words experiments_for(const Aspects& aspects) {
  Words experiments;
  for (const std::string_view aspect : aspects) {
    if (aspect != kPlugin && aspect != kPeers) {
      const std::string_view overlap_or_cost = aspect == kCost ? "cost" : "overlap";
      experiments.emplace_back(aspect == kError ? "lengths" : overlap_or_cost);
    }
  }
  return experiments;
}

// The driver starts each GPU that it can see, which can take a second for each.
std::optional<std::string> first_devices(std::size_t wanted, std::size_t visible) {
  if (wanted >= visible) {
    return std::nullopt;
  }
  Words devices = split_at_commas(variable("CUDA_VISIBLE_DEVICES"));
  if (devices.size() < visible) {
    devices = {"0", "1"};
  }
  return wanted == 1 ? devices[0] : devices[0] + ',' + devices[1];
}

Check judge(std::string_view aspect, const Plan& plan, const Trial& traced, const Trial& untraced) {
  if (aspect == kPlugin) {
    return {.outcome = Outcome::pass, .detail = "NCCL loads the library as its profiler plugin"};
  }
  if (aspect == kCost) {
    return judge_cost(plan, traced, untraced);
  }
  if (aspect == kError) {
    return judge_error(plan, traced);
  }
  if (aspect == kPeers) {
    return judge_peers(plan, traced);
  }
  Check check = judge_overlap(plan, traced, untraced);
  const bool is_known_loss =
      aspect == kOneQueue && plan.mode == "events" && check.outcome == Outcome::fail;
  if (is_known_loss && !times_events_on_one_queue()) {
    check.outcome = Outcome::note;
    check.detail += ". That is why `auto` polls under CUDA_DEVICE_MAX_CONNECTIONS=1";
  }
  return check;
}

Check broken_baseline(const Subject& subject, bool one_queue, const Obstacle& obstacle) {
  const std::string where = one_queue ? " under CUDA_DEVICE_MAX_CONNECTIONS=1" : "";
  const std::string detail =
      name_of(subject) + where + " fails even without nccltap: " + obstacle.reason;
  if (subject.shares_gpu()) {
    // A GPU in an exclusive compute mode refuses, and jobs do not mind.
    const bool is_one = subject.kind == Subject::Kind::nccl_in_one_context;
    return {is_one ? "untraced.one_context" : "untraced.peers", Outcome::warn, detail};
  }
  return {subject.kind == Subject::Kind::nccl ? "untraced.nccl" : "untraced.stand_in",
          Outcome::fail, detail};
}

class Measurer {
 public:
  Measurer(Prober& prober, const Site& site)
      : prober_(prober), site_(site), stand_in_{.library = prober.stand_in()} {
    if (site.nccl) {
      nccl_ = {.kind = Subject::Kind::nccl,
               .library = site.nccl->path,
               .ranks = site.machine.gpus.size() > 1 ? 2 : 1};
    }
  }

  Checks measure(const Words& modes) {
    if (site_.uses_rccl() && !modes.empty()) {
      return {{"measurements", Outcome::not_checked, "the experiments need an NVIDIA GPU"}};
    }
    if (site_.machine.gpus.empty()) {
      for (const std::string& mode : modes) {
        skip(mode, {kAspects.begin(), kAspects.end()}, "there is no usable GPU");
      }
      return in_order(modes);
    }
    // The stand-in goes first: it is quick, and a hung NCCL uses up much of the time.
    for (const std::string& mode : modes) {
      if (mode != "kernel") {
        measure_with_stand_in(mode);
      }
    }
    for (const std::string& mode : modes) {
      if (mode == "kernel") {
        measure_kernel_mode();
      } else {
        examine(nccl_works() ? nccl_ : stand_in_, mode, {kCost});
      }
    }
    for (const std::string& mode : site_.machine.gpus.size() == 1 ? modes : Words()) {
      if (mode != "host") {
        measure_with_peer_process(mode);
      }
    }
    return in_order(modes);
  }

 private:
  void measure_with_stand_in(const std::string& mode) {
    if (mode == "host") {
      skip(mode, {kError}, "this mode takes no GPU times");
      examine(stand_in_, mode, {kOverlap});
    } else {
      examine(stand_in_, mode, {kError, kOverlap});
    }
    examine(stand_in_, mode, {kOneQueue});
  }

  void measure_kernel_mode() {
    const std::string mode = "kernel";
    const Aspects all{kAspects.begin(), kAspects.end()};
    if (const std::string reason = why_no_plugin(); !reason.empty()) {
      skip(mode, all, reason);
    } else if (nccl_.ranks == 1) {
      measure_kernel_mode_on_one_gpu();
    } else {
      examine(nccl_, mode, {kPlugin, kCost, kError, kOverlap});
      examine(nccl_, mode, {kOneQueue});
    }
  }

  void measure_kernel_mode_on_one_gpu() {
    const std::string mode = "kernel";
    examine(nccl_, mode, {kPlugin});
    skip(mode, {kOverlap, kOneQueue},
         "meaningless on a shared GPU, where the other rank's kernels are in the same queues");
    if (site_.nccl && site_.nccl->version >= kFirstNcclToShareAContext) {
      examine(two_ranks(Subject::Kind::nccl_in_one_context), mode, {kCost, kError});
    } else {
      skip(mode, {kCost, kError},
           "meaningless between processes that take turns on one GPU. Two ranks in one process "
           "need two GPUs, or NCCL 2.30.3");
    }
  }

  void measure_with_peer_process(const std::string& mode) {
    const std::string reason = mode == "kernel" ? why_no_plugin() : why_no_nccl();
    if (reason.empty()) {
      examine(two_ranks(Subject::Kind::nccl_in_two_processes), mode, {kPeers});
    } else {
      skip(mode, {kPeers}, reason);
    }
  }

  [[nodiscard]] Subject two_ranks(Subject::Kind kind) const {
    return {.kind = kind, .library = nccl_.library, .ranks = 2};
  }

  std::string why_no_plugin() {
    if (site_.nccl && site_.nccl->version < kFirstNcclWithKernelTimes) {
      return "needs NCCL 2.27 or later";
    }
    if (site_.nccl && site_.other_plugin) {
      return "NCCL's one plugin slot is taken by " + *site_.other_plugin;
    }
    return why_no_nccl();
  }

  std::string why_no_nccl() {
    if (!site_.nccl) {
      return "needs the real NCCL, and none was found";
    }
    return nccl_works() ? "" : "NCCL did not run here, even untraced";
  }

  bool nccl_works() { return site_.nccl && !baseline(nccl_, false).obstacle; }

  Plan plan_for(const Subject& subject, const std::string& mode, const Aspects& aspects) const {
    return {.subject = subject,
            .mode = mode,
            .experiments = experiments_for(aspects),
            .one_queue = aspects.front() == kOneQueue,
            .devices = first_devices(subject.ranks, site_.machine.gpus.size())};
  }

  // The untraced run that all modes are held against.
  const Trial& baseline(const Subject& subject, bool one_queue) {
    const auto [entry, is_new] = baselines_.try_emplace({subject.kind, one_queue});
    Trial& trial = entry->second;
    if (!is_new) {
      return trial;
    }
    const bool has_long_calls = subject.kind == Subject::Kind::stand_in || subject.ranks > 1;
    Aspects aspects{one_queue ? kOneQueue : kCost};
    if (has_long_calls && !one_queue && !subject.shares_gpu()) {
      aspects.push_back(kOverlap);
    }
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      trial = run_trial(prober_, plan_for(subject, "", aspects));
      if (trial.obstacle || shows_overlap(trial)) {
        break;
      }
    }
    if (trial.obstacle && trial.obstacle->outcome == Outcome::fail) {
      broken_baselines_.push_back(broken_baseline(subject, one_queue, *trial.obstacle));
    }
    return trial;
  }

  void examine(const Subject& subject, const std::string& mode, Aspects open) {
    const Trial& untraced = baseline(subject, open.front() == kOneQueue);
    if (untraced.obstacle) {
      skip(mode, open, "no untraced run to compare with: " + untraced.obstacle->reason);
      return;
    }
    if (!shows_overlap(untraced) && (open.back() == kOverlap || open.back() == kOneQueue)) {
      skip(mode, {open.back()}, "compute does not overlap the call here even untraced");
      open.pop_back();
    }
    for (int attempt = 0; attempt < kAttempts && !open.empty(); ++attempt) {
      const Plan plan = plan_for(subject, mode, open);
      const Trial traced = run_trial(prober_, plan);
      if (traced.obstacle) {
        record_obstacle(mode, open, *traced.obstacle);
        return;
      }
      Aspects doubtful;
      for (const std::string_view aspect : open) {
        const Check check = judge(aspect, plan, traced, untraced);
        if (check.outcome == Outcome::fail || check.outcome == Outcome::not_checked) {
          doubtful.push_back(aspect);
        }
        results_[check_name(mode, aspect)] = check;
      }
      open = doubtful;
    }
  }

  // Running out of time for a repeat does not excuse the failure before it.
  void record_obstacle(const std::string& mode, const Aspects& aspects, const Obstacle& obstacle) {
    for (const std::string_view aspect : aspects) {
      const std::string name = check_name(mode, aspect);
      if (obstacle.outcome == Outcome::fail || !results_.contains(name)) {
        results_[name] = obstacle.as_check(name);
      }
    }
  }

  void skip(const std::string& mode, const Aspects& aspects, const std::string& reason) {
    record_obstacle(mode, aspects, {Outcome::not_checked, reason});
  }

  [[nodiscard]] Checks in_order(const Words& modes) const {
    Checks checks = broken_baselines_;
    for (const std::string& mode : modes) {
      for (const std::string_view aspect : {kPlugin, kCost, kError, kOverlap, kOneQueue, kPeers}) {
        if (const auto found = results_.find(check_name(mode, aspect)); found != results_.end()) {
          checks.push_back(found->second);
          checks.back().name = found->first;
        }
      }
    }
    return checks;
  }

  Prober& prober_;
  const Site& site_;
  Subject stand_in_;
  Subject nccl_;
  std::map<std::pair<Subject::Kind, bool>, Trial> baselines_;
  Checks broken_baselines_;
  std::map<std::string, Check> results_;
};

}  // namespace

Checks measure_modes(Prober& prober, const Site& site, const Words& modes) {
  return Measurer(prober, site).measure(modes);
}

}  // namespace nccltap::doctor
