#include <doctest/doctest.h>

#include <stdexcept>

#include "daemon/core/runtime/cursor.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "daemon/core/runtime/routine.hpp"
#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv::test {
namespace {

Routine count_to(Task& task, int& count, int end) {
  while (++count < end) co_await task.pace(kEffortPerTurn / 10);
}

Routine count_and_throw(Task& task, int& count) {
  co_await count_to(task, count, 100);
  throw std::runtime_error("at the end");
}

TEST_CASE("a user's long work takes many turns, and delays no other user") {
  Scheduler scheduler(1, Time(0s));
  int count = 0;
  Routine routine;
  Task heavy(scheduler, 1, [&] { routine.resume(); });
  bool served = false;
  Task light(scheduler, 2, [&] { served = true; });
  routine = count_and_throw(heavy, count);
  heavy.start(0s);
  light.start(0s);
  scheduler.run_turn();
  CHECK((served && count == 10 && scheduler.busy()));
  for (int turn = 2; turn < 10; turn++) scheduler.run_turn();
  CHECK(count == 90);
  CHECK_THROWS_WITH(scheduler.run_turn(), "at the end");
}

TEST_CASE("a buffer is charged once, and until its last slice has gone") {
  const Self self;
  Ledger ledger(self);
  Bytes slice;
  {
    const Bytes buffer(std::string(100'000, 'x'));
    slice = buffer.slice(0, 1);
    ledger.charge(1, slice);
    ledger.charge(1, buffer);
  }
  CHECK((ledger.memory() >= 100'000 && ledger.memory() < 101'000));
  slice = {};
  CHECK(ledger.memory() == 0);
}

TEST_CASE("by default a user's quota fits the daemon's memory, and leaves room for the next") {
  const Self self{.machine = {.memory_limit = 512 << 20}};
  Ledger ledger(self);
  std::vector<Charge> charges;
  for (Uid uid = 1; uid <= 4; uid++) {
    Charge& charge = charges.emplace_back(ledger, uid);
    while (!charge.try_add(1 << 20)) continue;
    CHECK(charge.bytes() >= 16 << 20);
  }
  CHECK(ledger.memory() * 5 / 4 + (32 << 20) + self.settings.history_memory <= 512 << 20);
}

TEST_CASE("a cursor reads across pieces, and not past its end") {
  const std::vector<Bytes> pieces{Bytes("\xac"), Bytes(), Bytes("\2\3ab"), Bytes("c\5d")};
  Cursor cursor(pieces);
  CHECK(cursor.number() == 300);
  CHECK(cursor.sized().text() == "abc");
  CHECK_THROWS_AS(cursor.sized(), ParseError);
}

}  // namespace
}  // namespace rdzv::test
