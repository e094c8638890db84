#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/result.h"

namespace nccltap::analysis {

// One side of a comparison. Communicator ids differ from run to run, so operations are put together
// by name, communicator size and bytes.
struct OperationSide {
  std::int64_t calls = 0;
  std::int64_t gpu_total_ns = 0;
  std::optional<std::int64_t> mean_ns;
  std::optional<std::int64_t> p50_ns;
  std::optional<std::int64_t> wait_mean_ns;
  std::optional<std::int64_t> transfer_mean_ns;
};

struct OperationChange {
  std::string op;
  std::optional<int> comm_size;
  std::optional<std::int64_t> bytes;
  // One of them is empty if only the other run has it.
  std::optional<OperationSide> before;
  std::optional<OperationSide> after;
  // The mean time after, over the mean before.
  std::optional<double> ratio;
  // It appeared or went, or its mean and its median both moved by a tenth or more.
  bool notable = false;
};

struct SettingChange {
  std::string name;
  // Empty where unset; joined by ", " where ranks differ.
  std::string before;
  std::string after;
};

// A figure of the whole run, named like a Measure.
struct FigureChange {
  std::string name;
  std::optional<double> before;
  std::optional<double> after;
};

// A finding that both runs have.
struct KeptFinding {
  Finding before;
  Finding after;
};

struct Difference {
  std::vector<FigureChange> figures;
  // The notable first, by the GPU time that the change accounts for.
  std::vector<OperationChange> operations;
  std::vector<SettingChange> settings;
  // Findings are the same if their kind and ranks are.
  std::vector<Finding> new_findings;
  std::vector<Finding> gone_findings;
  std::vector<KeptFinding> kept_findings;
};

[[nodiscard]] Difference compare(const Result& before, const Result& after);

}  // namespace nccltap::analysis
