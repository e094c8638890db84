#include <limits>
#include <vector>

#include "catch_compat.h"
#include "model/bandwidth.h"
#include "model/comm_aliases.h"
#include "model/global_rank.h"
#include "model/hash.h"

namespace nccltap {
namespace {

Row timed(Op op, const Communicator& comm, std::int64_t bytes, std::int64_t duration) {
  return {.comm = &comm, .kind = kind_of(op), .op = op, .bytes = bytes, .gpu_dur_ns = duration};
}

std::vector<Row> apportioned(std::vector<Row> rows) {
  std::vector<Row*> pointers;
  pointers.reserve(rows.size());
  for (Row& row : rows) {
    pointers.push_back(&row);
  }
  apportion_launch(pointers);
  return rows;
}

Process ranked(LauncherRank launcher, std::vector<Communicator> communicators) {
  Process process{.communicators = std::move(communicators)};
  assign_global_ranks(launcher, process);
  return process;
}

TEST_CASE("sizes and bandwidths are those of nccl-tests") {
  struct Case {
    Op op;
    int ranks;
    std::int64_t bytes;
    double algbw;
    double busbw;
  };
  // A million floats in 2 ms, by the GetBw function of each of its programs.
  const std::vector<Case> cases{{Op::all_reduce, 1, 4'000'000, 2, 0},
                                {Op::all_reduce, 2, 4'000'000, 2, 2},
                                {Op::all_reduce, 8, 4'000'000, 2, 3.5},
                                {Op::broadcast, 1, 4'000'000, 2, 2},
                                {Op::broadcast, 2, 4'000'000, 2, 2},
                                {Op::broadcast, 8, 4'000'000, 2, 2},
                                {Op::reduce, 1, 4'000'000, 2, 2},
                                {Op::reduce, 2, 4'000'000, 2, 2},
                                {Op::reduce, 8, 4'000'000, 2, 2},
                                {Op::all_gather, 1, 4'000'000, 2, 0},
                                {Op::all_gather, 2, 8'000'000, 4, 2},
                                {Op::all_gather, 8, 32'000'000, 16, 14},
                                {Op::reduce_scatter, 1, 4'000'000, 2, 0},
                                {Op::reduce_scatter, 2, 8'000'000, 4, 2},
                                {Op::reduce_scatter, 8, 32'000'000, 16, 14},
                                {Op::all_to_all, 1, 4'000'000, 2, 0},
                                {Op::all_to_all, 2, 8'000'000, 4, 2},
                                {Op::all_to_all, 8, 32'000'000, 16, 14},
                                {Op::gather, 1, 4'000'000, 2, 0},
                                {Op::gather, 2, 8'000'000, 4, 2},
                                {Op::gather, 8, 32'000'000, 16, 14},
                                {Op::scatter, 1, 4'000'000, 2, 0},
                                {Op::scatter, 2, 8'000'000, 4, 2},
                                {Op::scatter, 8, 32'000'000, 16, 14},
                                {Op::send, 1, 4'000'000, 2, 2},
                                {Op::send, 2, 4'000'000, 2, 2},
                                {Op::recv, 8, 4'000'000, 2, 2}};
  for (const Case& known : cases) {
    CAPTURE(name_of(known.op), known.ranks);
    CHECK(operation_bytes(known.op, 1'000'000, DataType::float32, known.ranks) == known.bytes);
    const Communicator comm{.size = known.ranks};
    const Row row = apportioned({timed(known.op, comm, known.bytes, 2'000'000)}).front();
    CHECK(row.algbw_gbs == known.algbw);
    CHECK(row.busbw_gbs == known.busbw);
  }
}

TEST_CASE("an element is as large as its type's name says") {
  for (int number = 0; number <= static_cast<int>(DataType::float8_e5m2); ++number) {
    const auto type = static_cast<DataType>(number);
    const std::string name = name_of(type);
    CHECK(element_size(type) == std::stoi(name.substr(name.find_first_of("1368"))) / 8);
    CHECK(parse_data_type(name) == type);
  }
}

TEST_CASE("a size that cannot be known is not made up") {
  CHECK_FALSE(operation_bytes(Op::all_reduce, 1, static_cast<DataType>(12), 2));
  CHECK_FALSE(operation_bytes(Op::all_reduce, 1, static_cast<DataType>(-1), 2));
  CHECK_FALSE(operation_bytes(Op::all_gather, 1, DataType::int8, std::nullopt));
  CHECK_FALSE(operation_bytes(Op::all_gather, std::uint64_t{1} << 60, DataType::int8, 8));
  CHECK(operation_bytes(Op::all_reduce, 1, DataType::int8, std::nullopt) == 1);
}

TEST_CASE("a launch has one bandwidth, or none") {
  const Communicator comm{.size = 4};
  const Communicator pair{.size = 2};
  const auto busbw_with = [&](Op first, const Row& second) {
    return apportioned({timed(first, comm, 600, 100), second}).back().busbw_gbs;
  };
  CHECK(busbw_with(Op::all_reduce, timed(Op::all_reduce, comm, 200, 100)) == 12.0);
  CHECK(busbw_with(Op::send, timed(Op::recv, comm, 600, 100)) == 6.0);
  CHECK(busbw_with(Op::send, timed(Op::send, comm, 200, 100)) == 8.0);
  CHECK_FALSE(busbw_with(Op::all_reduce, timed(Op::broadcast, comm, 200, 100)));
  CHECK_FALSE(busbw_with(Op::all_reduce, timed(Op::all_reduce, pair, 200, 100)));
  CHECK_FALSE(busbw_with(Op::all_reduce, {.comm = &comm, .op = Op::all_reduce, .gpu_dur_ns = 100}));
  CHECK_FALSE(apportioned({timed(Op::reduce, comm, 600, 0)}).front().algbw_gbs);
}

TEST_CASE("shares follow bytes and add up exactly") {
  const Communicator comm{.size = 2};
  const auto shares = [&](const std::vector<std::int64_t>& sizes, std::int64_t duration) {
    std::vector<Row> rows;
    rows.reserve(sizes.size());
    for (const std::int64_t bytes : sizes) {
      rows.push_back(timed(Op::send, comm, bytes, duration));
    }
    std::vector<std::int64_t> found;
    for (const Row& row : apportioned(rows)) {
      found.push_back(*row.gpu_share_ns);
    }
    return found;
  };
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  CHECK(shares({1, 3, 0}, 1000) == std::vector<std::int64_t>{250, 750, 0});
  CHECK(shares({5, 5, 5}, 100) == std::vector<std::int64_t>{33, 33, 34});
  CHECK(shares({0, 0}, 7) == std::vector<std::int64_t>{3, 4});
  CHECK(shares({kMost, 0}, kMost) == std::vector<std::int64_t>{kMost, 0});
}

TEST_CASE("torchrun is believed over communicators that are smaller or reordered") {
  const Process process =
      ranked({5, 8}, {{.id = 1, .rank = 1, .size = 2}, {.id = 2, .rank = 2, .size = 8}});
  CHECK(process.rank == 5);
  CHECK(process.world_size == 8);
  CHECK(process.communicators[0].global_rank == 5);
  CHECK(ranked({5, 8}, {}).rank == 5);
  CHECK_FALSE(ranked({.rank = 5}, {{.id = 1, .rank = 1, .size = 2}}).world_size);
}

TEST_CASE("Slurm's rank is not believed where its tasks spawn workers") {
  const Process process = ranked({1, 2}, {{.id = 1, .rank = 11, .size = 16}});
  CHECK(process.rank == 11);
  CHECK(process.world_size == 16);
}

TEST_CASE("without a launcher the first of the largest communicators decides") {
  const Process process = ranked({}, {{.id = 1, .rank = 0, .size = 2},
                                      {.id = 2, .rank = 99, .size = 64},
                                      {.id = 3, .rank = 3, .size = 4},
                                      {.id = 4, .rank = 1, .size = 4}});
  CHECK(process.rank == 3);
  CHECK(process.world_size == 4);
  CHECK_FALSE(ranked({}, {}).rank);
}

TEST_CASE("in a process of several ranks each GPU has its own") {
  const Process process = ranked({1, 2}, {{.id = 1, .rank = 3, .size = 4, .device = 1},
                                          {.id = 1, .rank = 2, .size = 4, .device = 0},
                                          {.id = 2, .rank = 0, .size = 2, .device = 1}});
  CHECK(process.rank == 2);
  CHECK(process.world_size == 4);
  CHECK(process.communicators[0].global_rank == 3);
  CHECK(process.communicators[1].global_rank == 2);
  CHECK(process.communicators[2].global_rank == 3);
}

TEST_CASE("a grown communicator and its children have one id on old and new ranks") {
  constexpr CommId kOld = 0x01d;
  constexpr CommId kNew = 0xfffe'0000'0000'0001;
  const CommId child = hash_combine(kNew, 7);
  CommAliases aliases;
  aliases.learn_from({.facts = {parent_fact(child, 9), parent_fact(kNew, 7)}});
  CHECK(aliases.canonical(child) == child);
  aliases.learn_from({.facts = {alias_fact(kNew, kOld), {.name = "comm_alias", .value = "junk"}}});
  CHECK(aliases.canonical(kNew) == kOld);
  CHECK(aliases.canonical(kOld) == kOld);
  CHECK(aliases.canonical(hash_combine(child, 9)) == hash_combine(hash_combine(kOld, 7), 9));
}

TEST_CASE("a cycle of aliases ends") {
  CommAliases aliases;
  aliases.learn_from({.facts = {alias_fact(1, 1)}});
  CHECK(aliases.canonical(1) == 1);
}

TEST_CASE("the hash is SplitMix64, on which ranks of different releases must agree") {
  CHECK(hash_combine(0, 0) == 0xe220a8397b1dcdaf);
  CHECK(hash_combine(0, 1) == 0x6e789e6aa1b965f4);
}

TEST_CASE("names and their inverses agree") {
  for (int number = 0; number <= static_cast<int>(Op::comm_get_async_error); ++number) {
    CHECK(parse_op(name_of(static_cast<Op>(number))) == static_cast<Op>(number));
  }
  CHECK(name_of_comm(0xab) == "c00000000000000ab");
  CHECK(parse_comm("C00000000000000AB") == 0xabU);
  CHECK_FALSE(parse_comm("cab"));
  CHECK(name_of(static_cast<DataType>(-3)) == "type-3");
  CHECK(parse_data_type("type-3") == static_cast<DataType>(-3));
  CHECK(name_of_flags(parse_flags("pool_empty+later+first_use")) == "first_use+pool_empty");
  CHECK(name_of_result(99) == "ncclResult99");
}

}  // namespace
}  // namespace nccltap
