#include "journal/live/abridge_facts.h"

#include <optional>

#include "journal/block_builder.h"
#include "journal/block_cursor.h"
#include "journal/record_parser.h"
#include "model/gone_communicators.h"

namespace nccltap::journal {
namespace {

class FactCopier {
 public:
  FactCopier(const std::map<Field, CommId>& forgotten, std::map<CommId, int>& splits,
             std::string& copy)
      : forgotten_(forgotten), splits_(splits), builder_(BlockKind::facts, copy) {}

  template <typename Record>
  void operator()(const Record& record) {
    builder_.add(record);
  }

  void operator()(const Comm& comm) {
    if (!forgotten_.contains(comm.index)) {
      builder_.add(comm);
    }
  }

  void operator()(const Setup& setup) {
    if (!forgotten_.contains(setup.comm)) {
      builder_.add(setup);
    } else if (setup.op == static_cast<Field>(Op::comm_split) && counted_.insert(setup.id).second) {
      ++splits_[parent_named_in(setup.text).value_or(0)];
    }
  }

  void seal() { builder_.seal(); }

 private:
  const std::map<Field, CommId>& forgotten_;
  std::map<CommId, int>& splits_;
  std::set<Field> counted_;
  BlockBuilder builder_;
};

}  // namespace

std::string abridge_facts(const Segment& facts, const std::unordered_set<CommId>& gone,
                          const std::set<Field>& in_use, std::map<CommId, int>& forgotten_splits) {
  std::map<Field, CommId> forgotten;
  BlockCursor finder({&facts, 1});
  while (const std::optional<Block> block = finder.next()) {
    RecordParser(block->payload).visit_all([&](const Comm& comm) {
      if (gone.contains(static_cast<CommId>(comm.id)) && !in_use.contains(comm.index)) {
        forgotten[comm.index] = static_cast<CommId>(comm.id);
      }
    });
  }

  std::string copy = file_header();
  FactCopier copier(forgotten, forgotten_splits, copy);
  BlockCursor cursor({&facts, 1});
  for (bool has_more = true; has_more;) {
    const std::optional<Block> block = cursor.next();
    if (cursor.take_loss() != Loss::none) {
      copier.seal();
      copy += kLostFacts;
    }
    has_more = block.has_value();
    RecordParser(has_more ? block->payload : "").visit_all(copier);
  }
  copier.seal();
  for (const auto& [index, id] : forgotten) {
    forgotten_splits.erase(id);
  }
  return copy;
}

}  // namespace nccltap::journal
