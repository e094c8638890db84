#include "analysis/tables/settings.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/disjoint_sets.h"
#include "model/variables.h"

namespace nccltap::analysis {
namespace {

// Those that say how NCCL behaves. The tracer's own, and file names, differ harmlessly.
bool is_setting(std::string_view name) {
  if (is_recorded_variable(name)) {
    return !name.starts_with("NCCL_TAP_") && !name.starts_with("TORCH_") &&
           !name.ends_with("_VISIBLE_DEVICES") &&
           !is_any_of(name, "NCCL_DEBUG_FILE", "NCCL_HOSTID");
  }
  return name == fact::kNcclVersion || name == fact::kDriverVersion || name == fact::kGpu;
}

// By index into Layout::ranks.
using Values = std::map<int, std::string>;
// By the key's id, the ranks with each digest.
using Digests = std::map<std::string_view, std::map<std::string_view, std::vector<int>>>;

// Ranks can be compared only under a key that they share.
void number_hidden_values(const Digests& digests, std::size_t ranks, Values& values) {
  DisjointSets alike(ranks);
  std::vector<int> differing;
  for (const auto& [key, by_digest] : digests) {
    for (const auto& [digest, holders] : by_digest) {
      for (const int rank : holders) {
        alike.join(holders.front(), rank);
      }
      if (by_digest.size() > 1) {
        differing.push_back(holders.front());
      }
    }
  }
  for (int& rank : differing) {
    rank = alike.root_of(rank);
  }
  sort_unique(differing);
  std::map<int, std::size_t> numbers;
  for (auto& [rank, value] : values) {
    const int root = alike.root_of(rank);
    if (value == kHiddenValue && std::ranges::binary_search(differing, root)) {
      const std::size_t number = numbers.try_emplace(root, numbers.size() + 1).first->second;
      value = "(hidden value " + std::to_string(number) + ')';
    }
  }
}

}  // namespace

std::vector<Setting> settings_of(const Layout& layout) {
  std::map<std::string_view, Values> values_of;
  std::map<std::string_view, Digests> digests_of;
  std::vector<int> reporting;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    const std::vector<Fact>& facts = layout.process_of(rank).facts;
    if (!facts.empty()) {
      reporting.push_back(rank);
    }
    for (const Fact& known : facts) {
      if (const std::optional<HiddenDigest> hidden = parse_digest(known)) {
        digests_of[hidden->name][hidden->key_id][hidden->digest].push_back(rank);
      } else if (is_setting(known.name) &&
                 (!known.device || known.device == layout.ranks[rank].device)) {
        values_of[known.name][rank] = known.value;
      }
    }
  }

  std::vector<Setting> settings;
  for (auto& [name, values] : values_of) {
    if (const auto digests = digests_of.find(name); digests != digests_of.end()) {
      number_hidden_values(digests->second, layout.ranks.size(), values);
    }
    std::map<std::string_view, std::vector<int>> ranks_with;
    for (const int rank : reporting) {
      if (const auto found = values.find(rank); found != values.end()) {
        ranks_with[found->second].push_back(layout.ranks[rank].global);
      } else if (is_recorded_variable(name)) {
        // A variable can be unset, whereas a missing version is merely unknown.
        ranks_with[""].push_back(layout.ranks[rank].global);
      }
    }
    for (auto& [value, ranks] : ranks_with) {
      sort_unique(ranks);
      settings.push_back(
          {.name = std::string(name), .value = std::string(value), .ranks = std::move(ranks)});
    }
  }
  return settings;
}

}  // namespace nccltap::analysis
