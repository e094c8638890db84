// write-splits FOLDER RANKS SPLITS destroy|keep: writes the journals of a job that again and again
// splits a communicator from its world, sums a few tensors on it, and destroys or keeps it.

#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "journal/block_builder.h"
#include "model/hash.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap::journal {
namespace {

constexpr Field kUnixStart = 1'750'000'000'000'000'000;
constexpr Field kFirstPid = 1000;
constexpr CommId kWorld = 0x1234;
constexpr int kRanksPerHost = 4;
constexpr int kCallsOnEach = 4;
constexpr Field kRound = 10 * kMillisecond;

class SplittingRank {
 public:
  SplittingRank(int rank, int ranks) : rank_(rank), ranks_(ranks) {
    const std::string name = host();
    BlockBuilder facts(BlockKind::facts, bytes_);
    facts.add(Identity{.start_ns = kUnixStart,
                       .pid = kFirstPid + rank,
                       .launcher_rank = rank,
                       .launcher_world_size = ranks,
                       .text = name});
    facts.add(Note{.device = kNone, .text = "nccltap_version=0"});
    facts.seal();
    make(1, kWorld, Op::comm_init_rank, "");
  }

  void run_round(int round, bool destroys) {
    const Field comm = round + 2;
    now_ = (round + 1) * kRound;
    make(comm, hash_combine(kWorld, round), Op::comm_split,
         "parent=" + name_of_comm(kWorld) + " color=0 key=" + std::to_string(rank_));
    for (int seq = 0; seq < kCallsOnEach; ++seq) {
      all_reduce(comm, seq);
    }
    calls_.seal();
    if (destroys) {
      BlockBuilder facts(BlockKind::facts, bytes_);
      facts.add(setup(Op::comm_destroy, comm, ""));
      facts.seal();
    }
  }

  void exit_into(const std::filesystem::path& folder) {
    BlockBuilder pulse(BlockKind::pulse, bytes_);
    pulse.add(Pulse{.time = now_, .calls_written = calls_.calls_sealed(), .exited = 1});
    pulse.seal();
    std::filesystem::create_directories(folder / host());
    const std::filesystem::path file =
        folder / host() /
        ("rank" + std::to_string(rank_) + ".pid" + std::to_string(kFirstPid + rank_) +
         ".20250615-150640-000000.tap");
    if (!(std::ofstream(file, std::ios::binary) << bytes_ << std::flush)) {
      throw std::runtime_error("cannot write " + file.string());
    }
  }

 private:
  [[nodiscard]] std::string host() const { return "node" + std::to_string(rank_ / kRanksPerHost); }

  void all_reduce(Field comm, int seq) {
    const Field id = next_id_++;
    calls_.add(Call{.start = now_,
                    .duration = 10 * kMicrosecond,
                    .count = 1024,
                    .op = static_cast<Field>(Op::all_reduce),
                    .comm = comm,
                    .seq = seq,
                    .dtype = static_cast<Field>(DataType::float32),
                    .id = id,
                    .watch = static_cast<Field>(Watch::timed),
                    .flags = seq == 0 ? flag::kFirstUse : 0});
    calls_.add(Progress{.start = now_ + (20 * kMicrosecond),
                        .duration = 100 * kMicrosecond,
                        .id = id,
                        .stage = static_cast<Field>(Stage::ended_timed)});
    now_ += kMillisecond;
  }

  Setup setup(Op op, Field comm, std::string_view text) {
    now_ += kMillisecond;
    return {.id = next_id_++,
            .start = now_ - kMillisecond,
            .duration = kMillisecond,
            .op = static_cast<Field>(op),
            .comm = comm,
            .text = text};
  }

  void make(Field index, CommId id, Op op, const std::string& text) {
    BlockBuilder facts(BlockKind::facts, bytes_);
    facts.add(Comm{.index = index,
                   .id = static_cast<Field>(id),
                   .rank = rank_,
                   .size = ranks_,
                   .device = rank_ % kRanksPerHost});
    facts.add(setup(op, index, text));
    facts.seal();
  }

  int rank_;
  int ranks_;
  std::string bytes_ = file_header();
  BlockBuilder calls_{BlockKind::calls, bytes_};
  Field next_id_ = 0;
  Field now_ = 0;
};

}  // namespace
}  // namespace nccltap::journal

int main(int argc, char** argv) {
  try {
    const int ranks = argc == 5 ? nccltap::parse_integer<int>(argv[2]).value_or(0) : 0;
    const int splits = argc == 5 ? nccltap::parse_integer<int>(argv[3]).value_or(0) : 0;
    if (ranks <= 0 || splits <= 0) {
      std::cerr << "usage: write-splits FOLDER RANKS SPLITS destroy|keep\n";
      return 2;
    }
    for (int rank = 0; rank < ranks; ++rank) {
      nccltap::journal::SplittingRank process(rank, ranks);
      for (int round = 0; round < splits; ++round) {
        process.run_round(round, std::string_view(argv[4]) == "destroy");
      }
      process.exit_into(argv[1]);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
