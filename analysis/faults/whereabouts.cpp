#include "analysis/faults/whereabouts.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "model/program_facts.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostPlacesOfParty = 16;

// What is asked about one rank of one party, and then the answer.
struct Question {
  Party* party = nullptr;
  int rank = 0;
  Moment moment = Moment::call;
  // The call in the finding's operation, or else the id of the row in which it was last seen.
  const PartyCall* call = nullptr;
  std::optional<std::int64_t> id;

  bool is_answered = false;
  // For Moment::end, one for each thread.
  std::vector<std::string> ranges;
  std::optional<std::int64_t> stack;
};

bool is_about(const Question& question, RowOwner owner, const Row& row) {
  if (question.call == nullptr) {
    return row.id == question.id;
  }
  const PartyCall& call = *question.call;
  if (call.id) {
    return row.id == call.id;
  }
  // A replay comes from where it was captured.
  return owner.endpoint == call.endpoint && row.kind == call.kind && row.seq == call.seq &&
         (call.kind != Kind::p2p || (row.op == call.op && row.peer == call.peer));
}

class Inquiry {
 public:
  explicit Inquiry(ScannedJob& job) : job_(job), by_source_(job.layout.sources.size()) {}

  // Each rank is placed under the first party that names it.
  void ask_about(Finding& finding) {
    std::set<int> asked;
    for (Party& party : finding.parties) {
      std::map<int, const PartyCall*> calls;
      for (const PartyCall& call : party.calls) {
        calls[call.rank] = &call;
      }
      for (const int global : party.ranks) {
        const int rank = job_.layout.rank_numbered(global);
        if (rank != kNobody && asked.insert(rank).second) {
          const bool at_fault = std::ranges::binary_search(finding.ranks, global);
          ask({.party = &party, .rank = rank, .call = calls[rank]},
              finding.kind == FindingKind::hang && at_fault);
        }
      }
    }
  }

  void answer() {
    std::mutex pool_mutex;
    for_each_index(by_source_.size(), job_.workers, [&](std::size_t source, int /*worker*/) {
      std::vector<Question>& questions = by_source_[source];
      find_open_ranges(static_cast<int>(source), questions);
      if (!find_rows(static_cast<int>(source), questions)) {
        return;
      }
      const Stacks stacks = stacks_of(job_.layout.sources[source]->process());
      const std::lock_guard lock(pool_mutex);
      const StackNumbers numbers = job_.scan.sites.pool.add(stacks);
      for (Question& question : questions) {
        question.stack = numbers.of(question.stack);
      }
    });
  }

  void tell_parties() const {
    using Spot = std::tuple<Moment, std::string, std::optional<std::int64_t>>;
    std::map<Party*, std::map<Spot, std::vector<int>>> ranks_at;
    for (const std::vector<Question>& questions : by_source_) {
      for (const Question& question : questions) {
        for (const std::string& range : question.ranges) {
          if (!range.empty() || question.stack) {
            ranks_at[question.party][{question.moment, range, question.stack}].push_back(
                job_.layout.ranks[question.rank].global);
          }
        }
      }
    }
    for (auto& [party, places] : ranks_at) {
      std::vector<Whereabouts>& told = party->whereabouts;
      for (auto& [place, ranks] : places) {
        sort_unique(ranks);
        const auto& [moment, range, stack] = place;
        told.push_back({.moment = moment, .ranks = ranks, .range = range, .stack = stack});
      }
      keep_commonest(told);
    }
  }

 private:
  void ask(Question question, bool wants_its_end) {
    const RankScan& scanned = job_.scan.ranks[question.rank];
    std::vector<Question>& questions = by_source_[job_.layout.ranks[question.rank].source];
    if (question.call == nullptr) {
      question.moment = Moment::last_call;
      // The same call as in last_seen.
      if (!scanned.open_calls.empty()) {
        question.id = scanned.open_calls.front().id;
      } else if (scanned.last_call) {
        question.id = scanned.last_call->id;
      }
    }
    if (scanned.has_call_sites && (question.call != nullptr || question.id)) {
      questions.push_back(question);
    }
    if (wants_its_end || (question.call == nullptr && scanned.open_calls.empty())) {
      questions.push_back({.party = question.party, .rank = question.rank, .moment = Moment::end});
    }
  }

  // Whether any has a stack.
  bool find_rows(int source, std::span<Question> questions) const {
    auto open = std::ranges::count(questions, false, &Question::is_answered);
    if (open == 0) {
      return false;
    }
    RowSource& rows = *job_.layout.sources[source];
    rows.rewind();
    for (const Row* row = rows.next(); row != nullptr && open > 0; row = rows.next()) {
      const RowOwner owner = job_.layout.owner_of(source, *row);
      for (Question& question : questions) {
        if (!question.is_answered && is_about(question, owner, *row)) {
          question.is_answered = true;
          question.ranges = {std::string(row->range)};
          question.stack = row->stack;
          --open;
        }
      }
    }
    // That closes its file.
    rows.rewind();
    return std::ranges::any_of(questions,
                               [](const Question& one) { return one.stack.has_value(); });
  }

  void find_open_ranges(int source, std::span<Question> questions) const {
    if (std::ranges::count(questions, Moment::end, &Question::moment) == 0) {
      return;
    }
    std::map<std::int64_t, std::string> innermost;
    job_.layout.sources[source]->for_each_mark([&](const Mark& mark) {
      if (mark.type == Mark::Type::range && mark.is_open) {
        std::string& path = innermost[mark.thread];
        path = mark.path.size() > path.size() ? mark.path : path;
      }
    });
    for (Question& question : questions) {
      if (question.moment == Moment::end) {
        question.is_answered = true;
        for (const auto& [thread, path] : innermost) {
          question.ranges.push_back(path);
        }
      }
    }
  }

  static void keep_commonest(std::vector<Whereabouts>& places) {
    std::ranges::stable_sort(places, {}, [](const Whereabouts& place) {
      return std::pair(-std::ssize(place.ranks), place.ranks.front());
    });
    places.resize(std::min(places.size(), kMostPlacesOfParty));
    std::ranges::stable_sort(places, {}, &Whereabouts::moment);
  }

  ScannedJob& job_;
  std::vector<std::vector<Question>> by_source_;
};

}  // namespace

void add_whereabouts(ScannedJob& job, Result& result) {
  Inquiry inquiry(job);
  for (Finding& finding : result.findings) {
    if (finding.kind == FindingKind::hang || finding.kind == FindingKind::mismatch) {
      inquiry.ask_about(finding);
    }
  }
  inquiry.answer();
  inquiry.tell_parties();
  result.stacks = job.scan.sites.pool.stacks();
}

}  // namespace nccltap::analysis
