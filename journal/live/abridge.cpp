#include "journal/live/abridge.h"

#include <algorithm>
#include <concepts>
#include <unordered_set>
#include <utility>

#include "journal/block_builder.h"
#include "journal/block_cursor.h"
#include "journal/record_parser.h"

namespace nccltap::journal {
namespace {

template <typename Record, typename... Types>
concept OneOf = (std::same_as<Record, Types> || ...);

template <typename Visitor>
void visit_records(const Segment& segment, Visitor&& visit) {
  BlockCursor cursor({&segment, 1});
  while (const std::optional<Block> block = cursor.next()) {
    RecordParser(block->payload).visit_all(visit);
  }
}

// A group's members share one measurement, so none can be read without the rest.
KeptCalls with_whole_groups(const Segment& calls, KeptCalls kept) {
  std::unordered_set<Field> groups;
  std::vector<std::pair<Field, Field>> others;
  visit_records(calls, [&](const OneOf<Call, Return> auto& record) {
    if (record.watch != static_cast<Field>(Watch::grouped)) {
      return;
    }
    if (kept.contains(record.id)) {
      groups.insert(record.group);
    } else {
      others.emplace_back(record.id, record.group);
    }
  });
  for (const auto& [id, group] : others) {
    if (groups.contains(group)) {
      kept.older.push_back(id);
    }
  }
  std::ranges::sort(kept.older);
  return kept;
}

class Copier {
 public:
  Copier(KeptCalls kept, Abridged& copy)
      : kept_(std::move(kept)), copy_(copy), builder_(BlockKind::calls, copy.bytes) {}

  void operator()(const Call& call) {
    if (!kept_.contains(call.id)) {
      copy_.left_calls_out = true;
      return;
    }
    builder_.add(call);
    copy_.ids.push_back(call.id);
    copy_.comm_indices.insert(call.comm);
    follows_a_call_ = true;
  }

  void operator()(const OneOf<Return, Launch, Progress, Kernel, Failure> auto& record) {
    if (kept_.contains(record.id)) {
      builder_.add(record);
    }
  }

  void operator()(const Gap& gap) {
    if (std::exchange(follows_a_call_, false)) {
      builder_.add(gap);
    }
  }

  void finish() { builder_.seal(); }

 private:
  KeptCalls kept_;
  Abridged& copy_;
  BlockBuilder builder_;
  bool follows_a_call_ = false;
};

}  // namespace

Abridged abridge(const Segment& calls, const KeptCalls& kept) {
  Abridged copy{.bytes = file_header()};
  Copier copier(with_whole_groups(calls, kept), copy);
  visit_records(calls, copier);
  copier.finish();
  copy.bytes.shrink_to_fit();
  std::ranges::sort(copy.ids);
  return copy;
}

}  // namespace nccltap::journal
