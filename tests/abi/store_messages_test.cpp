// Every message of a store, as the release that brought it sends it. Add records; never change one.
#include "proto/store.hpp"
#include "tests/abi/records.hpp"

using namespace rdzv;
using namespace rdzv::store;
using namespace std::string_literals;

namespace {

const Value kValue{Kind::kJson, Bytes("v")};
const Entry kEntry{"k", kValue, 5, 4, Change::kDeleted};
const std::string kEntryBytes = "\x09\1k\3\1\1v\5\4\1";
constexpr Header kHeader{7, 8};

static_assert(numbered(Change::kPut, Change::kDeleted, Change::kSynced, Change::kReset));
static_assert(numbered(Edit::kSet, Edit::kAdd, Edit::kAppend, Edit::kCompareSet, Edit::kDelete,
                       Edit::kRelease));

}  // namespace

TEST_CASE("a job's store is named for its id, and has its secret") {
  CHECK(name_for_job(0xab, "j\0\0d\0step"s) == "00000000000000ab\0\0d"s);
}

TEST_CASE("requests to a store are sent and understood") {
  check_records<Request>({
      {Open{"s", {"h", 5}, true, 2, 3, 4}, "\1\1s\3\1h\5\1\2\3\4"},
      {Read{{"k"}, true, false}, "\2\1\1k\1\0"s},
      {Write{Edit::kCompareSet, {{"k", kValue}}, true, 2, 3, kValue, false},
       "\3\3\1\6\1k\3\1\1v\1\2\3\3\1\1v\0"s},
      {Watch{"k", true, false}, "\4\1k\1\0"s},
      {More{9}, "\5\x09"},
      {Accept{"k"}, "\6\1k"},
      {Connect{"k", kValue}, "\7\1k\3\1\1v"},
      {Respond{9, kValue}, "\x08\x09\3\1\1v"},
      {Cancel{9, "r"}, "\x09\x09\1r"},
      {GetDeparted{}, "\x0a"},
  });
}

TEST_CASE("replies of a store are sent and understood") {
  check_records<Reply>({
      {Opened{8, "h", 3, 4}, "\x20\x08\1h\3\4"},
      {Entries{{kEntry}}, "\x21\1" + kEntryBytes},
      {Queued{"p"}, "\x22\1p"},
      {Offer{kValue, "p"}, "\x23\3\1\1v\1p"},
      {Confirmed{}, "\x24"},
      {Cancelled{{"k"}, "p"}, "\x25\1\1k\1p"},
      {Departed{{3}}, "\x26\4\1\2\3\1"},
      {Failed{{RDZV_TIMEOUT, "m"}}, "\x27\5\7\1m\1\0"s},
  });
}

TEST_CASE("a store's messages between daemons are sent and understood") {
  check_records<Message>({
      {Attach{kHeader, "s", true}, "\x40\2\7\x08\1s\1"},
      {Detach{kHeader, true}, "\x41\2\7\x08\1"},
      {Enter{kHeader, 1, 2, 3, 4, 5}, "\x42\2\7\x08\1\2\3\4\5"},
      {Exit{kHeader, 1}, "\x43\2\7\x08\1"},
      {Forward{kHeader, 1, 2, Bytes("m")}, "\x44\2\7\x08\1\2\1m"},
      {Fetch{kHeader, 3, {"k"}}, "\x45\2\7\x08\3\1\1k"},
      {Forget{kHeader, {"k"}}, "\x46\2\7\x08\1\1k"},
      {Dropped{kHeader}, "\x47\2\7\x08"},
      {Vouch{kHeader, 1}, "\x48\2\7\x08\1"},
      {Attached{kHeader}, "\x60\2\7\x08"},
      {Detached{kHeader, {RDZV_TIMEOUT, "m"}}, "\x61\2\7\x08\5\7\1m\1\0"s},
      {Return{kHeader, 1, 2, true, Rope("m")}, "\x62\2\7\x08\1\2\1\1m"},
      {Fetched{kHeader, 3, 4, {kEntry}, {}, {"k"}, {RDZV_TIMEOUT, "m"}},
       "\x63\2\7\x08\3\4\1" + kEntryBytes + "\0\1\1k\5\7\1m\1\0"s},
      {Drop{kHeader, {"k"}}, "\x64\2\7\x08\1\1k"},
      {Challenge{kHeader, 1}, "\x65\2\7\x08\1"},
  });
}
