#include <doctest/doctest.h>

#include <map>

#include "tests/simulation/journal_memory.hpp"

namespace rdzv::test {
namespace {

struct Remark {
  static constexpr uint32_t kType = 2;
  uint32_t key = 0;
  std::string text;
  static void fields(auto& self, auto& visit) { visit(self.key, self.text); }
};
struct Headline : Remark {
  static constexpr uint32_t kType = Journal::kHeadline;
};

using Remarks = std::map<uint32_t, std::string>;
constexpr Uid kDiarist = 1000;

// One life of a daemon that has nothing but a journal.
struct Life {
  explicit Life(sim::JournalMemory& files) : journal(scheduler, io, ledger, &files) {
    journal.recall<Remark>([&](Uid /*uid*/, const Remark& remark, Memo memo) {
      recalled[remark.key] = remark.text;
      memos.emplace(remark.key, std::move(memo));
    });
    journal.recall_lost<Headline>([&](Uid /*uid*/, const Headline& each) { lost = each.text; });
    journal.end_recall();
  }
  void write(uint32_t key, const std::string& text) {
    memos.try_emplace(key, journal, kDiarist).first->second.write(Remark{key, text});
  }
  void end_turn(Duration later = 1ms) {
    scheduler.set_time(scheduler.now() + later);
    scheduler.run_turn();
    journal.flush();
  }

  Self self;
  Scheduler scheduler{1, Time(1000s)};
  Io io{self};
  Ledger ledger{self};
  Journal journal;
  std::map<uint32_t, Memo> memos;
  Remarks recalled;
  std::string lost;
};

TEST_CASE("a journal gives the next daemon what was alive, and then leaves nothing behind") {
  sim::JournalMemory files;
  {
    Life first(files);
    for (const uint32_t key : {1, 2, 3}) first.write(key, "old");
    first.end_turn();
    first.write(2, std::string(5000, 'x'));
    first.memos.erase(3);
    first.end_turn();
    first.write(1, "never stored");
  }
  Life second(files);
  CHECK(second.recalled == Remarks{{1, "old"}, {2, std::string(5000, 'x')}});
  CHECK(second.ledger.memory() > 12500);
  second.memos.clear();
  second.end_turn();
  CHECK(second.ledger.memory() == 0);
  second.end_turn(1min);
  CHECK(files.files.empty());
}

TEST_CASE("a crash at any step, of a draft too, leaves the state after a whole turn") {
  for (int64_t steps = 1; steps < 90; steps++) {
    sim::JournalMemory files;
    Remarks before;
    Remarks after;
    {
      Life life(files);
      files.steps_left = steps;
      for (uint32_t turn = 0; files.steps_left >= 0; turn++) {
        before = after;
        for (const uint32_t key : {turn % 7, 7 + turn % 3}) {
          life.write(key, after[key] = std::string(20'000, 'x') + std::to_string(turn));
        }
        life.end_turn();
        CHECK(life.journal.bytes() < 900'000);
      }
    }
    files.steps_left = INT64_MAX;
    const Life next(files);
    CHECK_FALSE(next.journal.has_lost(kDiarist));
    CHECK((next.recalled == before || next.recalled == after));
  }
}

TEST_CASE("a draft that takes several turns misses no change") {
  sim::JournalMemory files;
  Remarks wanted;
  {
    Life life(files);
    for (uint32_t turn = 0; turn < 150; turn++) {
      life.write(turn * 7 % 50, wanted[turn * 7 % 50] = std::string(100'000 + turn, 'x'));
      if (turn % 10 == 0) wanted.erase(turn % 50), life.memos.erase(turn % 50);
      life.end_turn();
    }
    CHECK(files.files.at({kDiarist, false}).size() < 10'000'000);
  }
  CHECK((Life(files).recalled == wanted));
}

TEST_CASE("a journal with any byte changed, or cut short anywhere, gives no record") {
  sim::JournalMemory files;
  {
    Life life(files);
    for (const char* count : {"1", "2", "3"}) life.write(1, count), life.end_turn();
  }
  const std::string good = files.files.at({kDiarist, false});
  for (size_t at = 0; at < good.size(); at++) {
    std::string changed = good;
    changed[at] ^= 1;
    for (const std::string& bad : {changed, good.substr(0, at)}) {
      files.files[{kDiarist, false}] = bad;
      const Life life(files);
      CHECK((life.recalled.empty() && life.journal.has_lost(kDiarist) && files.files.empty()));
    }
  }
}

TEST_CASE("a full journal names what it has lost, and is written again once there is room") {
  sim::JournalMemory files;
  files.largest_file = 1000;
  Life life(files);
  Memo headline(life.journal, kDiarist);
  headline.write(Headline{{0, "name"}});
  life.write(1, "old");
  life.end_turn();
  life.write(1, std::string(1000, 'x'));
  life.end_turn();
  CHECK_FALSE(life.journal.keeps(kDiarist));
  CHECK(life.journal.keeps(kDiarist + 1));
  sim::JournalMemory copy = files;
  const Life too_soon(copy);
  CHECK((too_soon.recalled.empty() && too_soon.lost == "name"));

  life.write(1, "new");
  life.end_turn(1min);
  CHECK(life.journal.keeps(kDiarist));
  CHECK(Life(files).recalled == Remarks{{1, "new"}});
}

}  // namespace
}  // namespace rdzv::test
