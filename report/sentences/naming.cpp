#include "report/sentences/naming.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <vector>

#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Arguments;
using analysis::Finding;
using analysis::RankLocation;

RankLocation location_of(const Finding& finding, int rank) {
  const auto found = finding.locations.find(rank);
  return found != finding.locations.end() ? found->second : RankLocation();
}

// "host node1, GPU 3", as far as known.
std::string location_text(const RankLocation& location) {
  std::string text = location.host.empty() ? "" : "host " + location.host;
  if (location.device) {
    text += (text.empty() ? "GPU " : ", GPU ") + std::to_string(*location.device);
  }
  return text;
}

}  // namespace

std::string seq_text(std::int64_t seq) {
  return '#' + std::to_string(seq);
}

std::string who_text(const Finding& finding, std::span<const int> ranks) {
  constexpr std::size_t kMostPlacedOneByOne = 3;
  if (ranks.size() > kMostPlacedOneByOne) {
    std::vector<std::string> hosts;
    for (const int rank : ranks) {
      const std::string host = location_of(finding, rank).host;
      if (!host.empty() && std::ranges::find(hosts, host) == hosts.end()) {
        hosts.push_back(host);
      }
    }
    const std::string label = hosts.size() == 1 ? " (host " : " (hosts ";
    return ranks_text(ranks) + (hosts.empty() ? "" : label + list_text(hosts) + ')');
  }
  std::vector<std::string> each;
  for (const int rank : ranks) {
    const std::string place = location_text(location_of(finding, rank));
    each.push_back(std::to_string(rank) + (place.empty() ? "" : " (" + place + ')'));
  }
  return agree(ranks, "rank ", "ranks ") + list_text(each);
}

std::string name_text(const analysis::CommLabel& label, std::span<const int> ranks) {
  std::string name = label.own_name;
  if (name.empty() && label.is_world) {
    name = "world";
  } else if (name.empty() && label.stage) {
    name = "stage " + std::to_string(*label.stage) + "'s replicas";
  } else if (name.empty()) {
    name = ranks_text(ranks);
  }
  return label.twin > 1 ? name + " [" + std::to_string(label.twin) + ']' : name;
}

std::string comm_text(const analysis::CommMention& comm) {
  const analysis::CommLabel& label = comm.label;
  const std::string name = name_text(label, comm.ranks);
  const std::string members = comm.size ? count_text(*comm.size, "rank") : ranks_text(comm.ranks);
  if (!label.own_name.empty() || label.is_world) {
    return "communicator " + name + " (" + members + ')';
  }
  if (label.stage) {
    return "the communicator of " + name + " (" + members + ')';
  }
  return "the communicator of " + name + (comm.size ? " (" + members + " in all)" : "");
}

std::string operation_text(const analysis::CallMention& call) {
  std::string text = call.name.empty() ? "an operation" : call.name;
  if (call.is_barrier) {
    text = "Barrier";
  }
  if (call.seq) {
    text += ' ' + seq_text(*call.seq);
  }
  if (call.replay) {
    text += " (replay " + std::to_string(*call.replay) + ')';
  }
  if (call.bytes && !call.is_barrier) {
    text += " of " + bytes_text(*call.bytes);
  }
  if (call.peer) {
    text += call.op == Op::recv || call.op == Op::wait_signal ? " from " : " to ";
    text += call.peer_rank ? "rank " + std::to_string(*call.peer_rank)
                           : "peer " + std::to_string(*call.peer);
  }
  return text;
}

std::string arguments_text(const Arguments& arguments) {
  std::string text;
  const auto append = [&](std::string_view part) {
    text += text.empty() ? "" : ", ";
    text += part;
  };
  if (arguments.count) {
    append("count " + std::to_string(*arguments.count));
  }
  if (arguments.dtype) {
    append(nccltap::name_of(*arguments.dtype));
  }
  if (arguments.redop) {
    append(nccltap::name_of(*arguments.redop));
  }
  if (arguments.root) {
    append("root " + std::to_string(*arguments.root));
  }
  return text;
}

std::string call_text(const Arguments& arguments) {
  if (arguments.is_barrier) {
    return "Barrier";
  }
  const std::string name(arguments.op == Op::other ? "a collective"
                                                   : nccltap::name_of(arguments.op));
  const std::string text = arguments_text(arguments);
  return text.empty() ? name : name + '(' + text + ')';
}

std::string exit_text(const analysis::ExitCause& exit) {
  if (!exit.signal) {
    return exit.status ? "exit status " + std::to_string(*exit.status) : "";
  }
  const std::map<int, std::string> names{
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},  {SIGILL, "SIGILL"},
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}};
  const auto name = names.find(*exit.signal);
  return name != names.end() ? "the signal " + name->second
                             : "signal " + std::to_string(*exit.signal);
}

std::string ending_text(const analysis::ExitCause& exit) {
  if (exit.signal) {
    return " died of " + exit_text(exit);
  }
  return exit.status.value_or(0) == 0 ? " stopped" : " failed with " + exit_text(exit);
}

}  // namespace nccltap::report
