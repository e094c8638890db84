#include "tests/analysis/made_up_run.h"

#include <algorithm>
#include <numeric>

#include "analysis/analyse.h"

namespace nccltap::jobs {

Row& MadeUpProcess::call(CommId comm, std::int64_t start_ns, std::int64_t end_ns) {
  const Communicator* own = &*std::ranges::find(facts.communicators, comm, &Communicator::id);
  const auto before = std::ranges::find_if(rows.rbegin(), rows.rend(), [&](const Row& row) {
    return row.comm == own && row.kind == Kind::coll;
  });
  const std::int64_t id = rows.empty() ? 0 : rows.back().id + 1;
  return rows.emplace_back(Row{.id = id,
                               .comm = own,
                               .op = Op::all_reduce,
                               .timing = Timing::events,
                               .redop = RedOp::sum,
                               .dtype = DataType::float32,
                               .launch_ops = 1,
                               .seq = before == rows.rend() ? 0 : before->seq.value_or(0) + 1,
                               .count = 1024,
                               .bytes = 4096,
                               .launch = id,
                               .host_start_ns = kEpoch + start_ns,
                               .launch_return_ns = kEpoch + start_ns,
                               .gpu_start_ns = kEpoch + start_ns,
                               .gpu_dur_ns = end_ns - start_ns,
                               .gpu_share_ns = end_ns - start_ns});
}

Row& MadeUpProcess::transfer(Op op, int peer, std::int64_t seq, std::int64_t start_ns,
                             std::int64_t end_ns) {
  Row& row = call(kWorld, start_ns, end_ns);
  row.kind = Kind::p2p;
  row.op = op;
  row.peer = peer;
  row.seq = seq;
  return row;
}

Row& MadeUpProcess::unfinished(CommId comm, std::int64_t called_ns, Status status) {
  Row& row = call(comm, called_ns, called_ns);
  row.status = status;
  row.gpu_dur_ns.reset();
  row.gpu_share_ns.reset();
  if (status != Status::running && status != Status::aborted) {
    row.gpu_start_ns.reset();
    row.timing = Timing::none;
  }
  return row;
}

MadeUpRun::MadeUpRun(int ranks) : processes_(ranks) {
  constexpr std::size_t kMostCommunicators = 8;
  std::vector<int> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  for (const int rank : all) {
    Process& process = processes_[rank].facts;
    process = {.host = "node0",
               .start_ns = kEpoch,
               .rank = rank,
               .world_size = ranks,
               .heartbeat_ns = kEpoch + (100 * kSecond)};
    // Rows point into it.
    process.communicators.reserve(kMostCommunicators);
  }
  add_communicator(kWorld, all);
}

void MadeUpRun::add_communicator(CommId id, const std::vector<int>& members) {
  const auto size = static_cast<int>(members.size());
  for (int member = 0; member < size; ++member) {
    processes_[members[member]].facts.communicators.push_back(
        {.id = id, .rank = member, .size = size, .global_rank = members[member]});
  }
}

void MadeUpRun::warm_up(int calls) {
  for (MadeUpProcess& process : processes_) {
    for (int call = 0; call < calls; ++call) {
      process.call(kWorld, call * 10 * kMillisecond, ((call * 10) + 1) * kMillisecond);
    }
  }
}

std::vector<RowSource*> MadeUpRun::sources() {
  std::vector<RowSource*> found;
  for (int rank = 0; rank < std::ssize(processes_); ++rank) {
    if (std::ranges::count(lost_, rank) == 0) {
      found.push_back(&processes_[rank]);
    }
  }
  return found;
}

analysis::Result MadeUpRun::analyse(const analysis::Options& options) {
  return analysis::analyse(analysis::find_runs(sources()).back(), options);
}

std::vector<AnnotatedRow> MadeUpRun::annotate() {
  std::vector<AnnotatedRow> rows;
  analysis::annotate(
      analysis::find_runs(sources()).back(), {},
      [&](const Process& process, const Row& row, const analysis::Annotation& annotation) {
        rows.push_back({global_rank_of(process, row).value_or(0), row, annotation});
      });
  std::ranges::stable_sort(rows, {}, &AnnotatedRow::rank);
  return rows;
}

bool has_note(const analysis::Result& result, analysis::NoteTopic topic) {
  return std::ranges::count(result.notes, topic, &analysis::Note::topic) > 0;
}

}  // namespace nccltap::jobs
