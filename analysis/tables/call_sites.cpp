#include "analysis/tables/call_sites.h"

#include <algorithm>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/row_times.h"
#include "model/hash.h"

namespace nccltap::analysis {

std::optional<std::int64_t> StackNumbers::of(std::optional<std::int64_t> own) const {
  const auto found = own ? numbers_.find(*own) : numbers_.end();
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t StackPool::number_of(const CodeFile& file) {
  const auto [found, is_new] = file_numbers_.try_emplace(
      {file.path, file.build_id, file.python_function}, std::ssize(file_numbers_) + 1);
  if (is_new) {
    stacks_.files[found->second] = file;
  }
  return found->second;
}

StackNumbers StackPool::add(const Stacks& of_process) {
  std::map<std::int64_t, std::int64_t> files;
  for (const auto& [own, file] : of_process.files) {
    files[own] = number_of(file);
  }
  StackNumbers numbers;
  for (const auto& [own, frames] : of_process.frames) {
    Addresses addresses;
    addresses.reserve(frames.size());
    for (const Frame& frame : frames) {
      // The address of code in no file says nothing, and differs from process to process.
      const std::int64_t file = files[frame.file];
      addresses.emplace_back(file, file == 0 ? 0 : frame.address);
    }
    const auto [found, is_new] =
        stack_numbers_.try_emplace(std::move(addresses), std::ssize(stack_numbers_) + 1);
    if (is_new) {
      std::vector<Frame>& pooled = stacks_.frames[found->second];
      for (const auto& [file, address] : found->first) {
        pooled.push_back({.file = file, .address = address});
      }
    }
    numbers.set(own, found->second);
  }
  return numbers;
}

const StackNumbers& StackPool::add(const Process& process) {
  std::uint64_t hash = 0;
  for (const Fact& known : process.facts) {
    if (is_any_of(std::string_view(known.name), fact::kStack, fact::kPythonFunction,
                  fact::kCodeFile)) {
      hash = hash_combine(hash + known.name.size(), std::hash<std::string>()(known.value));
    }
  }
  const auto [numbers, is_new] = of_processes_.try_emplace(hash);
  if (is_new) {
    numbers->second = add(stacks_of(process));
  }
  return numbers->second;
}

std::size_t SiteTable::KeyHash::operator()(const KeyView& key) const {
  const auto& [range, stack, op] = key;
  const std::hash<std::string_view> hash_of;
  return hash_combine(hash_of(range) ^ hash_of(op), static_cast<std::uint64_t>(stack.value_or(0)));
}

void SiteTable::add(const Row& row, std::optional<std::int64_t> stack) {
  if (moves_data(row.kind)) {
    add({row.range, stack, row.op_name()},
        {.calls = 1, .gpu_ns = std::max<std::int64_t>(gpu_share_of(row), 0)});
  }
}

void SiteTable::add(KeyView key, Sums more) {
  auto found = sums_.find(key);
  if (found == sums_.end()) {
    std::string_view& range = std::get<0>(key);
    range = sums_.size() < most_sites_ || range.empty() ? range : kOtherRanges;
    found = sums_.try_emplace(Key(key)).first;
  }
  found->second.calls += more.calls;
  add_to(found->second.gpu_ns, more.gpu_ns);
}

void SiteTable::merge(const SiteTable& of_process, const StackNumbers& numbers) {
  for (const auto& [key, sums] : of_process.sums_) {
    const auto& [range, stack, op] = key;
    add({range, numbers.of(stack), op}, sums);
  }
}

std::vector<CallSite> SiteTable::sites() const {
  std::vector<CallSite> sites;
  sites.reserve(sums_.size());
  for (const auto& [key, sums] : sums_) {
    const auto& [range, stack, op] = key;
    sites.push_back({.range = range,
                     .stack = stack,
                     .op = op,
                     .calls = sums.calls,
                     .gpu_total_ns = sums.gpu_ns});
  }
  return sites;
}

std::vector<CallSite> call_sites_of(const RunSites& sites,
                                    const std::vector<OperationStats>& operations) {
  std::vector<CallSite> all = sites.table.sites();
  if (all.empty()) {
    return all;
  }
  std::map<std::string, CallSite> rest;
  for (const OperationStats& operation : operations) {
    rest[operation.op].calls += operation.calls;
    add_to(rest[operation.op].gpu_total_ns, operation.gpu_total_ns);
  }
  for (const CallSite& site : all) {
    rest[site.op].calls -= site.calls;
    add_to(rest[site.op].gpu_total_ns, -site.gpu_total_ns);
  }
  for (auto& [op, site] : rest) {
    if (site.calls > 0) {
      site.op = op;
      all.push_back(std::move(site));
    }
  }
  return all;
}

}  // namespace nccltap::analysis
