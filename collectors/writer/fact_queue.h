#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "journal/block_builder.h"
#include "journal/records.h"
#include "model/process.h"

namespace nccltap {

// The slow way to the writer, for what is rare and has text: facts, communicators, their set-up,
// and error messages. Its lock is never held over I/O or a call into NCCL or the driver.
class FactQueue {
 public:
  void note(std::string_view name, std::string_view value, std::optional<int> device = {});
  void note(const Fact& fact) { note(fact.name, fact.value, fact.device); }
  void add(const journal::Comm& comm);
  void add(const journal::Setup& setup);
  void add(const journal::Path& path);
  // False if there is no room.
  [[nodiscard]] bool add(std::span<const journal::GraphCall> calls);
  // Whole ones, of any kind but calls.
  void add_blocks(std::string_view blocks);
  // The same small number for the same text; 0 for none, or once there are too many.
  [[nodiscard]] std::uint8_t name(std::string_view text);
  void add_failure(std::int64_t id, std::string_view text);

  // For the writer.

  // Appends the blocks made since the last time.
  void take_blocks(std::string& bytes);
  [[nodiscard]] std::string take_failure(std::int64_t id);
  // For naming the file. Nothing until there has been a set-up call.
  [[nodiscard]] std::optional<Communicator> first_communicator();
  [[nodiscard]] std::int64_t calls_dropped();

 private:
  [[nodiscard]] bool is_full() const;

  std::mutex mutex_;
  std::string bytes_;
  journal::BlockBuilder facts_{journal::BlockKind::facts, bytes_};
  // Many rows depend on a communicator and on its abort, so those are written again in a later
  // block.
  std::string copy_bytes_;
  std::string due_copies_;
  journal::BlockBuilder copies_{journal::BlockKind::facts, copy_bytes_};
  std::map<std::string, std::uint8_t, std::less<>> names_;
  std::map<std::int64_t, std::string> failures_;
  std::optional<Communicator> first_;
  bool has_setup_ = false;
  std::set<std::int64_t> dropped_setups_;
  std::int64_t setups_dropped_ = 0;
};

}  // namespace nccltap
