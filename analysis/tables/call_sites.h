#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/result.h"
#include "model/program_facts.h"
#include "model/row.h"

// Where in the program calls came from. Each process numbers its own stacks, and here equal ones
// get one number for the whole run.
namespace nccltap::analysis {

[[nodiscard]] inline bool has_call_site(const Row& row) {
  return row.stack || !row.range.empty();
}

// From a process's numbers to the run's.
class StackNumbers {
 public:
  void set(std::int64_t own, std::int64_t in_run) { numbers_[own] = in_run; }
  // Nothing for a stack that the process does not define.
  [[nodiscard]] std::optional<std::int64_t> of(std::optional<std::int64_t> own) const;

 private:
  std::unordered_map<std::int64_t, std::int64_t> numbers_;
};

class StackPool {
 public:
  [[nodiscard]] StackNumbers add(const Stacks& of_process);
  // Reads them only if no process before had the same, as most ranks of a job have.
  [[nodiscard]] const StackNumbers& add(const Process& process);
  [[nodiscard]] const Stacks& stacks() const { return stacks_; }

 private:
  using Addresses = std::vector<std::pair<std::int64_t, std::uint64_t>>;

  [[nodiscard]] std::int64_t number_of(const CodeFile& file);

  Stacks stacks_;
  std::map<std::tuple<std::string, std::string, std::string>, std::int64_t> file_numbers_;
  std::map<Addresses, std::int64_t> stack_numbers_;
  // By a hash of the facts.
  std::map<std::uint64_t, StackNumbers> of_processes_;
};

// Sums calls by range, stack and operation.
class SiteTable {
 public:
  // Ranges may be named after the step, and so have no end.
  static constexpr std::size_t kMostSites = 100'000;
  // What new ranges count as once the table is full.
  static constexpr std::string_view kOtherRanges = "(other ranges)";

  struct Sums {
    std::int64_t calls = 0;
    std::int64_t gpu_ns = 0;
  };

  explicit SiteTable(std::size_t most_sites = kMostSites) : most_sites_(most_sites) {}

  // Passes over a row that moves no data.
  void add(const Row& row, std::optional<std::int64_t> stack);
  void merge(const SiteTable& of_process, const StackNumbers& numbers);

  // In no order.
  [[nodiscard]] std::vector<CallSite> sites() const;

 private:
  // The range, the stack and the operation.
  using Key = std::tuple<std::string, std::optional<std::int64_t>, std::string>;
  using KeyView = std::tuple<std::string_view, std::optional<std::int64_t>, std::string_view>;

  struct KeyHash {
    using is_transparent = void;
    std::size_t operator()(const KeyView& key) const;
  };

  void add(KeyView key, Sums more);

  std::size_t most_sites_;
  std::unordered_map<Key, Sums, KeyHash, std::equal_to<>> sums_;
};

// What the first pass gathers of all processes: only the rows that have a range or a stack.
struct RunSites {
  StackPool pool;
  SiteTable table;

  void add(const SiteTable& of_process, const Process& process) {
    table.merge(of_process, pool.add(process));
  }
};

// Those sites, and one for what is left of each operation. None if no row had a range or a stack.
[[nodiscard]] std::vector<CallSite> call_sites_of(const RunSites& sites,
                                                  const std::vector<OperationStats>& operations);

}  // namespace nccltap::analysis
