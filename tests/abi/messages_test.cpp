// Every message of the local and mesh protocols, and what the ranks of connect_all and `check` tell
// each other, as the release that brought it sends it. Add records; never change one. A field that
// is added later goes in wire::added(), and gets a record of its own.
#include "client/cli/check/messages.hpp"
#include "client/verbs/greeting.hpp"
#include "proto/local.hpp"
#include "proto/mesh.hpp"
#include "tests/abi/records.hpp"

using namespace rdzv;
using namespace std::string_literals;

namespace {

const Address kAddress = Address::from_literal("10.0.0.1", 7477).value();
const std::string kAddressBytes = "\x12\0\0\0\0\0\0\0\0\0\0\xff\xff\x0a\0\0\1\xb5\x3a"s;
const Roster kRoster{5, "j", 1, {3, "n"}, {{4, 2, {1}, {{0, 9}}}}, {{{3, "n"}, 6, {0}, {8}}}};
const std::string kRosterBytes =
    "\x25\5\1j\1\4\3\1n\0\1\x0b\4\2\4\1\2\1\1\1\2\0\x09\1\x0d\4\3\1n\0\6\4\1\2\0\1\1\x08"s;
const Losses kLosses{{}, {2}, {}};
const std::string kLossesBytes = "\x09\1\0\4\1\2\2\1\1\0"s;

static_assert(local::kWelcome == 1 && local::kRequestIds == 2 && local::kSteps == 4 &&
              local::kLasting == 8 && local::kStores == 32 && local::kSecrets == 64 &&
              local::kFleet == 128);
static_assert(mesh::kSteps == 1 && mesh::kUnreadable == 2 && mesh::kLasting == 4 &&
              mesh::kGathers == 8 && mesh::kTunnels == 16 && mesh::kStores == 32 &&
              mesh::kSecrets == 64 && mesh::kFleet == 128);
static_assert(mesh::Report::kNobodyMissing == 1);

static_assert(numbered(Operation::kExchange, Operation::kEach, Operation::kBarrier,
                       Operation::kShrink, Operation::kReplace, Operation::kEnter));
static_assert(numbered(RootFallback::kDefaultOrLocal, RootFallback::kLocal,
                       RootFallback::kDefaultOnly));
static_assert(numbered(JobState::kWaiting, JobState::kExchanging, JobState::kIdle, JobState::kDone,
                       JobState::kFailed));
static_assert(numbered(Security::kClosed, Security::kKeyed, Security::kInsecure));
static_assert(numbered(mesh::Departure::kLeft, mesh::Departure::kDied, mesh::Departure::kCancelled,
                       mesh::Departure::kTimedOut, mesh::Departure::kDaemonStopped));
static_assert(numbered(mesh::FirstRound::kTransfer, mesh::FirstRound::kSend,
                       mesh::FirstRound::kHeld));
static_assert(numbered(mesh::Sequel::kNone, mesh::Sequel::kRepeat, mesh::Sequel::kCarryOn));
static_assert(numbered(check::Kind::kReach, check::Kind::kSpeed));
static_assert(numbered(check::Step::kConnect, check::Step::kWrite, check::Step::kRead,
                       check::Step::kSend, check::Step::kReceive, check::Step::kPassed));
static_assert(numbered(check::Fault::kUntried, check::Fault::kOther, check::Fault::kSilent,
                       check::Fault::kUnresolved, check::Fault::kLargeLost, check::Fault::kDamaged,
                       check::Fault::kMismatch, check::Fault::kLocal));

}  // namespace

