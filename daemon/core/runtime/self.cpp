#include "daemon/core/runtime/self.hpp"

#include <algorithm>

namespace rdzv {

uint16_t Self::port() const {
  if (!machine.listening.empty()) return machine.listening[0].port;
  return settings.listen.empty() || settings.listen[0].port == 0 ? kDefaultPort
                                                                 : settings.listen[0].port;
}

bool Self::is_local(const Address& address) const {
  const auto& own = machine.interfaces;
  return address.is_loopback() || address.is_wildcard() ||
         std::find(own.begin(), own.end(), address.with_port(0)) != own.end();
}

bool Self::allows(const Address& address) const {
  return settings.allow.empty() ||
         std::any_of(settings.allow.begin(), settings.allow.end(),
                     [&](const Subnet& subnet) { return subnet.contains(address); });
}

mesh::Daemon Self::daemon() const {
  std::vector<Address> addresses;
  for (const Address& listening : machine.listening) {
    if (!listening.is_wildcard()) {
      addresses.push_back(listening);
      continue;
    }
    for (const Address& own : machine.interfaces) {
      if (own.is_loopback() || own.is_link_local() || !allows(own)) continue;
      if (own.is_v4() || !listening.is_v4()) addresses.push_back(own.with_port(listening.port));
    }
  }
  if (addresses.size() > mesh::kMostAddresses) addresses.resize(mesh::kMostAddresses);
  return {id, name(), std::move(addresses), machine.boot};
}

}  // namespace rdzv
