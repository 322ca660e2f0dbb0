#include "proto/config_file.hpp"

#include <doctest/doctest.h>

#include "tests/unit/file_forms.hpp"

using namespace rdzv;

namespace {

std::string error_in(const std::string& text) {
  return refusal_of([&] { parse_config(text, "f"); }).message;
}

}  // namespace

TEST_CASE("quotes keep the spaces and the # of a value") {
  CHECK(parse_config("key-file = '/my keys/ #1' # c", "f").key_file == "/my keys/ #1");
}

TEST_CASE("blanks set a list's items apart, as commas do") {
  const auto allow = parse_config("allow = 10.1.0.0/16 \t10.2.0.0/16 , fd00::/64", "f").allow;
  REQUIRE(allow.size() == 3);
  CHECK(allow[1].contains(Address::from_literal("10.2.3.4").value()));
}

TEST_CASE("listen takes addresses, networks and interfaces, each with or without a port") {
  const std::vector<HostPort> expected{{"ib0", 0},       {"eth0.7", 5},    {"10.1.0.0/16", 6},
                                       {"fd00::/64", 0}, {"fd00::/64", 7}, {"::", 8}};
  CHECK(parse_config("listen = ib0 eth0.7:5 10.1.0.0/16:6 fd00::/64 [fd00::/64]:7 [::]:8", "f")
            .listen == expected);
}

TEST_CASE("an unknown key is refused with the nearest one") {
  CHECK(error_in("\nkey_file = /k") == "f:2: unknown key \"key_file\"; did you mean \"key-file\"?");
  CHECK(error_in("colour = red").starts_with("f:1: unknown key \"colour\"; the keys are socket, "));
  CHECK(error_in("[daemon]") == "f:1: expected \"key = value\", not \"[daemon]\"");
}

TEST_CASE("settings that contradict each other are refused with both lines") {
  CHECK(error_in("radix = 2\n\nradix = 2") == "f:3: \"radix\" is repeated (first on line 1)");
  CHECK(error_in("insecure = true\nkey-file = /k") ==
        "f:2: key-file (line 2) and insecure (line 1) exclude each other; remove one");
}

TEST_CASE("a bad value is refused with its line and its key") {
  for (const std::string line : {"radix = 1",
                                 "radix = 65",
                                 "max-ranks = -1",
                                 "max-ranks = 16777217",
                                 "max-payload = 16MB",
                                 "max-payload = 0",
                                 "max-payload = 4GiB",
                                 "max-result = 18014398509481985KiB",
                                 "max-result = 1.5GiB",
                                 "max-result = 17GiB",
                                 "listen = node1.cluster.example",
                                 "listen = 10.0.0",
                                 "listen = 10.0.0.1 7477",
                                 "listen = 10.0.0.0/33",
                                 "listen = 10.0.0.0/8:0",
                                 "listen = ib0/24",
                                 "allow = 10.1.0.0 255.255.0.0",
                                 "listen = 10.0.0.1:70000",
                                 "listen = 10.0.0.1,,::",
                                 "allow = ",
                                 "allow = \"\"",
                                 "allow = 10.0.0.0/33",
                                 "pairwise = maybe",
                                 "pairwise-ports = 2-1",
                                 "pairwise-ports = 0-1",
                                 "log-level = loud",
                                 "peer-timeout = 10 days",
                                 "peer-timeout = 1ms",
                                 "name = a b",
                                 "key-file = \"/k",
                                 "default-root = a:b"}) {
    CAPTURE(line);
    CHECK(error_in("# c\n" + line).starts_with("f:2: " + line.substr(0, line.find(' ')) + ": "));
  }
  CHECK(error_in("socket = " + std::string(108, 'x')).ends_with("limit of 107 bytes"));
}

TEST_CASE("a configuration that cannot be read is named") {
  CHECK(refusal_of([] { load_config("/no/file"); }).message.starts_with("/no/file: cannot read"));
  CHECK(refusal_of([] { load_config("/dev/zero"); }).code == RDZV_TOO_LARGE);
}