TEST_CASE("version-1 requests of a client are sent and understood") {
  using namespace local;
  check_records<Request>({
      {Hello{1, 1}, "\1\1\1"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9}, "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09"s},
      {JoinPairwise{{"n", 0, {{"h", 5}}, 1000}}, "\3\x0a\1n\0\1\3\1h\5\xe8\7"s},
      {Call{Operation::kEach, 300, 0, true, {{2, Kind::kJson, Bytes("[]")}}},
       "\4\1\xac\2\0\1\1\5\2\1\2[]"s},
      {Leave{true}, "\5\1"},
      {GetStatus{}, "\6"},
      {GetPeers{"j"}, "\7\1j\0"s},
      {GetMetrics{}, "\x08"},
      {Probe{{{"h", 5}}, 100}, "\x09\1\3\1h\5\x64"},
      // Since 1.1
      {Hello{1, 1, kWelcome | kRequestIds | kSteps}, "\1\1\1\7"},
      {Call{Operation::kBarrier, 3, 0, false, {}, "qp"}, "\4\2\3\0\0\0\2qp"s},
      {tag(Leave{true}, 7, kSteps, 6), "\x0a\7\4\6\2\5\1"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, true}, "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09\1"s},
      {Call{Operation::kShrink, 3, 0, false, {}, "", {{5, Bytes("r")}}},
       "\4\3\3\0\0\0\0\1\3\5\1r"s},
      {Rejoin{kRoster, 1, 2}, "\x0b" + kRosterBytes + "\1\2"},
      {Abandon{2, {RDZV_IO, "m"}}, "\x0c\2\5\5\1m\1\0"s},
      {Watch{kRoster, 1, 2}, "\x0d\1" + kRosterBytes + "\1\2"},
      {Drain{true}, "\x0e\1"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, true, 8, true, 6},
       "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09\1\x08\1\6"s},
      {StoreRequest{Rope("m")}, "\x10\1m"},
      {JoinWithSecret{{{name_with_secret("j", "d"), 1, 2, {"h", 7477}}, 9}},
       "\x0f\x10\4j\0\0d\1\2\4\1h\xb5\x3a\0\2\0\0\x09"s},
      {Cancel{"j", 7, "t"}, "\x11\1j\7\1t"},
      {AskHosts{{{"h", 5}}, 100, "\6"}, "\x12\1\3\1h\5\x64\1\6"},
  });
}

