#include "common/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/parse_error.hpp"
#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr std::array<uint8_t, 12> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Address from_v4(const in_addr& v4, uint16_t port) {
  Address address{.port = port};
  std::memcpy(address.ip.data(), kV4Prefix.data(), kV4Prefix.size());
  std::memcpy(&address.ip[12], &v4, 4);
  return address;
}

}  // namespace

std::optional<Address> Address::from_literal(std::string_view host, uint16_t port) {
  if (host.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string text(host);
  if (in_addr v4{}; inet_pton(AF_INET, text.c_str(), &v4) == 1) return from_v4(v4, port);
  Address address{.port = port};
  if (inet_pton(AF_INET6, text.c_str(), address.ip.data()) == 1) return address;
  return std::nullopt;
}

std::optional<Address> Address::from_sockaddr(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    return from_v4(v4->sin_addr, ntohs(v4->sin_port));
  }
  if (address == nullptr || address->sa_family != AF_INET6) return std::nullopt;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
  Address result{.port = ntohs(v6->sin6_port)};
  std::memcpy(result.ip.data(), &v6->sin6_addr, result.ip.size());
  return result;
}

socklen_t Address::to_sockaddr(sockaddr_storage& storage) const {
  storage = {};
  if (is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, &ip[12], 4);
    std::memcpy(&storage, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v6.sin6_addr, ip.data(), ip.size());
  std::memcpy(&storage, &v6, sizeof v6);
  return sizeof v6;
}

bool Address::is_v4() const { return std::equal(kV4Prefix.begin(), kV4Prefix.end(), ip.begin()); }

bool Address::is_loopback() const {
  return is_v4() ? ip[12] == 127 : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::is_link_local() const { return ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80; }

bool Address::is_wildcard() const {
  return std::all_of(ip.begin() + (is_v4() ? 12 : 0), ip.end(), [](uint8_t b) { return b == 0; });
}

std::string Address::host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &ip[is_v4() ? 12 : 0], text.data(), text.size());
  return text.data();
}

std::string Address::text() const { return HostPort{host(), port}.text(); }

bool is_valid_host(std::string_view host) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '-' || c == '_';
  };
  const bool name = !host.empty() && host.size() <= 253 && std::ranges::all_of(host, is_allowed);
  return name || Address::from_literal(host);
}

HostPort HostPort::parse(std::string_view text) {
  text = trim(text);
  std::string_view host = text;
  std::optional<std::string_view> port;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    host = text.substr(0, colon);
    port = text.substr(colon + 1);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!is_valid_host(host)) {
    throw ParseError(fmt::format("{} is not HOST, HOST:PORT or [IPV6]:PORT", quote(text)));
  }
  if (!port) return {std::string(host), 0};
  const bool digits = !port->empty() && port->size() <= 9 &&
                      port->find_first_not_of("0123456789") == std::string_view::npos;
  const uint64_t number = digits ? parse_number(*port) : 0;
  if (number == 0 || number > UINT16_MAX) {
    throw ParseError(fmt::format("the port in {} is not from 1 to 65535", quote(text)));
  }
  return {std::string(host), static_cast<uint16_t>(number)};
}

std::string HostPort::text() const {
  if (port == 0) return host;
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Subnet Subnet::parse(std::string_view text) {
  text = trim(text);
  const size_t slash = text.find('/');
  const auto base = Address::from_literal(text.substr(0, slash));
  if (!base) throw ParseError(fmt::format("{} is not a network like 10.0.0.0/8", quote(text)));
  if (slash == std::string_view::npos) return {*base};
  const unsigned width = text.find(':') == std::string_view::npos ? 32 : 128;
  return {*base, 128 - width + static_cast<unsigned>(parse_number(text.substr(slash + 1), width))};
}

bool Subnet::contains(const Address& address) const {
  for (unsigned bit = 0; bit < bits; bit++) {
    if ((base.ip[bit / 8] ^ address.ip[bit / 8]) & (0x80 >> bit % 8)) return false;
  }
  return base.is_v4() == address.is_v4();
}

std::vector<Address> interface_addresses() {
  std::vector<Address> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = Address::from_sockaddr(entry->ifa_addr);
    if (address && (entry->ifa_flags & IFF_UP)) addresses.push_back(address->with_port(0));
  }
  freeifaddrs(list);
  return addresses;
}

std::string local_hostname() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

}  // namespace rdzv
