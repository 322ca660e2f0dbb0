#include "tests/bench/drivers/hosts.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>

#include <cstdlib>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

bool have_namespaces() { return std::getenv("RDZV_BENCH_NAMESPACES") != nullptr; }

}  // namespace

std::string address_of(uint32_t host) {
  const std::string subnet =
      have_namespaces() ? "192.0.2" : "198.18." + std::to_string(1 + host / 250);
  return subnet + "." + std::to_string(1 + host % 250);
}

void enter_host(uint32_t host) {
  if (!have_namespaces()) return;
  const std::string path = "/run/netns/h" + std::to_string(host);
  const Fd space(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  require_call(space && setns(space.get(), CLONE_NEWNET) == 0, path.c_str());
}

sockaddr_in tcp_address(uint32_t host, uint16_t port) {
  return {AF_INET, htons(port), {inet_addr(address_of(host).c_str())}, {}};
}

Fd listen_on(uint32_t host, uint16_t port) {
  enter_host(host);
  const sockaddr_in address = tcp_address(host, port);
  Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  require_call(
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
      "bind");
  require_call(listen(listener.get(), SOMAXCONN) == 0, "listen");
  return listener;
}

}  // namespace rdzv::bench