TEST_CASE("version-1 replies to a client are sent and understood") {
  using namespace local;
  const JobStatus job{"j", 2, true, 3, "r", JobState::kFailed, 5, 6, {7}, {8}, "t"};
  const std::string job_bytes = "\x16\1j\2\1\3\1r\4\5\6\4\1\2\7\1\4\1\2\x08\1\1t";
  const LinkStatus link{"p", "q", true, 2, 3, 4, "t"};
  const Status status{"n",        "r",      3, 4,     Security::kKeyed, {"k"},
                      {kAddress}, {"h", 5}, 6, {job}, {link},           7};
  const Metrics metrics{{{"x", 1}}, {{"y", 2}}, {{"z", 3}}, {4}, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  check_records<Reply>({
      {Committed{}, "\x20"},
      {Result{Rope("t")}, "\x21\1t"},
      {Failure{{RDZV_TIMEOUT, "m", {2, 5}}}, "\x22\x0b\7\1m\7\2\2\2\1\2\5\1\0"s},
      {Notice{true, "p"}, "\x23\1\1p"},
      {StatusReply{status}, "\x24\x48\1n\1r\3\4\1\1\1k\1" + kAddressBytes + "\3\1h\5\6\1" +
                                job_bytes + "\1\x0a\1p\1q\1\2\3\4\1t\7"},
      {PeersReply{job, {{{"h", 5}}, {0}}}, "\x25" + job_bytes + "\7\1\3\1h\5\1\0"s},
      {MetricsReply{metrics},
       "\x26\x1b\1\3\1x\1\1\3\1y\2\1\3\1z\3\1\4\5\6\7\x08\x09\x0a\x0b\x0c\x0d\x0e"},
      {ProbeReply{{{true, "n", "r", "p"}}}, "\x27\1\7\1\1n\1r\1p"},
      // Since 1.1
      {StoreReply{Rope("m")}, "\x30\1m"},
      {Members{Bytes("r"), "h"}, "\x2a\1r\1h"},
      {Successor{Bytes("r"), true}, "\x2b\1r\1"},
      {Lost{kLosses, true}, "\x2c" + kLossesBytes + "\1"},
      {PeersReply{{.lost = kLosses}},
       "\x25\x18\0\0\0\0\0\0\0\0\1\0\1\0\0\0"s + kLossesBytes + "\2\0\0"s},
      {StatusReply{{.draining = true, .restart_due = "t"}},
       "\x24\x12\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\1\1t"s},
      {Exposed{6}, "\x31\6"},
      {Withheld{}, "\x2f"},
      {StatusReply{{.links = {{"p", "q", true, 2, 3, 4, "t", true, 5, 6}}}},
       "\x24\x1c\0\0\0\0\0\0\0\2\0\0\0\0\1\x0d\1p\1q\1\2\3\4\1t\1\5\6\0"s},
      {Welcome{7, "r"}, "\x28\7\1r"},
      {Answer{9, encode_message(Committed{})}, "\x29\x09\1\x20"},
      {PeersReply{{.step = "s"}}, "\x25\x0f\0\0\0\0\0\0\0\0\1\0\1\0\0\1s\2\0\0"s},
      {MetricsReply{{.log_lines_dropped = 3}}, "\x26\x0f" + std::string(14, '\0') + "\3"},
      {MetricsReply{{.waiting_jobs = 1,
                     .oldest_wait_ms = 2,
                     .release = "r",
                     .key_ids = {"k"},
                     .draining = true,
                     .restart_due = true}},
       "\x26\x18" + std::string(15, '\0') + "\1\2\1r\1\1k\1\1"},
      {Cancelled{{job}}, "\x2d\1" + job_bytes},
      {Cancelled{{{.lost = kLosses, .has_secret = true, .processes = {{1, 2}}}}},
       "\x2d\1\x1d\0\0\0\0\0\0\0\0\1\0\1\0\0\0"s + kLossesBytes + "\1\1\2\1\2"},
      {HostReply{2, Bytes("m")}, "\x2e\2\1m"},
      {Lost{{{1}, {2}, {3}}, false}, "\x2c\x0f\4\1\2\1\1\4\1\2\2\1\4\1\2\3\1\0"s},
      {StatusReply{
           {.stores = {{"s", 2, true, "r", 3, 4, "t", false, 5, 6, 7, 8, 9, 10, 11, 12, true}}}},
       "\x24\x24\0\0\0\0\0\0\0\2\0\0\0\0\0\0\1\x14\1s\2\1\1r\3\4\1t\0\5\6\7\x08\x09\x0a\x0b\x0c\1"s},
  });
}

TEST_CASE("version-1 link messages are sent and understood") {
  using namespace mesh;
  check_records<LinkMessage>({
      {Hello{"rdma-rendezvous", 1, 1, {5, "n", {kAddress}}, 7477, "r"},
       "\1\x0frdma-rendezvous\1\1\x17\5\1n\1" + kAddressBytes + "\xb5\x3a\1r"},
      {Resume{3, 4}, "\2\3\4"},
      {Ack{6, true}, "\3\6\1"},
      {Carry{2, 6, Rope("m")}, "\4\2\6\1m"},
      // Since 1.1
      {Hello{"m", 1, 1, {5, "n"}, 0, "r", kSteps | kUnreadable, true},
       "\1\1m\1\1\4\5\1n\0\0\1r\3\1"s},
      {Bundle{{{3, 7, {{"h", 5}}, kAddress, kAddress, 9}},
              {Bytes("t")},
              {{3, Bytes("m"), 1, 2, 4, 5}},
              {6}},
       "\6\1\x2f\3\7\1\3\1h\5" + kAddressBytes + "\1" + kAddressBytes +
           "\x09\1\1t\1\7\3\1m\1\2\4\5\1\6"},
      {Padding{"xy"}, "\5\2xy"},
  });
}

TEST_CASE("version-1 messages between daemons are sent and understood") {
  using namespace mesh;
  const JobName roll{7, "j"};
  const Seat seat{1, 9};
  const Arrival arrival{1, Operation::kBarrier, 8};
  check_records<Message>({
      {Announce{roll, {{arrival, 4, 9, 6, true, 5}}}, "\x10\3\7\1j\1\x09\3\1\2\x08\4\x09\6\1\5"},
      {Withdraw{roll, seat, Departure::kTimedOut}, "\x11\3\7\1j\2\1\x09\3"},
      {Vouch{roll, seat}, "\x12\3\7\1j\2\1\x09"},
      {Expect{roll, Bytes("\1\3\1h\5\1\0"s)}, "\x13\3\7\1j\7\1\3\1h\5\1\0"s},
      {Arrive{5, 6, {arrival}}, "\x14\5\6\1\3\1\2\x08"},
      {Depart{5, 6, 7, Departure::kDied}, "\x15\5\6\7\1"},
      {Abort{5, 6, 2, {RDZV_IO, "m"}}, "\x16\5\6\2\5\5\1m\1\0"s},
      {Done{5}, "\x17\5"},
      {Ask{roll, 5, 6, 4, "t", {2}}, "\x18\3\7\1j\5\6\4\1t\1\2"},
      {Start{roll, 5, 6, {seat}, 1, 2, 4, {{0, {3, "n"}}}, 2, 1},
       "\x20\3\7\1j\5\6\1\2\1\x09\1\2\4\1\6\0\4\3\1n\0\2\1"s},
      {Refuse{roll, seat, {RDZV_IO, "m"}}, "\x21\3\7\1j\2\1\x09\5\5\1m\1\0"s},
      {Challenge{roll, seat}, "\x22\3\7\1j\2\1\x09"},
      {WantPlacement{roll}, "\x23\3\7\1j"},
      {Go{5, 6, 1}, "\x24\5\6\1"},
      {End{5, 6, {RDZV_IO, "m"}}, "\x25\5\6\5\5\1m\1\0"s},
      {Report{roll, 5, 6, {{2, 3}, "n", "t"}}, "\x26\3\7\1j\5\6\x09\4\1\2\2\2\1n\1t"},
      {Data{5, 7, 6, 2, 3, 4, true, Rope("x")}, "\x30\5\7\6\2\3\4\1\1x"},
      // Since 1.1
      {Arrive{5, 6, {{1, Operation::kBarrier, 8, "qp"}}}, "\x14\5\6\1\6\1\2\x08\2qp"},
      {Depart{5, 6, 7, Departure::kTimedOut, "t"}, "\x15\5\6\7\3\1t"},
      {Ask{roll, 5, 6, 4, "t", {2}, true}, "\x18\3\7\1j\5\6\4\1t\1\2\1"},
      {Arrive{5, 6, {{1, Operation::kExchange, 1, "", Part{1, Kind::kJson, Bytes("7")}}}},
       "\x14\5\6\1\x0a\1\0\1\0\1\4\1\1\1"s + "7"},
      {Ask{roll, 5, 6, 4, "t", {2}, true, 9}, "\x18\3\7\1j\5\6\4\1t\1\2\1\x09"},
      {Report{roll, 5, 6, {{}, "n", "t"}, 9}, "\x26\3\7\1j\5\6\6\1\0\1n\1t\x09"s},
      {Start{roll, 5, 6, {}, 1, 2, 4, {}, 2, 1, {}, true, FirstRound::kHeld},
       "\x20\3\7\1j\5\6\0\1\2\4\0\2\1\0\1\2"s},
      {Go{5, 6, 1, {{0, {3, "n"}}}}, "\x24\5\6\1\1\6\0\4\3\1n\0"s},
      {Result{5, 6, 2, 1, Bytes("rt")}, "\x60\5\6\2\1\2rt"},
      {Withhold{roll, {9}}, "\x61\3\7\1j\1\x09"},
      {Recall{roll}, "\x62\3\7\1j"},
      {Recalled{roll, 4, 5}, "\x63\3\7\1j\4\5"},
      {StoreData{7, true, Rope("m")}, "\x40\7\1\1m"},
      {Announce{roll, {{arrival, 4, 9, 6, true, 5, true, 2}}},
       "\x10\3\7\1j\1\x0b\3\1\2\x08\4\x09\6\1\5\1\2"},
      {Start{roll, 5, 6, {}, 1, 2, 4, {}, 2, 1, Lasting{3, 4, {kAddress}}},
       "\x20\3\7\1j\5\6\0\1\2\4\0\2\1\1\x17\3\1\4\1"s + kAddressBytes},
      {End{5, 6, {RDZV_IO, "m"}, Sequel::kCarryOn}, "\x25\5\6\5\5\1m\1\0\2"s},
      {Attend{5,
              7,
              1,
              true,
              2,
              3,
              {{1, 4, arrival, 6}},
              8,
              kLosses,
              {},
              {Bytes("c")},
              Bytes("r"),
              true},
       "\x19\5\7\1\1\2\3\1\x08\1\4\1\3\1\2\x08\6\1\x08" + kLossesBytes + "\0\1\1c\1r\1"s},
      {Found{5, 7, kLosses, Error(RDZV_IO, "m")}, "\x1a\5\7" + kLossesBytes + "\1\5\5\1m\1\0"s},
      {Apply{roll, seat, 4, 6, 2}, "\x1b\3\7\1j\2\1\x09\4\6\2"},
      {WantRoster{5, 7}, "\x27\5\7"},
      {Standing{5, 7, kLosses, {}, 3}, "\x28\5\7" + kLossesBytes + "\0\3"s},
      {Inquire{5, 7, 2, {1}, {6}}, "\x29\5\7\2\4\1\2\1\1\1\6"},
      {Successor{5, 7, 3, {1}, Bytes("r"), true}, "\x2a\5\7\3\4\1\2\1\1\1r\1\0"s},
      {Admit{roll, seat, Bytes("r")}, "\x2b\3\7\1j\2\1\x09\1r"},
      {Unreadable{roll, 5, "t"}, "\x31\3\7\1j\5\1t"},
      {AttendWithSecret{"d", {5, 7}}, "\x51\1d\x13\5\7\0\0\0\0\0\0\6\1\0\1\0\1\0\0\0\0\0"s},
      {Cancel{roll, 5, {RDZV_IO, "m"}}, "\x52\3\7\1j\5\5\5\1m\1\0"s},
      {Evict{roll, 5, {RDZV_IO, "m"}}, "\x53\3\7\1j\5\5\5\1m\1\0"s},
      {Query{5, 7, 6, "m"}, "\x54\5\7\6\1m"},
      {QueryReply{5, Bytes("m")}, "\x55\5\1m"},
  });
}

TEST_CASE("a message that names a job with a secret starts with a type that 1.0 skips") {
  const std::string bytes = "\x50\x23\6\7\4j\0\0d"s;
  const mesh::WantPlacement message{{7, name_with_secret("j", "d")}};
  CHECK(mesh::encode_carried(message).flatten() == bytes);
  CHECK(mesh::encode_carried(mesh::decode_carried(Bytes(bytes)).value()).flatten() == bytes);
}

TEST_CASE("a version-1 batch is sent and understood") {
  const Part part{4, Kind::kJson, Bytes("[]")};
  const std::string bytes = "\1\x0a\3\1n\1\5\4\1\2[]\1\6\2\4\1\2[]";
  CHECK(mesh::encode_batch({{{3, "n", {part}}}, {{2, part}}}).flatten() == bytes);
  CHECK(mesh::encode_batch(mesh::decode_batch(Bytes(bytes))).flatten() == bytes);
}

TEST_CASE("the ranks of connect_all and of `check` tell each other what 1.1 does") {
  verbs::Endpoint port = RDZV_VERBS_ENDPOINT_INIT;
  port.flags = RDZV_VERBS_DATAGRAM;
  port.qkey = 7;
  port.pkey = 8;
  const std::string port_text =
      R"({"num":0,"lid":0,"psn":0,"link_layer":"infiniband","gid_type":"ib","gid_index":0,)"
      R"("qkey":7,"pkey":8,"read_depth":1,"port":1})";
  CHECK(verbs::to_json(port) == port_text);

  const verbs::Applicant applicant{"h", {{port, "n", 9}}, true, 2, std::vector<Rank>{3}};
  CHECK(json::object(to_members(verbs::Greeting{applicant, {4, 5, true}, false})) ==
        R"({"host":"h","candidates":[{"port":)" + port_text +
            R"(,"network":"n","rate":9,"near":true}],"listed":true,"local_rank":2,"peers":[3],)"
            R"("port":)" +
            port_text + R"(,"all":false,"rails":4,"queue_pairs":5,"prove":true})");

  const check::PortFacts facts{port, "s", "p", "n", "m", "f", 9};
  CHECK(encode(check::Inventory{"h", "p", {facts}, {1}, true, 2}) ==
        R"({"host":"h","problem":"p","ports":[{"address":)" + port_text +
            R"(,"state":"s","problem":"p","network":"n","model":"m","firmware":"f","rate":9,)"
            R"("near":true,"solitary":false,"emulated":false,"wanted":true,"required":false}],)"
            R"("eligible":[1],"listed":true,"local_rank":2})");
  CHECK(encode(check::Orders{check::Kind::kSpeed, {{2, 3, 4, true}}}) ==
        R"({"kind":1,"tasks":[[2,3,4,1]]})");
  CHECK(encode(check::Findings{{3, {check::Step::kWrite, check::Fault::kSilent, "c", 4, 5}}}) ==
        R"([[3,1,4,"c",2,5]])");
  CHECK(check::encode(check::RisenCounters{{1, {{"c", 2}}}}) == R"([[1,"c",2]])");
}
