#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.hpp"
#include "proto/host_file.hpp"
#include "proto/host_list.hpp"
#include "tests/unit/file_forms.hpp"

using namespace rdzv;

namespace {

std::string expanded(std::string_view list) {
  std::vector<std::string> names;
  for (const HostPort& host : expand_host_list(list)) names.push_back(host.text());
  return fmt::format("{}", fmt::join(names, " "));
}

std::string slots_in(const std::string& bytes) {
  std::vector<std::string> entries;
  for (const HostSlots& entry : parse_host_file(bytes, "f")) {
    entries.push_back(entry.host.text() + "*" + std::to_string(entry.slots));
  }
  return fmt::format("{}", fmt::join(entries, " "));
}

Error refusal_in(const std::string& text) {
  return refusal_of([&] { parse_host_file(text, "f"); });
}

}  // namespace

TEST_CASE("a host list keeps its order, padding and literal hyphens") {
  CHECK(expanded("b04-[09-10]") == "b04-09 b04-10");
  CHECK(expanded("host[001,003-004,006]") == "host001 host003 host004 host006");
  CHECK(expanded("nodeA,nodeB[001,003],nodeC") == "nodeA nodeB001 nodeB003 nodeC");
  CHECK(expanded("c427-032,c429-002") == "c427-032 c429-002");
  CHECK(expanded(" b, a\nb,") == "b a b");
  CHECK(expanded("r[1-2]n[9-10]") == "r1n9 r1n10 r2n9 r2n10");
}

TEST_CASE("a host list takes suffixes, ports and IPv6 addresses") {
  CHECK(expanded("n[1-2]-ib:7000") == "n1-ib:7000 n2-ib:7000");
  CHECK(expanded("127.0.0.1:[7000-7001]") == "127.0.0.1:7000 127.0.0.1:7001");
  CHECK(expanded("[fd00::1]:7000,fd00::2,[::1]") == "[fd00::1]:7000 fd00::2 ::1");
}

TEST_CASE("a damaged host list is refused") {
  for (const char* list : {"", ",", "a[1-3", "a1-3]", "a[[1]]", "a[]", "a[1,,2]", "a[3-1]", "a[1-]",
                           "a[x]", "a[-1]", "a/b", "a:70000", "a[1-99999999999999999999]"}) {
    CAPTURE(list);
    CHECK_THROWS_AS(expand_host_list(list), ParseError);
  }
}

TEST_CASE("a host list past the limit is refused without being expanded") {
  CHECK(expand_host_list("a[1-2]b[1-3],c", 7).size() == 7);
  CHECK_THROWS_AS(expand_host_list("a[1-2]b[1-3],c", 6), TooManyHosts);
  CHECK_THROWS_AS(expand_host_list("a[0-999999999999999999]"), TooManyHosts);
  CHECK_THROWS_AS(expand_host_list("a[1-65536]b[1-65536]c[1-65536]d[1-65536]"), TooManyHosts);
  // Expanding would have met the bad name first.
  CHECK_THROWS_AS(expand_host_list("a/b,c[1-1048576]"), TooManyHosts);
}

TEST_CASE("Slurm's task counts expand") {
  CHECK(expand_task_counts("2(x3),1") == std::vector<uint32_t>{2, 2, 2, 1});
  CHECK_THROWS_AS(expand_task_counts("2(x3"), ParseError);
  CHECK_THROWS_AS(expand_task_counts("1,1(x18446744073709551615)"), TooManyHosts);
}

TEST_CASE("each launcher's host file gives its slots, however it was saved") {
  for (const std::string& bytes :
       saved_forms("# Bob's\nn1 slots=10 # c\nn2 slots = 2 max_slots=4\n")) {
    CHECK(slots_in(bytes) == "n1*10 n2*2");
  }
  CHECK(slots_in("n1:2\nn2:010 ifhn=n2-ib\nn3 : 7477#c") == "n1*2 n2*10 n3*7477");
  CHECK(slots_in("n2\nn2\nn1\nn2\n") == "n2*1 n2*1 n1*1 n2*1");
  CHECK(slots_in("head slots=0\nme@n1 max-slots=3\nn2 CPU=2") == "n1*3 n2*2");
  CHECK(slots_in("fd00::2\n[fd00::1]:2\n10.0.0.1:3\n::1 slots=4") ==
        "fd00::2*1 fd00::1*2 10.0.0.1*3 ::1*4");
}

TEST_CASE("a host file takes all of mpirun's comments and keys") {
  CHECK(slots_in("// head\nn1 slots=2// c\n/* n2\n # */ n3 /**/ n4 # /*\nn5 /* n6") ==
        "n1*2 n3*1 n4*1 n5*1");
  for (const std::string key : {"slots_max", "slots-max", "max_cpu", "max-cpu", "cpu_max",
                                "cpu-max", "max_count", "max-count", "count_max", "count-max"}) {
    CHECK(slots_in("n1 user-name=me " + key + "=4") == "n1*4");
  }
  CHECK(slots_in("n1\fmax_slots=2\vmax_slots=3") == "n1*3");
  CHECK(slots_in("rank 0=n1 slot=1:0\nrank 1 = me@n2 slot=0-3\nrank slots=2") ==
        "n1*1 n2*1 rank*2");
  CHECK(slots_in("n1 binding=user:/*\nn2") == "n1*1 n2*1");
  CHECK(refusal_in("/*\n\n*/ n1 slots=x").message.starts_with("f:3: "));
}

TEST_CASE("a host file takes a bare count and a range") {
  CHECK(slots_in("node1 4\nnode2 2 all.q@node2 UNDEFINED\nnode3 0\nnode4 9 slots=2") ==
        "node1*4 node2*2 node3*1 node4*2");
  CHECK(slots_in("node[02-03]\nme@n[1,3]:2\nr[1-2] slots=3") ==
        "node02*1 node03*1 n1*2 n3*2 r1*3 r2*3");
  CHECK(refusal_in("n[1-9999]x[1-9999]").code == RDZV_TOO_LARGE);
  CHECK(refusal_in("n[1-1024] slots=1025").code == RDZV_TOO_LARGE);
}

TEST_CASE("a second host on a line is ignored, as by mpirun, but with a warning") {
  std::string warning;
  CHECK(parse_host_file("n0 4 all.q\nn1 n2\nn3 n4", "f", &warning).size() == 3);
  CHECK(warning.starts_with("f:2: \"n2\" is ignored"));
}

TEST_CASE("what is wrong in a host file gets its line") {
  for (const std::string line : {"n1 slots=-1", "n1 slots=", "n1:x", "n1:2 slots=2", "n1 slots 2",
                                 "n1,n2", "n1 slot=2", "^n1", "+n0", "[n1]", "[::1", "me@"}) {
    CAPTURE(line);
    CHECK(refusal_in("n0\n" + line).message.starts_with("f:2: "));
  }
  CHECK(refusal_in("# nothing\n").message == "f: it names no host with a slot");
  CHECK(refusal_in("a\nb:1048576").code == RDZV_TOO_LARGE);
}
