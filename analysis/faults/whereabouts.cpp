#include "analysis/faults/whereabouts.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/faults/call_history.h"
#include "analysis/faults/shared_places.h"
#include "model/program_facts.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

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

// The times are the process's own. A stall that is over counts if it filled most of the trouble.
void add_stalls(std::span<const Stall> stalls, std::int64_t since_ns, std::int64_t end_ns,
                Question& question) {
  const Stall& last = stalls.back();
  if (end_ns - last.until_ns >
      std::max<std::int64_t>(last.until_ns - std::max(since_ns, last.since_ns), 0)) {
    return;
  }
  for (const Stall& stall : stalls) {
    if (stall.until_ns >= std::min(since_ns, end_ns)) {
      const bool is_at_end = &stall == &last && stall.until_ns >= end_ns;
      question.answers.push_back({.moment = is_at_end ? Moment::end : Moment::stall,
                                  .stack = stall.stacks.front(),
                                  .waits_for_gpu = stall.waits_for_gpu});
    }
  }
  for (std::size_t thread = 1; question.is_thorough && thread < last.stacks.size(); ++thread) {
    question.answers.push_back({.moment = Moment::other_thread, .stack = last.stacks[thread]});
  }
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
      const std::lock_guard lock(pool_mutex);
      const StackNumbers& numbers =
          job_.scan.sites.pool.add(job_.layout.sources[source]->process());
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
      party->whereabouts = shared_places(std::move(of_ranks), job_.scan.sites.pool.stacks());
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
    const Process& process = job_.layout.sources[source]->process();
    const std::vector<Stall> stalls = stalls_of(process);
    for (Question& question : questions) {
      if (question.moment == Moment::end && !stalls.empty()) {
        const int host = job_.layout.ranks[question.rank].host;
        const std::int64_t since = question.since_ns.value_or(0);
        add_stalls(stalls, since - job_.clocks.offset(host, since),
                   process.heartbeat_ns.value_or(0), question);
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
