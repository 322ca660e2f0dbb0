#include "daemon/shell/listen_addresses.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "common/fd.hpp"
#include "proto/job.hpp"

namespace rdzv {
namespace {

bool is_network(const HostPort& place) { return place.host.find('/') != std::string::npos; }

// Without link-local ones, which daemons do not dial.
std::vector<Address> addresses_in(const HostPort& place) {
  const uint16_t port = place.port != 0 ? place.port : kDefaultPort;
  if (const auto literal = Address::from_literal(place.host, port)) return {*literal};
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::vector<Address> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = Address::from_sockaddr(entry->ifa_addr);
    if (!address || address->is_link_local() || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (is_network(place) ? Subnet::parse(place.host).contains(*address)
                          : place.host == entry->ifa_name) {
      found.push_back(address->with_port(port));
    }
  }
  return found;
}

std::string why_none(const HostPort& place) {
  if (is_network(place)) return "no interface that is up has an address in that network";
  return if_nametoindex(place.host.c_str()) == 0
             ? "this host has no such interface, and \"listen\" takes no host name"
             : "that interface is down, or has no address but link-local ones";
}

}  // namespace

std::vector<Address> listen_addresses(const std::vector<HostPort>& places) {
  if (places.empty()) {
    const Fd probe(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return addresses_in({probe ? "::" : "0.0.0.0"});
  }
  std::vector<Address> all;
  for (const HostPort& place : places) {
    const std::vector<Address> found = addresses_in(place);
    if (found.empty()) {
      throw std::runtime_error(fmt::format("cannot listen on {}: {}", place.host, why_none(place)));
    }
    for (const Address& address : found) {
      if (std::ranges::find(all, address) == all.end()) all.push_back(address);
    }
  }
  return all;
}

bool has_new_address(const std::vector<HostPort>& places, const std::vector<Address>& listening) {
  for (const HostPort& place : places) {
    for (const Address& address : addresses_in(place)) {
      if (std::ranges::find(listening, address) == listening.end()) return true;
    }
  }
  return false;
}

}  // namespace rdzv
