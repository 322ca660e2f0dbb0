#include "client/cli/exec/seating.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <random>

#include "client/cli/exec/encoded.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

std::optional<Address> bound_address(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (getsockname(socket.get(), address, &size) != 0) return std::nullopt;
  return Address::from_sockaddr(address);
}

// While it stays bound, the kernel gives the port to nobody who asks for a free one. It does not
// listen, so a server that sets SO_REUSEADDR can, as TCPStore does.
Fd reserve_port() {
  for (const sa_family_t family : {AF_INET6, AF_INET}) {
    Fd held(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_storage anywhere{.ss_family = family};
    const int yes = 1;
    if (held &&
        bind(held.get(), reinterpret_cast<const sockaddr*>(&anywhere), sizeof anywhere) == 0 &&
        setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0) {
      return held;
    }
  }
  throw Error(RDZV_IO, "cannot find a free port for MASTER_PORT: " + errno_text(errno));
}

// This host's own name may mean nothing elsewhere, as in a pod, but all hosts reach the root.
// Empty if the root is this host. Connecting a datagram socket only chooses a route.
std::string address_towards(const std::string& root) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(root.c_str(), "9", &hints, &found) != 0) return local_hostname();
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const Fd route(socket(each->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!route || connect(route.get(), each->ai_addr, each->ai_addrlen) != 0) continue;
    const std::optional<Address> from = bound_address(route);
    if (!from || from->is_link_local()) continue;
    const bool is_here =
        from->is_loopback() || from->with_port(9) == Address::from_sockaddr(each->ai_addr);
    return is_here ? "" : from->host();
  }
  return local_hostname();
}

}  // namespace

Seating::Seating(Share own, bool for_torch) {
  lead(own, for_torch);
  shares_.push_back(std::move(own));
}

Seating::Seating(Share own, bool for_torch, rdma_rendezvous::Job& job, Waiter& waiter)
    : own_(job.rank()) {
  job.start_barrier();
  waiter.finish(job);
  master_ = HostPort::parse(job.root()).host;
  if (own_ == 0) lead(own, for_torch);
  if (own_ == 0 && for_torch) own.address = address_towards(master_);
  job.start_exchange(encoded(own));
  shares_ = decoded_parts<Share>(waiter.finish(job));
  if (!shares_[0].address.empty()) master_ = shares_[0].address;
}

void Seating::lead(Share& own, bool for_torch) {
  std::random_device random;
  own.nonce = std::uniform_int_distribution<uint64_t>()(random);
  if (!for_torch) return;
  port_ = reserve_port();
  own.port = bound_address(port_).value_or(Address()).port;
}

Rank Seating::first(size_t share) const {
  Rank rank = 0;
  for (size_t i = 0; i < share; i++) rank += shares_[i].ranks;
  return rank;
}

uint32_t Seating::neighbours_before(size_t end) const {
  uint32_t count = 0;
  for (size_t i = 0; i < end; i++) {
    if (shares_[i].host == shares_[own_].host) count += shares_[i].ranks;
  }
  return count;
}

void Seating::tell_torch(Child& child, uint32_t index) const {
  std::map<std::string_view, size_t> nodes;
  for (const Share& share : shares_) nodes.emplace(share.host, nodes.size());
  const std::string node = std::to_string(nodes.at(shares_[own_].host));
  child.set.insert(child.set.end(), {{"RANK", std::to_string(rank(index))},
                                     {"WORLD_SIZE", std::to_string(size())},
                                     {"LOCAL_RANK", std::to_string(local_rank(index))},
                                     {"LOCAL_WORLD_SIZE", std::to_string(local_size())},
                                     {"NODE_RANK", node},
                                     {"GROUP_RANK", node},
                                     {"GROUP_WORLD_SIZE", std::to_string(nodes.size())},
                                     {"MASTER_ADDR", master_},
                                     {"MASTER_PORT", std::to_string(shares_[0].port)}});
  // With an outer torchrun's, rank 0 would wait for that agent to serve the port.
  child.unset.emplace_back("TORCHELASTIC_USE_AGENT_STORE");
}

}  // namespace rdzv::cli
