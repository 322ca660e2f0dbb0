#include "daemon/core/report/history.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "daemon/core/report/kept_table.hpp"
#include "proto/result_table.hpp"
#include "tests/unit/encoded_table.hpp"

namespace rdzv::test {
namespace {

struct Remembering {
  static constexpr Uid kOwner = 1501;

  static std::string endpoint_of(Rank rank) {
    return fmt::format(R"({{"num":{},"lid":1,"host":"{:200}"}})", rank, "");
  }
  const History::Entry& only_entry() const {
    const auto all = history.visible(kOwner, "");
    REQUIRE(all.size() == 1);
    return *all[0];
  }
  History::Connection open_connection() {
    return history.record_connection(kOwner, false, "cache",
                                     {.local = endpoint_of(1), .remote = endpoint_of(2)});
  }
  void wait(Duration time) {
    scheduler.set_time(scheduler.now() + time);
    scheduler.run_turn();
  }

  Self self;
  Scheduler scheduler{1, Time()};
  History history{scheduler, self};
};

TEST_CASE_FIXTURE(Remembering, "the endpoints of 16,384 ranks are kept once, and read by rank") {
  constexpr Rank kSize = 16384;
  std::vector<Part> parts;
  parts.reserve(kSize);
  for (Rank rank = 0; rank < kSize; rank++) {
    parts.push_back({rank, Kind::kJson, Bytes(endpoint_of(rank))});
  }
  const auto table = std::make_shared<Rope>();
  const std::string bytes = encode_result_table(parts).flatten();
  constexpr size_t kPiece = 100'001;  // so that rows and payloads are cut
  for (size_t at = 0; at < bytes.size(); at += kPiece)
    table->append(Bytes(bytes.substr(at, kPiece)));
  history.record_exchange("train", {.job = {"train", kOwner}, .table = table});

  CHECK(only_entry().kind() == History::Record::kEndpoints);
  CHECK(history.memory() > bytes.size());
  CHECK(history.memory() < bytes.size() + (200 << 10));
  const KeptTable kept(*only_entry().what.table);
  REQUIRE(kept.count() == kSize);
  Rank intact = 0;
  while (intact < kSize && kept.payload(kept.row(intact)) == endpoint_of(intact)) intact++;
  CHECK(intact == kSize);
}

TEST_CASE_FIXTURE(Remembering,
                  "closed connections make room, and open ones without it are counted") {
  self.settings.history_memory = 64 << 10;
  for (int i = 0; i < 100; i++) history.record_closing(open_connection());
  for (int i = 0; i < 100; i++) open_connection();
  const local::PeersPage page = only_entry().log->page({}, 0);
  CHECK(page.expected == 100);
  CHECK(page.pairings.size() > 10);
  CHECK(page.pairings.size() < 100);
  CHECK(std::ranges::all_of(page.pairings, &local::Pairing::open));
  CHECK(history.memory() > page.pairings.size() * 2 * endpoint_of(1).size());
  CHECK(history.memory() < history.largest_table() + 2048);
}

TEST_CASE_FIXTURE(Remembering,
                  "connections are remembered until history-time after the last closes") {
  const History::Connection connection = open_connection();
  for (int i = 0; i < 3; i++) wait(self.settings.history_time);
  history.record_closing(connection);
  wait(self.settings.history_time - 1s);
  CHECK_FALSE(only_entry().log->has_open());
  wait(1s);
  CHECK(history.memory() == 0);
}

TEST_CASE_FIXTURE(Remembering, "queue pairs that come after their job's end show that end") {
  history.record_end("train", {.name = "train", .uid = kOwner, .state = JobState::kDone}, 7);
  history.record_pairs(kOwner, {.job = "train", .id = 7, .size = 1});
  CHECK(only_entry().what.job.state == JobState::kDone);
}

}  // namespace
}  // namespace rdzv::test
