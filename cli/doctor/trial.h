#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/probe/protocol.h"
#include "cli/doctor/prober.h"

// One run of the probe's experiments, with or without the library.
namespace nccltap::doctor {

// The probe's name for what it calls, with the library's file and the ranks to make.
struct Subject {
  enum class Kind : std::uint8_t {
    no_gpu,
    stand_in,
    // A GPU for each rank.
    nccl,
    // Two ranks on one GPU: in one process, where they run side by side, or in two, taking turns.
    nccl_in_one_context,
    nccl_in_two_processes
  };
  Kind kind = Kind::stand_in;
  std::string library;
  int ranks = 1;

  [[nodiscard]] bool shares_gpu() const {
    return kind == Kind::nccl_in_one_context || kind == Kind::nccl_in_two_processes;
  }
};

struct Plan {
  Subject subject;
  // NCCL_TAP_TIMING's value. Empty for an untraced run.
  std::string mode;
  Words experiments;
  // Under CUDA_DEVICE_MAX_CONNECTIONS=1.
  bool one_queue = false;
  // CUDA_VISIBLE_DEVICES, if it is to change.
  std::optional<std::string> devices;
};

// What the library made of a call of known length.
struct Reading {
  std::int64_t duration_ns = 0;
  std::int64_t uncertainty_ns = 0;
};

struct Trial {
  // Also where the journal lacks calls, or has them in another mode.
  std::optional<Obstacle> obstacle;
  std::int64_t caller_ns = 0;
  std::int64_t finished_ns = 0;
  // For a call and the compute beside it.
  std::int64_t both_ns = 0;
  // For a call that another process was late for, on the host's clock.
  std::int64_t waited_ns = 0;
  // For each of probe::kLengths, the calls that were given a duration.
  std::array<std::vector<Reading>, probe::kLengths.size()> readings;
};

[[nodiscard]] Trial run_trial(Prober& prober, const Plan& plan);

}  // namespace nccltap::doctor
