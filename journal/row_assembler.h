#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "journal/records.h"
#include "journal/row_filling.h"
#include "journal/survey.h"

namespace nccltap::journal {

// Joins the records about each call, and gives the rows back in the order of their ids.
class RowAssembler {
 public:
  explicit RowAssembler(const Survey& survey) : survey_(survey) {}

  void operator()(const Call& record);
  void operator()(const Return& record);
  void operator()(const Launch& record);
  void operator()(const Progress& record);
  void operator()(const Kernel& record);
  void operator()(const Failure& record);
  void operator()(const Gap& /*record*/) { note_gap(); }

  // Records were lost here.
  void note_gap();
  // There are no more records: what is open stays as it is.
  void finish();

  // The next row, if it is complete. Valid until the next call of anything here.
  [[nodiscard]] const Row* take();

 private:
  using CallPointer = std::unique_ptr<OpenCall>;

  struct Group {
    std::vector<OpenCall*> members;
    std::vector<OpenCall*> leaders;
    bool closed = false;
  };

  [[nodiscard]] OpenCall* find(Field id) const;
  void insert(CallPointer call);
  template <typename Record>
  void apply_return(OpenCall& call, const Record& record);
  void settle_if_over(OpenCall& call);
  void settle_group_if_over(Field group_id);
  [[nodiscard]] bool awaits_kernel(const OpenCall& call) const;
  [[nodiscard]] CallPointer next_complete();
  template <typename Action>
  void for_each_open(Action action);

  const Survey& survey_;
  std::deque<CallPointer> window_;
  // Calls that stayed open so long that the window moved on, and those of them now settled.
  std::map<Field, CallPointer> overtaken_;
  std::deque<Field> overtaken_and_settled_;
  std::map<Field, Group> groups_;
  std::vector<CallPointer> spare_;
  CallPointer given_;
  std::optional<Field> failure_id_;
  std::string failure_text_;
  std::int64_t latest_call_ns_ = 0;
  bool finished_ = false;
};

}  // namespace nccltap::journal
