#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "journal/group_settler.h"
#include "journal/open_call.h"
#include "journal/records.h"
#include "journal/survey.h"
#include "model/row.h"

namespace nccltap::journal {

// Joins the records about each call, and gives the rows back in the order of their ids.
class RowAssembler {
 public:
  explicit RowAssembler(const Survey& survey) : survey_(survey), settler_(survey) {}

  void operator()(const Call& record);
  void operator()(const Return& record);
  void operator()(const Launch& record);
  void operator()(const Progress& record);
  void operator()(const Kernel& record);
  void operator()(const Failure& record);
  void operator()(const Gap& /*record*/) { note_gap(); }

  // Records were lost here.
  void note_gap() { ++gaps_; }
  // How many calls may wait behind an open one before they overtake it.
  void set_window(std::size_t calls) { longest_window_ = calls; }
  // There are no more records: what is open stays as it is.
  void finish();

  // The next row, if it is complete. Valid until the next take().
  [[nodiscard]] const Row* take();

 private:
  using CallPointer = std::unique_ptr<OpenCall>;

  struct Group {
    std::vector<OpenCall*> members;
    // Those whose brackets may still change.
    std::vector<OpenCall*> leaders;
    FailureText failure;
    bool closed = false;
    bool is_whole = true;
  };

  [[nodiscard]] OpenCall* find(Field id) const;
  void insert(CallPointer call);
  template <typename Record>
  void apply_return(OpenCall& call, const Record& record);
  void join_group(OpenCall& call, Field group_id, Field leader_id);
  void settle_if_over(OpenCall& call);
  void settle_group_if_over(std::map<Field, Group>::iterator place);
  void note_settled(const OpenCall& call);
  [[nodiscard]] bool awaits_kernel(const OpenCall& call) const;
  [[nodiscard]] CallPointer next_complete();

  const Survey& survey_;
  GroupSettler settler_;
  std::deque<CallPointer> window_;
  std::size_t longest_window_ = 0;
  // Calls that stayed open so long that the window moved on, and those of them now settled.
  std::map<Field, CallPointer> overtaken_;
  std::deque<Field> overtaken_and_settled_;
  std::map<Field, Group> groups_;
  std::vector<CallPointer> spare_;
  Row row_;
  std::string info_;
  std::optional<Field> failure_id_;
  FailureText failure_;
  std::uint32_t gaps_ = 0;
  std::int64_t latest_call_ns_ = 0;
  bool finished_ = false;
};

}  // namespace nccltap::journal
