#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "analysis/annotate.h"
#include "analysis/result.h"
#include "model/numbers.h"
#include "model/row.h"

namespace nccltap::jobs {

// Times in tests count from here.
inline constexpr std::int64_t kEpoch = 1'750'000'000 * kSecond;
inline constexpr CommId kWorld = 1;

class MadeUpProcess final : public RowSource {
 public:
  [[nodiscard]] const Process& process() const override { return facts; }
  [[nodiscard]] const Row* next() override {
    return next_ < rows.size() ? &rows[next_++] : nullptr;
  }
  void rewind() override { next_ = 0; }

  // A timed AllReduce of 1024 floats with the communicator's next seq, called as it started.
  Row& call(CommId comm, std::int64_t start_ns, std::int64_t end_ns);
  Row& transfer(Op op, int peer, std::int64_t seq, std::int64_t start_ns, std::int64_t end_ns);
  Row& unfinished(CommId comm, std::int64_t called_ns, Status status);

  Process facts;
  std::deque<Row> rows;

 private:
  std::size_t next_ = 0;
};

struct AnnotatedRow {
  int rank = 0;
  Row row;
  analysis::Annotation annotation;
};

// Ranks on one host that share the communicator kWorld, and were alive for 100 s.
class MadeUpRun {
 public:
  explicit MadeUpRun(int ranks);

  [[nodiscard]] MadeUpProcess& operator[](int rank) { return processes_[rank]; }
  void add_communicator(CommId id, const std::vector<int>& members);
  void lose_file_of(int rank) { lost_.push_back(rank); }
  // That many punctual AllReduces on kWorld, 10 ms apart.
  void warm_up(int calls);

  [[nodiscard]] std::vector<RowSource*> sources();
  [[nodiscard]] analysis::Result analyse(const analysis::Options& options = {});
  [[nodiscard]] std::vector<AnnotatedRow> annotate();

 private:
  std::deque<MadeUpProcess> processes_;
  std::vector<int> lost_;
};

[[nodiscard]] bool has_note(const analysis::Result& result, analysis::NoteTopic topic);

}  // namespace nccltap::jobs
