// Every message between a store's client and its daemon, as the release that brought it sends it.
// Add records; never change one.
#include "proto/store.hpp"
#include "tests/abi/records.hpp"

using namespace rdzv;
using namespace rdzv::store;
using namespace std::string_literals;

namespace {

const Value kValue{Kind::kJson, Bytes("v")};
const Entry kEntry{"k", kValue, 5, 4, Change::kDeleted};
const std::string kEntryBytes = "\x09\1k\3\1\1v\5\4\1";

static_assert(numbered(Change::kPut, Change::kDeleted, Change::kSynced, Change::kReset));
static_assert(numbered(Edit::kSet, Edit::kAdd, Edit::kAppend, Edit::kCompareSet, Edit::kDelete,
                       Edit::kRelease, Edit::kSetIf, Edit::kReclaim));
static_assert(numbered(Cause::kNone, Cause::kClosed, Cause::kDied, Cause::kHostLost));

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
      {Open{"s", {"h", 5}, true, 2, 3, 4, true, "j", 6, {"l", 8}, true, Bytes("\7")},
       "\1\1s\3\1h\5\1\2\3\4\1\1j\6\3\1l\x08\1\1\7"},
      {Write{Edit::kSetIf, {}, true, 2, 3, kValue, true, 5, 4}, "\3\6\0\1\2\3\3\1\1v\1\5\4"s},
      {Connect{"k", kValue, 7}, "\7\1k\3\1\1v\7"},
      {Respond{9, kValue, 7}, "\x08\x09\3\1\1v\7"},
      {Follow{7}, "\x0b\7"},
      {Close{}, "\x0c"},
      {Discard{}, "\x0d"},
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
      {Opened{8, "h", 3, 4, 5, true, 6}, "\x20\x08\1h\3\4\5\1\6"},
      {Entries{{}, true}, "\x21\0\1"s},
      {Queued{"p", "t"}, "\x22\1p\1t"},
      {Offer{kValue, "p", 7}, "\x23\3\1\1v\1p\7"},
      {Failed{{RDZV_TIMEOUT, "m"}, Cause::kDied}, "\x27\5\7\1m\1\0\2"s},
      {Namesake{true}, "\x28\1"},
  });
}
