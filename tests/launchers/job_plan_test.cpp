#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/launchers/planning.hpp"

using namespace rdzv;
using namespace rdzv::test;

namespace {

const std::string kByHand = " RDMA_RENDEZVOUS_JOB=j RDMA_RENDEZVOUS_RANK=1 RDMA_RENDEZVOUS_SIZE=3";
const std::string kLauncher = " RANK=0 WORLD_SIZE=2 MASTER_ADDR=m MASTER_PORT=5";
constexpr std::string_view kNetwork =
    R"({"hosts": [{"hostname": "a", "port": 1, "ibdev": "d0", "rankid": 0},
                  {"hostname": "a", "port": 2, "ibdev": "d1", "rankid": 1},
                  {"hostname": "b", "port": "1", "ibdev": "d2", "rankid": 2}]})";

void as_mesh(rdzv_options& options) { options.flags = RDZV_NETWORK_AS_MESH; }

std::string outcome_with_root(const std::string& root) {
  return outcome(kByHand + " RDMA_RENDEZVOUS_ROOT=" + root);
}

Flags hosts(const char* list) {
  return [=](rdzv_options& options) { options.hosts = list; };
}

}  // namespace

TEST_CASE("options win over variables, which win over the launcher") {
  const std::string variables = kLauncher + kByHand + " RDMA_RENDEZVOUS_ROOT=v:7000";
  CHECK(outcome(variables) == "j 1/3 at v:7000");
  CHECK(outcome(variables, [](rdzv_options& options) {
          options.job = "o";
          options.rank = 0;
          options.size = 4;
          options.root = "[::1]:1";
        }) == "o 0/4 at [::1]:1");
  CHECK(outcome(variables, hosts("h[1-3]")) == "j 1/3 at h1");
  CHECK(outcome(variables + " RDMA_RENDEZVOUS_HOSTS=h") == "j 1/3 at v:7000");
  CHECK(outcome(kLauncher + " RDMA_RENDEZVOUS_JOB=j RDMA_RENDEZVOUS_ROOT=") == "j 0/2 at m");
  CHECK(outcome(kByHand) == "j 1/3 at (default or local)");
}

