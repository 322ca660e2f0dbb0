// A configuration as each release reads it. Add files for later releases; never change one.
#include <doctest/doctest.h>

#include "proto/config_file.hpp"
#include "tests/unit/file_forms.hpp"

using namespace rdzv;

TEST_CASE("a version-1 configuration sets every member, however the file was saved") {
  const std::string text = R"(# It's a comment.
socket = /run/a#b  # and so is this
listen = [::]:7000, 10.0.0.1
listen=127.0.0.1:1
key-file = "/etc/key#1"
insecure = no
Name = node1
default-root = head:7000
allow = 10.0.0.0/8,fd00::/64
pairwise = Off
pairwise-ports = 10000 - 10999
log-level = debug
max-payload = 2MiB
max-result = 3 G
max-ranks = 010
max-json-depth = 11
max-job-name = 12
max-user-connections = 13
max-user-jobs = 14
max-user-memory = 4096
peer-timeout = 500ms
idle-timeout = 2m
history-time = 30
history-memory = 0
radix = 64
relay-limit = 8KiB
)";
  for (const std::string& bytes : saved_forms(text)) {
    const Settings settings = parse_config(bytes, "f");
    CHECK(settings.socket == "/run/a#b");
    CHECK(settings.listen == std::vector<HostPort>{{"::", 7000}, {"10.0.0.1"}, {"127.0.0.1", 1}});
    CHECK(settings.key_file == "/etc/key#1");
    CHECK(!settings.insecure);
    CHECK(settings.name == "node1");
    CHECK(settings.default_root == HostPort{"head", 7000});
    REQUIRE(settings.allow.size() == 2);
    CHECK(settings.allow[1].bits == 64);
    CHECK(!settings.pairwise);
    CHECK(settings.pairwise_ports.first == 10000);
    CHECK(settings.pairwise_ports.last == 10999);
    CHECK(settings.log_level == LogLevel::kDebug);
    CHECK(settings.max_payload == 2 << 20);
    CHECK(settings.max_result == 3ULL << 30);
    CHECK(settings.max_ranks == 10);
    CHECK(settings.max_json_depth == 11);
    CHECK(settings.max_job_name == 12);
    CHECK(settings.max_user_connections == 13);
    CHECK(settings.max_user_jobs == 14);
    CHECK(settings.max_user_memory == 4096);
    CHECK(settings.peer_timeout.count() == 500'000);
    CHECK(settings.idle_timeout.count() == 120'000'000);
    CHECK(settings.history_time.count() == 30'000'000);
    CHECK(settings.history_memory == 0);
    CHECK(settings.radix == 64);
    CHECK(settings.relay_limit == 8192);
  }
}

TEST_CASE("since 1.1, a list may have blanks, and `listen` an interface or a network") {
  const Settings settings = parse_config(
      "listen = ib0 eth0:5, 10.1.0.0/16:6 [fd00::/64]:7\nallow = 10.0.0.0/8 fd00::/64\n", "f");
  CHECK(settings.listen ==
        std::vector<HostPort>{{"ib0"}, {"eth0", 5}, {"10.1.0.0/16", 6}, {"fd00::/64", 7}});
  CHECK(settings.allow.size() == 2);
}
