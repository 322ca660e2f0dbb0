// The ports that this process may use, and how it likes each of them.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/verbs/choice/cluster.hpp"
#include "client/verbs/port_choice.hpp"

namespace rdzv::verbs {

class HostPorts {
 public:
  // Pure. `gpus` are those that the process may have, by its position.
  HostPorts(std::vector<Port> ports, PortSpec spec, std::vector<Gpu> gpus = {});
  // Asks this host's devices, or only that open one, for which `position` picks a list's entry.
  // Throws Error if there is no device at all.
  static HostPorts find(PortSpec spec, ibv_context* only = nullptr, uint32_t position = 0);

  HostPorts(HostPorts&&) = default;
  HostPorts& operator=(HostPorts&&) = default;

  // The same devices, with the states and addresses that they have now.
  HostPorts refreshed() const;

  const std::vector<Port>& all() const { return ports_; }
  const PortSpec& spec() const { return spec_; }
  // Null if there is none.
  const Gpu* gpu(uint32_t position) const;
  unsigned distance(const Port& port, uint32_t position) const;

  // Throws an Error that gives each port's problem, unless there is a port for each rail. Without a
  // position, the user's list needs only some entry that can be used.
  void require(std::optional<uint32_t> position, size_t rails) const;

  Preference preference(std::optional<uint32_t> position, size_t rails) const;
  // The usable ports, with those addresses that `wanted` accepts. It gets the port's index in the
  // list, and whether the address is that port's best.
  using Filter = std::function<bool(uint32_t port, bool best, AddressKind kind)>;
  PortList list(const Filter& wanted) const;
  // With every address that may be of use, given the best kinds that any port has, and with why the
  // other ports cannot be used. Link-local addresses and RoCE v1 only serve a port with no better.
  PortList full_list(const std::set<AddressKind>& best_kinds) const;
  // The address that an entry of such a list stands for. Null if it has gone.
  const Choice* find(const Endpoint& address) const;
  // Why each of the other ports cannot be used.
  std::string unusable() const;

  // The best address of the port that a process takes if it has no peer to ask. Throws Error.
  const Choice& best(uint32_t position) const;

 private:
  std::string row(uint32_t position, const DeviceName* name) const;
  std::string problem_of(const DeviceName& name) const;

  std::vector<Port> ports_;
  PortSpec spec_;
  std::vector<Gpu> gpus_;
  std::vector<std::vector<Choice>> usable_;  // these two point into ports_
  std::vector<Choice> unusable_;
};

}  // namespace rdzv::verbs