TEST_CASE("the socket and the timeout have an option, a variable and a default") {
  const std::string variables = kByHand + " RDMA_RENDEZVOUS_SOCKET=/v RDMA_RENDEZVOUS_TIMEOUT=2m";
  const JobPlan by_option = plan(variables, [](rdzv_options& options) {
    options.socket = "/o";
    options.timeout_ms = 5;
  });
  CHECK(by_option.socket == "/o");
  CHECK(to_ms(by_option.timeout) == 5);
  CHECK(plan(variables).socket == "/v");
  CHECK(to_ms(plan(variables).timeout) == 120'000);
  CHECK(plan(kByHand).socket == "/run/rdma-rendezvous/socket");
  CHECK(to_ms(plan(kByHand).timeout) == 60'000);
}

TEST_CASE("with no launcher and no options, there is no job of one rank") {
  CHECK(outcome("").starts_with("invalid_argument: there is no unique job name, rank or size"));
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_SIZE=")
            .ends_with("or use: export RDMA_RENDEZVOUS_SIZE=N (the rdma-rendezvous command also "
                       "takes --size N)"));
}

TEST_CASE("a bad value is refused with its source") {
  CHECK(mesh(kByHand + " RDMA_RENDEZVOUS_RANK=010 RDMA_RENDEZVOUS_SIZE=11").rank == 10);
  CHECK(outcome(kByHand, [](rdzv_options& options) { options.rank = 3; }) ==
        "invalid_rank: rank 3 (from --rank) is not in the job, whose ranks are 0 to 2 (from "
        "RDMA_RENDEZVOUS_SIZE)");
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_RANK=4294967297").starts_with("invalid_rank"));
  CHECK(outcome(kByHand, [](rdzv_options& options) {
          options.rank = -2;
        }).starts_with("invalid_rank"));
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_SIZE=4294967299").starts_with("too_large"));
  CHECK(outcome(kByHand, hosts("n[1-2000000]")).starts_with("too_large: --hosts"));
  CHECK(outcome(kByHand, hosts("a:4,b:4")).find("number of slots") != std::string::npos);
  CHECK(outcome(kByHand, [](rdzv_options& options) {
          options.flags = 4;
        }).starts_with("unsupported"));
  for (const std::string setting : {"SIZE=0", "SIZE=-1", "ROOT=a:0", "TIMEOUT=soon", "HOSTS=a[",
                                    "HOSTS=a RDMA_RENDEZVOUS_HOSTFILE=f"}) {
    const std::string name = "RDMA_RENDEZVOUS_" + setting;
    CHECK(outcome(fmt::format("{} {}", kByHand, name))
              .starts_with("invalid_argument: " + name.substr(0, name.find('='))));
  }
}

TEST_CASE("listed hosts are named for ranks only when that is certain") {
  CHECK(hosts_by_rank(kByHand, hosts("b,a:7000,b")) == "b a:7000 b");
  CHECK(mesh(kByHand, hosts("b,a,B")).placement.hosts.size() == 2);
  CHECK(hosts_by_rank(kByHand, hosts("a")) == "a a a");
  CHECK(hosts_by_rank(kByHand, hosts("a,b")).empty());
  CHECK(hosts_by_rank(kByHand, hosts("a,b,c,d")).empty());
  const MemoryFile file("b:2\na\n");
  CHECK(hosts_by_rank(kByHand + " RDMA_RENDEZVOUS_HOSTFILE=" + file.path()) == "b b a");
}

TEST_CASE("a rank that runs on another listed host than expected distrusts the list") {
  const std::string listed = kByHand + " RDMA_RENDEZVOUS_HOSTS=";
  CHECK(!hosts_by_rank(listed + "first," + local_hostname() + ",last").empty());
  CHECK(hosts_by_rank(listed + local_hostname() + ",middle,last").empty());
}

TEST_CASE("a network file gives a pairwise job, whose rank may come from anywhere") {
  const MemoryFile file(kNetwork);
  const Flags network = [&](rdzv_options& options) { options.network = file.path(); };
  const JobPlan planned = plan(kByHand + " RDMA_RENDEZVOUS_ROOT=localhost", network);
  const auto& member = std::get<PairwiseRank>(planned.member);
  CHECK(member.rank == 1);
  CHECK(member.hosts == std::vector<HostPort>{{"a", 1}, {"a", 2}, {"b", 1}});
  CHECK(member.retry_delay_ms == 1000);
  CHECK(planned.device == "d1");
  CHECK(planned.warnings.size() == 1);
  CHECK(plan(kLauncher, network).device == "d0");
  CHECK(outcome("RDMA_RENDEZVOUS_RANK=3", network).starts_with("invalid_rank: rank 3"));
  CHECK(outcome("", network).ends_with("also takes --rank R)"));
}

TEST_CASE("mesh options override a network variable, but contradict a network option") {
  const MemoryFile file(kNetwork);
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_NETWORK=" + file.path(), hosts("h")) == "j 1/3 at h");
  CHECK(outcome(kByHand, [&](rdzv_options& options) {
          options.network = file.path();
          options.job = "x";
        }).ends_with("or add --mesh"));
  CHECK(outcome(kByHand, [&](rdzv_options& options) {
          options.network = file.path();
          options.size = 2;
        }).ends_with("has 3 ranks"));
  CHECK(outcome(kByHand, as_mesh).ends_with("add --network FILE"));
}

TEST_CASE("a network file describes a mesh job on request") {
  const MemoryFile file(kNetwork);
  const std::string network = std::string(" RDMA_RENDEZVOUS_NETWORK=") + file.path();
  CHECK(outcome(kByHand + network, as_mesh) == "j 1/3 at a");
  CHECK(hosts_by_rank(kByHand + network, as_mesh) == "a a b");
  CHECK(plan(kByHand + network, as_mesh).warnings.empty());
  CHECK(outcome(kLauncher + network, as_mesh) == "torch-5 0/3 at a");
  CHECK(outcome("PMI_RANK=0 PMI_SIZE=3" + network, as_mesh).find("--job NAME") !=
        std::string::npos);
}

TEST_CASE("a mesh job with no name is named for what its network file means") {
  const auto name = [](const std::string& text) {
    const MemoryFile file(text);
    return mesh(std::string("RDMA_RENDEZVOUS_RANK=0 RDMA_RENDEZVOUS_NETWORK=") + file.path(),
                as_mesh)
        .job;
  };
  std::string text(kNetwork);
  const std::string original = name(text);
  CHECK(name(text + "\r\n// copied") == original);
  CHECK(name(text.replace(text.find(": 2,"), 4, ": 3,")) != original);
}

TEST_CASE("a root that cannot be one is refused, with the reason") {
  const std::string long_part(64, 'a');
  for (const auto& [root, reason] :
       std::map<std::string, std::string>{{"224.0.0.1", "multicast"},
                                          {"[ff02::1]:7000", "multicast"},
                                          {"224.1", "multicast"},
                                          {"255.255.255.255", "broadcast"},
                                          {"fe80::1", "link-local"},
                                          {"fe80::1%eth0", "zone"},
                                          {"7477", "only a number"},
                                          {"10.0.0.256", "four numbers"},
                                          {"10.0.0.", "four numbers"},
                                          {"--json", "hyphen"},
                                          {"a..b", "empty part"},
                                          {".cluster", "empty part"},
                                          {long_part, "63"},
                                          {"a,b", "is a list"},
                                          {"n[1-2]", "is a list"},
                                          {"tcp://a:1", "URL"},
                                          {"me@a", "user"},
                                          {"10.0.0.0/8", "network"},
                                          {":7477", "HOST:PORT"}}) {
    const std::string refusal = outcome_with_root(root);
    CAPTURE(refusal);
    CHECK(refusal.starts_with("invalid_argument: RDMA_RENDEZVOUS_ROOT: \""));
    CHECK(says(refusal, reason));
  }
  CHECK(says(outcome(kLauncher + " MASTER_ADDR=224.0.0.1"), "MASTER_ADDR: \"224.0.0.1\""));
}

TEST_CASE("every form of root that can work is taken") {
  for (const std::string root : {"a.cluster.", "my_host", "3com", "127.1", "2130706433",
                                 "169.254.0.1", "240.0.0.1", "0.0.0.0", "0", "::"}) {
    CHECK(outcome_with_root(root) == "j 1/3 at " + root);
  }
  CHECK(says(plan(kByHand + " RDMA_RENDEZVOUS_ROOT=0.0.0.0").advice, "takes for itself"));
}

TEST_CASE("a listed host that cannot be one is refused, but in a file only if it is the root") {
  CHECK(says(outcome(kByHand, hosts("a,224.0.0.1")), "--hosts: \"224.0.0.1\" cannot be a host"));
  CHECK(says(outcome(kByHand, hosts("0.0.0.0,b")), "wildcard"));
  CHECK(outcome(kByHand, hosts("0.0.0.0")) == "j 1/3 at 0.0.0.0");
  const MemoryFile first("10.0.0.256\nb\n");
  const MemoryFile later("a\n10.0.0.256\n");
  const std::string listed = kByHand + " RDMA_RENDEZVOUS_HOSTFILE=";
  CHECK(
      says(outcome(listed + first.path()), first.path() + std::string(": \"10.0.0.256\" cannot")));
  CHECK(says(plan(listed + later.path()).warnings.at(0), "\"10.0.0.256\" cannot be a host"));
}

TEST_CASE("among real hosts, localhost is neither the root nor any rank's host") {
  CHECK(outcome(kByHand, hosts("localhost,b,c")) == "j 1/3 at b");
  CHECK(mesh(kByHand, hosts("a,127.0.0.1,c")).placement == Placement{{{"a"}, {"c"}}});
  CHECK(hosts_by_rank(kByHand, hosts("localhost,localhost,b")).empty());
  CHECK(outcome(kByHand, hosts("localhost:7001,localhost:7002")) == "j 1/3 at localhost:7001");
  const MemoryFile roomy("localhost slots=3\nb\n");
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_HOSTFILE=" + roomy.path()) == "j 1/3 at localhost");
  std::string text(kNetwork);
  const MemoryFile file(text.replace(text.find("\"a\""), 3, "\"localhost\""));
  CHECK(outcome(kByHand + " RDMA_RENDEZVOUS_NETWORK=" + file.path(), as_mesh) == "j 1/3 at a");
}

TEST_CASE("a pairwise rank refuses a host that it would dial in vain") {
  std::string text(kNetwork);
  const MemoryFile file(text.replace(text.find("\"b\""), 3, "\"224.0.0.1\""));
  const std::string network = std::string(" RDMA_RENDEZVOUS_NETWORK=") + file.path();
  CHECK(says(outcome(kByHand + network), ", rank 2: \"224.0.0.1\" cannot be a host"));
  CHECK(plan(kByHand + network + " RDMA_RENDEZVOUS_RANK=2").device == "d2");
}

TEST_CASE("a step comes from an option or a variable, and a pairwise job refuses one") {
  const std::string labelled = kByHand + " RDMA_RENDEZVOUS_STEP=v";
  CHECK(plan(labelled).step == "v");
  CHECK(plan(labelled, [](rdzv_options& options) { options.step = "o"; }).step == "o");
  const MemoryFile file(kNetwork);
  const std::string network = labelled + " RDMA_RENDEZVOUS_NETWORK=" + file.path();
  CHECK(outcome(network).starts_with(
      "unsupported: the pairwise protocol cannot carry the step from RDMA_RENDEZVOUS_STEP"));
  CHECK(plan(network, as_mesh).step == "v");
}

TEST_CASE("a refusal names an option as the caller's language does") {
  const auto refusal = [](int64_t caller, const std::string& settings, const Flags& flags) {
    return outcome(settings, [&](rdzv_options& options) {
      options.caller = caller;
      if (flags) flags(options);
    });
  };
  const Flags negative = [](rdzv_options& options) { options.timeout_ms = -1; };
  CHECK(refusal(RDZV_CALLER_C, kByHand, negative) ==
        "invalid_argument: rdzv_options.timeout_ms cannot be negative");
  CHECK(says(refusal(RDZV_CALLER_CPP, kByHand, negative), " Options::timeout cannot"));
  CHECK(says(refusal(RDZV_CALLER_PYTHON, kByHand, as_mesh),
             "join(mesh=True) needs a network file; add join(network=...)"));
  CHECK(says(refusal(99, kByHand, negative), "rdzv_options"));
  for (const int64_t caller : {RDZV_CALLER_C, RDZV_CALLER_CPP, RDZV_CALLER_PYTHON}) {
    for (const Flags& flags : {Flags(as_mesh), hosts("a:4"), hosts("a["), negative}) {
      CHECK(!says(refusal(caller, kByHand, flags), "--"));
    }
    CHECK(!says(refusal(caller, "PMI_RANK=0", {}), "--"));
  }
}
