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

#include "analysis/faults/call_history.h"
#include "analysis/numbers/arithmetic.h"
#include "model/program_facts.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostPlacesOfMoment = 16;

// What is asked about one rank of one party, and then the answers.
struct Question {
  Party* party = nullptr;
  int rank = 0;
  Moment moment = Moment::call;
  // The call in the finding's operation, or else the id of the row in which it was last seen.
  const PartyCall* call = nullptr;
  std::optional<std::int64_t> id;
  // For Moment::end: when the trouble began, and whether all threads and their ranges are wanted.
  std::optional<std::int64_t> since_ns;
  bool is_thorough = false;

  bool is_answered = false;
  std::vector<Whereabouts> answers;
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

bool has_a_stack(const Question& question) {
  return std::ranges::any_of(question.answers,
                             [](const Whereabouts& answer) { return answer.stack.has_value(); });
}

// Ranks at one line share a place, however they came there.
std::vector<Whereabouts> gathered(std::span<const Whereabouts> answers, const Stacks& stacks) {
  using Stack = std::optional<std::int64_t>;
  std::map<std::tuple<Moment, std::string, Stack>, std::vector<int>> by_stack;
  for (const Whereabouts& answer : answers) {
    const bool has_frames = answer.stack && !stacks.frames.at(*answer.stack).empty();
    if (has_frames || !answer.range.empty()) {
      by_stack[{answer.moment, answer.range, has_frames ? answer.stack : std::nullopt}].push_back(
          answer.ranks.front());
    }
  }
  std::vector<Whereabouts> places;
  for (auto& [key, ranks] : by_stack) {
    const auto& [moment, range, stack] = key;
    sort_unique(ranks);
    places.push_back({.moment = moment,
                      .ranks = ranks,
                      .range = range,
                      .stack = stack,
                      .site = leading_site_of(python_frames_of(stacks, stack.value_or(kNobody)))});
  }
  // The pool's numbers depend on the order in which processes were read, so they decide nothing.
  const auto order_of = [](const Whereabouts& place) {
    return std::tuple(place.moment, -std::ssize(place.ranks), place.ranks.front(), place.range,
                      place.site);
  };
  std::ranges::sort(places, {}, order_of);
  std::map<std::tuple<Moment, std::string, Site>, std::size_t> by_site;
  std::vector<Whereabouts> shared;
  for (Whereabouts& place : places) {
    const std::size_t index =
        place.site ? by_site.try_emplace({place.moment, place.range, *place.site}, shared.size())
                         .first->second
                   : shared.size();
    if (index == shared.size()) {
      shared.push_back(std::move(place));
    } else {
      shared[index].ranks.insert(shared[index].ranks.end(), place.ranks.begin(), place.ranks.end());
    }
  }
  for (Whereabouts& place : shared) {
    sort_unique(place.ranks);
  }
  std::ranges::sort(shared, {}, order_of);
  std::map<Moment, std::size_t> counts;
  std::erase_if(shared, [&](const Whereabouts& place) {
    return ++counts[place.moment] > kMostPlacesOfMoment;
  });
  return shared;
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
          ask({.party = &party, .rank = rank, .call = calls[rank]}, finding, at_fault);
        }
      }
    }
  }

  void answer() {
    std::mutex pool_mutex;
    for_each_index(by_source_.size(), job_.workers, [&](std::size_t source, int /*worker*/) {
      std::vector<Question>& questions = by_source_[source];
      find_rows(static_cast<int>(source), questions);
      find_stalls(static_cast<int>(source), questions);
      add_open_ranges(static_cast<int>(source), questions);
      if (std::ranges::none_of(questions, has_a_stack)) {
        return;
      }
      const Stacks stacks = stacks_of(job_.layout.sources[source]->process());
      const std::lock_guard lock(pool_mutex);
      const StackNumbers numbers = job_.scan.sites.pool.add(stacks);
      for (Question& question : questions) {
        for (Whereabouts& answer : question.answers) {
          answer.stack = numbers.of(answer.stack);
        }
      }
    });
  }

  void tell_parties() const {
    std::map<Party*, std::vector<Whereabouts>> answers;
    for (const std::vector<Question>& questions : by_source_) {
      for (const Question& question : questions) {
        for (Whereabouts answer : question.answers) {
          answer.ranks = {job_.layout.ranks[question.rank].global};
          answers[question.party].push_back(std::move(answer));
        }
      }
    }
    for (auto& [party, of_ranks] : answers) {
      party->whereabouts = gathered(of_ranks, job_.scan.sites.pool.stacks());
    }
  }

 private:
  void ask(Question question, const Finding& finding, bool is_at_fault) {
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
    const bool is_hang = finding.kind == FindingKind::hang;
    const bool is_outside = question.call == nullptr && scanned.open_calls.empty();
    if (is_hang || is_outside) {
      questions.push_back({.party = question.party,
                           .rank = question.rank,
                           .moment = Moment::end,
                           .since_ns = finding.time_ns,
                           .is_thorough = is_at_fault || is_outside,
                           .is_answered = true});
    }
  }

  void find_rows(int source, std::span<Question> questions) const {
    auto open = std::ranges::count(questions, false, &Question::is_answered);
    if (open == 0) {
      return;
    }
    RowSource& rows = *job_.layout.sources[source];
    rows.rewind();
    for (const Row* row = rows.next(); row != nullptr && open > 0; row = rows.next()) {
      const RowOwner owner = job_.layout.owner_of(source, *row);
      for (Question& question : questions) {
        if (!question.is_answered && is_about(question, owner, *row)) {
          question.is_answered = true;
          question.answers = {
              {.moment = question.moment, .range = std::string(row->range), .stack = row->stack}};
          --open;
        }
      }
    }
    // That closes its file.
    rows.rewind();
  }

  void find_stalls(int source, std::span<Question> questions) const {
    const std::vector<Stall> stalls = stalls_of(job_.layout.sources[source]->process());
    for (Question& question : questions) {
      const int host = job_.layout.ranks[question.rank].host;
      for (const Stall& stall : stalls) {
        if (question.moment != Moment::end ||
            job_.clocks.aligned(host, stall.until_ns) < question.since_ns) {
          continue;
        }
        const bool is_last = &stall == &stalls.back();
        question.answers.push_back(
            {.moment = is_last ? Moment::end : Moment::stall, .stack = stall.stacks.front()});
        for (std::size_t thread = 1;
             is_last && question.is_thorough && thread < stall.stacks.size(); ++thread) {
          question.answers.push_back(
              {.moment = Moment::other_thread, .stack = stall.stacks[thread]});
        }
      }
    }
  }

  void add_open_ranges(int source, std::span<Question> questions) const {
    if (std::ranges::none_of(questions, &Question::is_thorough)) {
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
      if (!question.is_thorough) {
        continue;
      }
      const auto stalled = std::ranges::find(question.answers, Moment::end, &Whereabouts::moment);
      // Of several threads with ranges, nothing shows which is the training thread.
      if (stalled != question.answers.end() && innermost.size() == 1) {
        stalled->range = innermost.begin()->second;
        continue;
      }
      for (const auto& [thread, path] : innermost) {
        question.answers.push_back({.moment = Moment::end, .range = path});
      }
    }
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
  for (Finding& finding : result.findings) {
    add_call_history(job, finding);
  }
  result.stacks = job.scan.sites.pool.stacks();
}

}  // namespace nccltap::analysis
