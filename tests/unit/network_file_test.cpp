#include "proto/network_file.hpp"

#include <doctest/doctest.h>

#include "tests/unit/file_forms.hpp"

using namespace rdzv;

namespace {

const std::string kFile = R"({"hosts": [
{"hostname": "fd00::2", "port": 10001, "ibdev": "mlx5_1", "rankid": 1, "comment": "a#b//c,]\""},
{"hostname": "node1", "port": 10000, "ibdev": "mlx5_0", "rankid": 0}
]}
)";
const std::vector<HostPort> kHosts{{"node1", 10000}, {"fd00::2", 10001}};

std::string warning_with(std::string_view from, std::string_view to) {
  const NetworkFile network = parse_network_file(replace_all(kFile, from, to), "f");
  CHECK(network.hosts == kHosts);
  return replace_all(network.warning, "f: an ibverbs-rs rank would refuse this file, which has ",
                     "");
}

std::string error_with(std::string_view from, std::string_view to) {
  const Error error = refusal_of([&] { parse_network_file(replace_all(kFile, from, to), "f"); });
  CHECK(error.code == RDZV_INVALID_ARGUMENT);
  return error.message;
}

}  // namespace

TEST_CASE("a network file gives hosts and devices by rank, however it was saved") {
  for (const std::string& bytes : saved_forms(kFile)) {
    const NetworkFile network = parse_network_file(bytes, "f");
    CHECK(network.hosts == kHosts);
    CHECK(network.devices == std::vector<std::string>{"mlx5_0", "mlx5_1"});
  }
}

TEST_CASE("a network file that ibverbs-rs takes draws no warning") {
  CHECK(warning_with("\n", "\r\n").empty());
  CHECK(warning_with("\"port\"", R"("rack": {"a": [1, {"port": 2}]}, "port")").empty());
  CHECK(warning_with("\"comment\"", "\"Comment\"").empty());
  CHECK(warning_with(": 0}", ": 0, \"Comment\": null}").empty());
}

TEST_CASE("a network file that only we take draws one warning, which says why") {
  CHECK(warning_with("{\"hosts", "\xef\xbb\xbf{\"hosts") == "a byte-order mark");
  CHECK(warning_with("a#b", "Jos\xe9") == "text that is not UTF-8");
  CHECK(warning_with("\n", " // it's \"so\n") == "comments");
  CHECK(warning_with("\n", " # so\n/* and\nso */") == "comments");
  CHECK(warning_with("0}", "0,}, /* last */") == "trailing commas, comments");
  CHECK(warning_with("\"port\": ", "\"port\":\xc2\xa0") == "no-break spaces");
  for (const std::string value : {"null", "1", "[]"}) {
    CHECK(warning_with(": 0}", ": 0, \"comment\": " + value + "}") ==
          "a \"comment\" that is not a string");
  }
  CHECK(warning_with("10000", "\"010000\"") == "quoted numbers");
  CHECK(warning_with("10000", "10000.0") == "numbers with a decimal point");
  CHECK(warning_with("rankid", "RankID") == "keys in another spelling");
  CHECK(warning_with("\"ibdev\": \"mlx5_0\",", "") == "a host with no \"ibdev\"");
  CHECK(warning_with("node1", " node1 ") == "spaces around a name");
  CHECK(warning_with("fd00::2", "[fd00::2]") == "an address in brackets");
  CHECK(parse_network_file(as_utf16(kFile, false), "f").warning.ends_with("not UTF-8"));
}

TEST_CASE("the four faults in a network file's ranks have four errors") {
  CHECK(error_with(kFile, "{\"hosts\":\n[]}") == "f:2: the list of hosts is empty");
  CHECK(error_with(": 0}", ": 2}") == "f:2: the first rank is 1, but ranks must start at 0");
  CHECK(error_with(": 1,", ": 2,") ==
        "f:2: there is a gap in the ranks: 0 is followed by 2, and rank 1 is missing");
  CHECK(error_with(": 1,", ": 0,") == "f:3: rank 0 is listed twice (first on line 2)");
}

TEST_CASE("what is wrong in a network file gets its line and its cause") {
  const std::string port = "f:3: \"port\" must be a whole number from 1 to 65535, not ";
  for (const char* value :
       {"70000", "0", "10.000", "1e4", "null", "\"0x10\"", "18446744073709561616"}) {
    CHECK(error_with("10000", value) == port + value);
  }
  CHECK(error_with(": 0}", ": -1}") ==
        "f:3: \"rankid\" must be a whole number from 0 to 1048575, not -1");
  CHECK(error_with(": 0}", ": 0,\n\"Port\": 1}") ==
        "f:4: the key \"port\" is repeated (first on line 3)");
  CHECK(error_with("\"node1\", \"port\": 10000", "\"FD00:0::2\", \"port\": 10001") ==
        "f:2: ranks 0 (line 3) and 1 both use [fd00::2]:10001; give each its own port");
  CHECK(error_with("\"port\": 10000,", "") == "f:3: this host has no \"port\"");
  CHECK(error_with("node1", "node 1") == "f:3: \"node 1\" is not a host name or an address");
  CHECK(error_with("\"node1\"", "1") == "f:3: \"hostname\" must be a string, not 1");
  CHECK(error_with("]}\n", "]} /* end") == "f:4: not valid JSON: this comment is never closed");
  CHECK(error_with("},\n", "}\n").starts_with("f:3: not valid JSON: missing a comma"));
  CHECK(error_with(kFile, "{\"hosts\": [,]}").starts_with("f:1: not valid JSON"));
  CHECK(error_with(kFile, "").starts_with("f:1: not valid JSON"));
  CHECK(error_with(kFile, "[]").starts_with("f:1: expected {\"hosts\""));
  CHECK(error_with(kFile, std::string(100000, '[')).ends_with("deeper than the limit of 128"));
}
