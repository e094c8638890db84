#include "core/op_log.h"

#include <array>

#include "core/immortal.h"
#include "core/log.h"

namespace gpusim {
namespace {

constexpr std::array kStateNames{"calling",  "queued",  "running",  "done",     "aborted",
                                 "captured", "skipped", "rejected", "discarded"};

struct TimeField {
  const char* key;
  Time OpTimes::*member;
};

constexpr auto kTimeFields = std::to_array<TimeField>({
    {"called_ns", &OpTimes::called},
    {"enqueued_ns", &OpTimes::enqueued},
    {"head_ns", &OpTimes::head},
    {"start_ns", &OpTimes::start},
    {"arrived_ns", &OpTimes::arrived},
    {"end_ns", &OpTimes::end},
    {"launch_end_ns", &OpTimes::launch_end},
});

struct Ops {
  std::int64_t next_id = 0;
  std::vector<OpRecordPtr> watched;
};

OpTimes times_up_to(OpTimes times, Time moment) {
  for (const TimeField& field : kTimeFields) {
    Time& time = times.*field.member;
    time = time <= moment ? time : kNever;
  }
  return times;
}

OpState state_given(const OpRecord& record, const OpTimes& passed) {
  if (record.state != OpState::queued || passed.head == kNever)
    return record.state;
  if (passed.launch_end == kNever)
    return OpState::running;
  return record.aborted ? OpState::aborted : OpState::done;
}

OpSnapshot snapshot(const OpRecord& record, OpState state, OpTimes passed) {
  for (const TimeField& field : kTimeFields) {
    Time& time = passed.*field.member;
    time = time == kNever ? kNever : unix_time(time);
  }
  OpSnapshot copy{record};
  copy.record.state = state;
  copy.record.times = passed;
  return copy;
}

}  // namespace

OpRecordPtr add_op(const OpRecord& fields) {
  auto record = std::make_shared<OpRecord>(fields);
  record->id = immortal<Ops>().next_id++;
  record->watched = false;
  record->last_written.reset();
  op_changed(record);
  return record;
}

void op_changed(const OpRecordPtr& record) {
  if (!record || record->watched)
    return;
  record->watched = true;
  immortal<Ops>().watched.push_back(record);
  log_changed();
}

std::vector<OpSnapshot> take_changed_ops() {
  const Time moment = now();
  std::vector<OpRecordPtr>& watched = immortal<Ops>().watched;
  std::vector<OpSnapshot> changed;
  changed.reserve(watched.size());
  for (const OpRecordPtr& record : watched) {
    const OpTimes passed = times_up_to(record->times, moment);
    const std::pair seen{state_given(*record, passed), passed};
    if (record->last_written != seen)
      changed.push_back(snapshot(*record, seen.first, passed));
    record->last_written = seen;
    record->watched = passed != record->times;
  }
  std::erase_if(watched, [](const OpRecordPtr& record) { return !record->watched; });
  return changed;
}

void forget_ops_after_fork() {
  immortal<Ops>().watched.clear();
}

JsonLine OpSnapshot::line() const {
  const auto of_member = [&](int OpMember::*field) {
    return record.member ? std::optional((*record.member).*field) : std::nullopt;
  };
  JsonLine line("op");
  line.number("id", record.id)
      .text("comm", record.member ? hex(record.member->comm) : "")
      .number("rank", of_member(&OpMember::rank))
      .number("size", of_member(&OpMember::size))
      .number("global_rank", of_member(&OpMember::global_rank))
      .number("device", of_member(&OpMember::device))
      .text("library", record.library)
      .text("op", record.op)
      .unsigned_number("count", record.count)
      .text("dtype", record.dtype)
      .text("redop", record.redop)
      .number("root", record.root)
      .number("peer", record.peer)
      .unsigned_number("stream", record.stream)
      .number("thread", record.thread)
      .number("group", record.group)
      .number("launch", record.launch)
      .number("replay", record.replay)
      .text("state", kStateNames.at(static_cast<std::size_t>(record.state)))
      .text("algo", record.algo)
      .text("proto", record.proto);
  for (const TimeField& field : kTimeFields) {
    const Time time = record.times.*field.member;
    line.number(field.key, time == kNever ? std::nullopt : std::optional(time));
  }
  return line;
}

}  // namespace gpusim
