#include "report/comm_names.h"

#include <algorithm>
#include <vector>

#include "report/sentences/naming.h"
#include "report/sentences/wording.h"

namespace nccltap::report {

std::map<CommId, std::string> comm_names_of(const analysis::Result& result) {
  const auto sorted = [](std::vector<int> ranks) {
    std::ranges::sort(ranks);
    return ranks;
  };
  std::map<CommId, std::string> names;
  std::map<std::string, int> uses;
  for (const analysis::CommunicatorSummary& comm : result.communicators) {
    ++uses[names[comm.id] = name_text(comm.label, sorted(comm.ranks))];
  }
  for (const analysis::CommunicatorSummary& comm : result.communicators) {
    if (uses[names[comm.id]] > 1) {
      names[comm.id] += " (" + ranges_text(sorted(comm.ranks)) + ')';
    }
  }
  return names;
}

}  // namespace nccltap::report
