#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "journal/segments.h"
#include "model/row.h"

namespace nccltap::journal {

// Whether a file that begins with these bytes (16 are enough) is a journal, of any format.
[[nodiscard]] bool has_signature(std::string_view head);

// STEM.tap, for any of STEM.tap, STEM.1.tap, STEM.2.tap and so on.
[[nodiscard]] std::filesystem::path first_segment_of(const std::filesystem::path& segment);

// The rows of one process's journal, as far as it was written when this was made. It keeps no
// file open between calls, and buffers little, so thousands can be read side by side.
class Reader final : public RowSource {
 public:
  // Takes any one segment and finds the others. Reads around damage, and reports it in
  // Process::damage. Throws InputError if nothing is usable, or the format is newer.
  explicit Reader(const std::filesystem::path& segment);
  // The same, with what find_segments() has just given for it.
  Reader(const std::filesystem::path& segment, std::vector<Segment> found);
  // Of exactly these segments.
  explicit Reader(std::vector<Segment> segments);
  ~Reader() override;

  [[nodiscard]] const Process& process() const override;
  [[nodiscard]] const Row* next() override;
  void rewind() override;
  void for_each_mark(const MarkVisitor& visit) const override;
  [[nodiscard]] HostSamples samples() const override;

  // How many calls it holds, those on communicators' set-up aside.
  [[nodiscard]] std::int64_t call_count() const;

  // Rewinds, and from now on gives the set-up rows and at most that many of the newest calls.
  // The rest count as dropped.
  void keep_newest(std::int64_t calls);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace nccltap::journal
