// The requests and replies of the local protocol as libraries in use send and read them, and an
// endpoint's JSON. Add records; never change one.
#include "client/verbs/endpoint.hpp"
#include "proto/local.hpp"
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

static_assert(numbered(Operation::kExchange, Operation::kEach, Operation::kBarrier,
                       Operation::kShrink, Operation::kReplace, Operation::kEnter,
                       Operation::kSplit));
static_assert(numbered(RootFallback::kDefaultOrLocal, RootFallback::kLocal,
                       RootFallback::kDefaultOnly));
static_assert(numbered(JobState::kWaiting, JobState::kExchanging, JobState::kIdle, JobState::kDone,
                       JobState::kFailed));
static_assert(numbered(Security::kClosed, Security::kKeyed, Security::kInsecure));

}  // namespace

TEST_CASE("version-1 requests of a client are sent and understood") {
  using namespace local;
  check_records<Request>({
      {Hello{1, 1}, "\1\1\1"},
      {Hello{1, 1}, "\1\1\1\7"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, false}, "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09"s},
      {JoinPairwise{{"n", 0, {{"h", 5}}, 1000}}, "\3\x0a\1n\0\1\3\1h\5\xe8\7"s},
      {Call{Operation::kEach, 300, 0, true, {{2, Kind::kJson, Bytes("[]")}}},
       "\4\1\xac\2\0\1\1\5\2\1\2[]"s},
      {Leave{true}, "\5\1"},
      {GetStatus{}, "\6"},
      {GetPeers{"j"}, "\7\1j\0"s},
      {GetMetrics{}, "\x08"},
      {Probe{{{"h", 5}}, 100}, "\x09\1\3\1h\5\x64"},
      {Call{Operation::kBarrier, 3, 0, false, {}, "qp"}, "\4\2\3\0\0\0\2qp"s},
      {Tagged{7, 4, 0, encode_message(Leave{true})}, "\x0a\7\4\0\2\5\1"s},
      {Tagged{7, 4, 6, encode_message(Leave{true})}, "\x0a\7\4\6\2\5\1"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, true}, "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09\1"s},
      {Call{Operation::kShrink, 3, 0, false, {}, "", {{5, Bytes("r")}}},
       "\4\3\3\0\0\0\0\1\3\5\1r"s},
      {Rejoin{kRoster, 1, 2}, "\x0b" + kRosterBytes + "\1\2"},
      {Abandon{2, {RDZV_IO, "m"}}, "\x0c\2\5\5\1m\1\0"s},
      {Watch{kRoster, 1, 2}, "\x0d\1" + kRosterBytes + "\1\2"},
      {Drain{true}, "\x0e\1"},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, true, 8},
       "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09\1\x08"s},
      {JoinMesh{{"j", 1, 2, {"h", 7477}}, 9, true, 8},
       "\2\x0d\1j\1\2\4\1h\xb5\x3a\0\2\0\0\x09\1\x08\1\6"s},
      {StoreRequest{Rope("m")}, "\x10\1m"},
      {JoinWithSecret{{{name_with_secret("j", "d"), 1, 2, {"h", 7477}}, 9, false}},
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
      {StoreReply{Rope("m")}, "\x30\1m"},
      {Members{Bytes("r"), "h"}, "\x2a\1r\1h"},
      {Successor{Bytes("r"), true}, "\x2b\1r\1"},
      {Lost{kLosses, true}, "\x2c" + kLossesBytes + "\1"},
      {PeersReply{{.lost = kLosses}},
       "\x25\x18\0\0\0\0\0\0\0\0\1\0\1\0\0\0"s + kLossesBytes + "\2\0\0"s},
      {StatusReply{{.draining = true, .restart_due = "t"}},
       "\x24\x12\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\1\1t"s},
      {StatusReply{{.links = {{"p", "q", true, 2, 3, 4, "t", true, 5, 6}}}},
       "\x24\x1c\0\0\0\0\0\0\0\2\0\0\0\0\1\x0d\1p\1q\1\2\3\4\1t\1\5\6\0"s},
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

TEST_CASE("an endpoint's JSON stays as programs read it") {
  verbs::Endpoint port = RDZV_VERBS_ENDPOINT_INIT;
  port.flags = RDZV_VERBS_DATAGRAM;
  port.qkey = 7;
  port.pkey = 8;
  const std::string port_text =
      R"({"num":0,"lid":0,"psn":0,"link_layer":"infiniband","gid_type":"ib","gid_index":0,)"
      R"("qkey":7,"pkey":8,"read_depth":1,"port":1})";
  CHECK(verbs::to_json(port) == port_text);
}
