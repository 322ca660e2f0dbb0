// The tree floor: the least that any system with a server on each host must do. Each rank connects
// to its host's Unix socket and writes its value. The servers gather up a tree of TCP links that
// are already open, and send the whole back down. Nothing is encrypted, and nothing may fail.
//
//   RANKS JOBS HOSTS
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "tests/bench/drivers/gate.hpp"
#include "tests/bench/drivers/hosts.hpp"
#include "tests/bench/drivers/local_socket.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

constexpr uint32_t kFanOut = 16;
constexpr uint16_t kPort = 7000;

struct Child {
  Fd link;
  size_t bytes;  // that it gathers
};

struct Server {
  Fd listener;
  Fd parent;  // the root has none
  std::vector<Child> children;
};

Fd without_delay(Fd link) {
  const int on = 1;
  require_call(setsockopt(link.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "a link");
  return link;
}

// Makes the server of `host` and those below it. Gives the number of hosts that they are.
uint32_t build_subtree(std::vector<Server>& servers, uint32_t host, uint32_t ranks_each) {
  const Fd door = listen_on(host, kPort);
  const sockaddr_in address = tcp_address(host, kPort);
  servers[host].listener = listen_locally(host);
  uint32_t hosts = 1;
  const uint32_t end = std::min<size_t>(servers.size(), (host + 1) * kFanOut + 1);
  for (uint32_t child = host * kFanOut + 1; child < end; child++) {
    const uint32_t below = build_subtree(servers, child, ranks_each);
    enter_host(child);
    const Fd& up = servers[child].parent = without_delay(Fd(socket(AF_INET, SOCK_STREAM, 0)));
    require_call(
        connect(up.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
        "connect");
    servers[host].children.push_back(
        {without_delay(Fd(accept(door.get(), nullptr, nullptr))), kValueSize * below * ranks_each});
    hosts += below;
  }
  return hosts;
}

// Values stay in the order in which they were gathered. Ranks sort them.
void serve_job(const Server& server, uint32_t ranks_each, Buffer& values) {
  size_t gathered = 0;
  const auto gather = [&](const Fd& from, size_t bytes) {
    require(receive_all(from.get(), std::span(values).subspan(gathered, bytes)), "a peer hung up");
    gathered += bytes;
  };
  std::vector<Fd> ranks(ranks_each);
  for (Fd& rank : ranks) {
    rank.reset(accept(server.listener.get(), nullptr, nullptr));
    gather(rank, kValueSize);
  }
  for (const Child& child : server.children) gather(child.link, child.bytes);
  if (server.parent) {
    send_all(server.parent.get(), std::span(values).first(gathered));
    require(receive_all(server.parent.get(), values), "a parent hung up");
  }
  for (const Child& child : server.children) send_all(child.link.get(), values);
  for (Fd& rank : ranks) {
    send_all(rank.get(), values);
    rank.reset();
  }
}

std::vector<pid_t> start_servers(uint32_t hosts, uint32_t ranks) {
  std::vector<Server> servers(hosts);
  build_subtree(servers, 0, ranks / hosts);
  std::vector<pid_t> pids;
  pids.reserve(hosts);
  for (const Server& server : servers) {
    pids.push_back(fork_server([&] {
      Buffer values(ranks * kValueSize);
      while (true) serve_job(server, ranks / hosts, values);
    }));
  }
  return pids;
}

void drive(const Arguments& arguments) {
  const uint32_t ranks = arguments.ranks;
  const uint32_t hosts = std::stoul(arguments.own.at(0));
  require(hosts > 0 && ranks % hosts == 0, "every host must have as many ranks");
  Gate gate(ranks, start_servers(hosts, ranks));
  fork_ranks(ranks, [&](uint32_t rank) {
    const uint32_t host = rank / (ranks / hosts);
    enter_host(host);
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      const Buffer mine = make_value(rank, job);
      Buffer unsorted(ranks * kValueSize);
      Buffer all(unsorted.size());
      Fd connection;
      gate.time([&] {
        connection = connect_locally(host);
        send_all(connection.get(), mine);
        require(receive_all(connection.get(), unsorted), "the server hung up");
        for (size_t at = 0; at < unsorted.size(); at += kValueSize) {
          const auto value = std::span(unsorted).subspan(at, kValueSize);
          place(all, ranks, rank_of(value), value);
        }
      });
      verify(all, ranks, job);
    }
  });
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
