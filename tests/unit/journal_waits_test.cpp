// What rows come of the records of forks and joins.
#include <cstdint>
#include <limits>
#include <vector>

#include "catch_compat.h"
#include "model/numbers.h"
#include "tests/unit/support/journals.h"

namespace nccltap::test {
namespace {

using journal::Placing;

// Times are in milliseconds, and later than any call.
class WaitScript : public JournalScript {
 public:
  static constexpr std::int64_t kOrigin = 10'000;

  WaitScript() { add(journal::Note{.device = journal::kNone, .text = "waits=seen"}); }

  void launch(std::int64_t id, int stream, Placing placing, std::int64_t start, std::int64_t end) {
    journal::Call call = all_reduce(id);
    call.stream = stream;
    add(call);
    add(journal::Progress{.start = (kOrigin + start) * kMillisecond,
                          .duration = (end - start) * kMillisecond,
                          .id = id,
                          .stage = field(journal::Stage::ended_timed),
                          .placing = field(placing)});
  }

  void join(std::int64_t id, std::int64_t time, JoinedBy by = JoinedBy::stream, int more = 0) {
    add(journal::Join{
        .time_us = (kOrigin + time) * 1000, .call = 1, .id = id, .more = more, .by = field(by)});
  }

  // -1 where it is unknown.
  std::vector<std::int64_t> exposed() {
    std::vector<std::int64_t> all;
    for (const auto& [id, saved] : read_journal(bytes()).rows) {
      all.push_back(saved.row.exposed_ns ? *saved.row.exposed_ns / kMillisecond : -1);
    }
    return all;
  }
};

using Exposed = std::vector<std::int64_t>;

TEST_CASE("one wait is shared out among all that it covers, in the order of their ends") {
  WaitScript script;
  script.launch(0, 7, Placing::forked, 0, 10);
  script.launch(1, 7, Placing::forked, 10, 30);
  script.launch(2, 8, Placing::forked, 5, 25);
  script.launch(3, 8, Placing::forked, 25, 90);
  script.join(1, 12, JoinedBy::stream, 1);
  script.join(2, 12);
  CHECK(script.exposed() == Exposed{0, 5, 13, -1});
}

TEST_CASE("a join that was polled late makes uncertain the launches that it may have waited for") {
  WaitScript script;
  script.launch(0, 7, Placing::forked, 0, 10);
  script.launch(1, 7, Placing::forked, 10, 30);
  script.add(journal::Join{.time_us = (WaitScript::kOrigin + 20) * 1000,
                           .call = 1,
                           .id = 1,
                           .by = field(JoinedBy::stream),
                           .error_us = 8000});
  CHECK(script.exposed() == Exposed{0, 10});
  const auto journal = read_journal(script.bytes());
  CHECK(journal.rows.at(0).row.uncertainty_ns == 0);
  CHECK(journal.rows.at(1).row.uncertainty_ns == 8 * kMillisecond);
}

TEST_CASE("time before a launch's start counts only where nothing else can have filled it") {
  WaitScript script;
  script.launch(0, 7, Placing::forked, 10, 20);
  script.join(0, 4);
  script.launch(1, 7, Placing::behind, 40, 50);
  script.join(1, 30);
  script.launch(2, 7, Placing::forked, 70, 80);
  script.join(2, 60, JoinedBy::host);
  CHECK(script.exposed() == Exposed{16, 10, 10});
  script.add(journal::Note{.device = journal::kNone, .text = "sample=4"});
  CHECK(script.exposed() == Exposed{10, 10, 10});
}

TEST_CASE("an end that is measured late counts once") {
  WaitScript script;
  for (std::int64_t id = 0; id < 3; ++id) {
    script.launch(id, 7, Placing::forked, (id * 10) + 2, (id * 10) + 12);
    script.join(id, id * 10);
  }
  CHECK(script.exposed() == Exposed{12, 10, 10});
}

TEST_CASE("launches that hold their own streams side by side count once") {
  WaitScript script;
  script.launch(0, 7, Placing::compute, 0, 10);
  script.launch(1, 8, Placing::detached, 4, 15);
  script.launch(2, 7, Placing::compute, 20, 22);
  CHECK(script.exposed() == Exposed{10, 5, 2});
}

TEST_CASE("a join whose time is unknown leaves its launches unknown, and no later one takes them") {
  WaitScript script;
  script.launch(0, 7, Placing::forked, 0, 10);
  script.add(journal::Join{.time_us = 5, .id = 0, .by = field(JoinedBy::stream)});
  script.launch(1, 7, Placing::forked, 20, 30);
  script.join(1, 27);
  CHECK(script.exposed() == Exposed{-1, 3});
}

TEST_CASE("a join is found behind many other calls") {
  WaitScript script;
  script.launch(0, 7, Placing::forked, 0, 2000);
  for (std::int64_t id = 1; id <= 1500; ++id) {
    script.launch(id, 0, Placing::compute, id, id + 1);
  }
  script.join(0, 1900);
  Exposed expected(1501, 1);
  expected.front() = 100;
  CHECK(script.exposed() == expected);
}

TEST_CASE("nothing is exposed where no wait was seen") {
  WaitScript script;
  script.launch(0, 0, Placing::compute, 0, 10);
  script.add(journal::Note{.device = journal::kNone, .text = "waits=unseen"});
  CHECK(script.exposed() == Exposed{-1});
}

TEST_CASE("the host's waits last for their span less its gaps, whatever a journal says") {
  const auto duration_with = [](journal::Field sync_start, journal::Field gaps) {
    WaitScript script;
    script.add(all_reduce(0));
    script.add(journal::Progress{.start = kSecond,
                                 .stage = field(journal::Stage::ended_timed),
                                 .sync_start = sync_start,
                                 .sync_end = 101,
                                 .sync_gaps = gaps});
    return read_journal(script.bytes()).rows.at(0).dependencies.sync_dur_ns.value_or(-1);
  };
  CHECK(duration_with(601, 0) == 500 * kMicrosecond);
  CHECK(duration_with(601, 470) == 30 * kMicrosecond);
  CHECK(duration_with(601, std::numeric_limits<journal::Field>::max()) == 0);
  CHECK(duration_with(601, std::numeric_limits<journal::Field>::min()) == 500 * kMicrosecond);
  CHECK(duration_with(1, 5) == 0);
  CHECK(duration_with(0, 5) == -1);
}

}  // namespace
}  // namespace nccltap::test
