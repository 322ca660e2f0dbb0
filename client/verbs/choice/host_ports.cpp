#include "client/verbs/choice/host_ports.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/verbs/choice/placement.hpp"
#include "client/verbs/device.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

// An interface may have hundreds of addresses, and each one that is listed is probed.
constexpr size_t kMostOfAKind = 3;
constexpr size_t kLongestProblems = 600;

std::vector<Choice> without_surplus(const std::vector<Choice>& addresses) {
  std::vector<Choice> kept;
  for (size_t i = 0; i < addresses.size(); i++) {
    if (i < kMostOfAKind || addresses[i - kMostOfAKind].kind() != addresses[i].kind())
      kept.push_back(addresses[i]);
  }
  return kept;
}

std::string cannot_be_used(const Choice& choice) {
  return fmt::format("{} cannot be used: {}", port_name(*choice.port), choice.problem);
}

}  // namespace

HostPorts::HostPorts(std::vector<Port> ports, PortSpec spec, std::vector<Gpu> gpus)
    : ports_(std::move(ports)), spec_(std::move(spec)), gpus_(std::move(gpus)) {
  for (const Port& port : ports_) {
    const auto names_it = [&](const DeviceName& name) { return is_named(port, name); };
    if (!spec_.devices.empty() && std::ranges::none_of(spec_.devices, names_it)) continue;
    const std::vector<Choice> addresses = usable_addresses(port, spec_);
    if (addresses[0].problem.empty()) {
      usable_.push_back(without_surplus(addresses));
    } else {
      unusable_.push_back(addresses[0]);
    }
  }
}

HostPorts HostPorts::find(PortSpec spec, ibv_context* only, uint32_t position) {
  if (only != nullptr) spec = narrowed_to(ibv_get_device_name(only->device), spec, position);
  std::vector<Port> ports = only != nullptr ? ports_of(only, spec.partition) : required_ports(spec);
  std::vector<Gpu> gpus;
  if (!spec.gpu.empty()) {
    gpus = {gpu_at(spec.gpu)};
  } else if (only == nullptr && spec.devices.empty()) {
    gpus = visible_gpus(host_gpus(), secure_getenv);
  }
  return {std::move(ports), std::move(spec), std::move(gpus)};
}

HostPorts HostPorts::refreshed() const {
  return {queried_again(ports_, spec_.partition), spec_, gpus_};
}

const Gpu* HostPorts::gpu(uint32_t position) const {
  return gpus_.empty() ? nullptr : &gpus_[position % gpus_.size()];
}

unsigned HostPorts::distance(const Port& port, uint32_t position) const {
  if (const Gpu* own = gpu(position)) return verbs::distance(own->place, port.place);
  return port.near ? kSameNode : kOtherNode;
}

std::string HostPorts::row(uint32_t position, const DeviceName* name) const {
  std::string row;
  for (const std::vector<Choice>& addresses : usable_) {
    const Port& port = *addresses[0].port;
    if (name == nullptr) {
      row += static_cast<char>('0' + distance(port, position));
    } else {
      row += is_named(port, *name) ? '0' : Preference::kNotAllowed;
    }
  }
  return row;
}

// Empty if a usable port has that name.
std::string HostPorts::problem_of(const DeviceName& name) const {
  if (row(0, &name).find('0') != std::string::npos) return "";
  std::vector<std::string> words;
  for (const Choice& choice : unusable_) {
    if (is_named(*choice.port, name)) words.push_back(cannot_be_used(choice));
  }
  if (!words.empty()) return fmt::to_string(fmt::join(words, "; "));
  for (const Port& port : ports_) words.push_back(port_name(port));
  return fmt::format("{} asks for the RDMA device {}, but there is only {}", spec_.device_source,
                     quote(port_name({.device = name.device, .number = name.port})),
                     fmt::join(words, ", "));
}

std::string HostPorts::unusable() const {
  // A host's ports often fail alike.
  std::vector<std::pair<std::string, std::string>> groups;
  for (const Choice& choice : unusable_) {
    if (groups.empty() || groups.back().second != choice.problem)
      groups.emplace_back("", choice.problem);
    std::string& names = groups.back().first;
    names += (names.empty() ? "" : ", ") + port_name(*choice.port);
  }
  std::vector<std::string> sentences;
  sentences.reserve(groups.size());
  for (const auto& [names, problem] : groups)
    sentences.push_back(fmt::format("{} cannot be used: {}", names, problem));
  return fmt::to_string(fmt::join(sentences, "; "));
}

void HostPorts::require(std::optional<uint32_t> position, size_t rails) const {
  const std::vector<DeviceName>& names = spec_.devices;
  std::vector<std::string> words;
  if (names.empty() && usable_.empty()) throw Error(RDZV_VERBS, unusable());
  if (usable_.empty()) {
    for (const DeviceName& name : names) words.push_back(problem_of(name));
    throw Error(RDZV_VERBS, fmt::to_string(fmt::join(words, "; ")));
  }
  if ((names.empty() ? usable_.size() : names.size()) < rails) {
    for (const auto& addresses : usable_) words.push_back(port_name(*addresses[0].port));
    throw Error(RDZV_VERBS,
                fmt::format("the option rails is {}, but {} only {}{}{}", rails,
                            names.empty() ? "this host has" : spec_.device_source + " names",
                            fmt::join(words, " "), unusable_.empty() ? "" : "; ", unusable()));
  }
  if (!position || names.empty()) return;
  for (size_t rail = 0; rail < rails; rail++) {
    const std::string problem = problem_of(names[(*position * rails + rail) % names.size()]);
    if (!problem.empty()) throw Error(RDZV_VERBS, problem);
  }
}

Preference HostPorts::preference(std::optional<uint32_t> position, size_t rails) const {
  const std::vector<DeviceName>& names = spec_.devices;
  Preference preference{.named = !names.empty(), .position = position};
  if (usable_.empty()) return preference;
  std::vector<std::string>& rows = preference.rows;
  if (preference.named) {
    const size_t first = position.value_or(0) * rails;
    for (size_t i = 0; i < (position ? rails : names.size()); i++)
      rows.push_back(row(0, &names[(first + i) % names.size()]));
  } else {
    const size_t count = position ? 1 : std::max<size_t>(gpus_.size(), 1);
    for (size_t i = 0; i < count; i++) rows.push_back(row(position.value_or(i), nullptr));
  }
  return preference;
}

PortList HostPorts::list(const Filter& wanted) const {
  PortList list{.host = local_hostname()};
  for (const std::vector<Choice>& addresses : usable_) {
    const Port& port = *addresses[0].port;
    const auto index = static_cast<uint32_t>(list.ports.size());
    PortList::Port& listed = list.ports.emplace_back(PortList::Port{
        port.device, static_cast<uint8_t>(port.number), port.rate_mbps, addresses[0].kind(), 0});
    for (const Choice& choice : addresses) {
      const bool best = &choice == addresses.data();
      if (best || choice.kind() <= kLastRoutableKind) listed.address_count++;
      if (!wanted(index, best, choice.kind())) continue;
      const Endpoint address = port_endpoint(choice, {}, "");
      list.entries.push_back({.port = index,
                              .link = address.link,
                              .gid = choice.gid.address,
                              .prefix = choice.gid.prefix,
                              .lid = address.lid,
                              .pkey = static_cast<uint16_t>(address.pkey),
                              .needs_grh = (address.flags & RDZV_VERBS_NEEDS_GRH) != 0});
    }
  }
  // A port that the user's network or GID leaves out is idle on purpose.
  if (spec_.subnet || (spec_.gid_index && !spec_.gid_index_of_site)) return list;
  for (const Choice& choice : unusable_) {
    if (choice.port->fault.empty())
      list.idle_rate_mbps = std::max(list.idle_rate_mbps, choice.port->rate_mbps);
  }
  return list;
}

PortList HostPorts::full_list(const std::set<AddressKind>& best_kinds) const {
  PortList full = list([&](uint32_t, bool best, AddressKind kind) {
    return best || kind <= kLastRoutableKind || best_kinds.contains(kind);
  });
  full.unusable = unusable().substr(0, kLongestProblems);
  return full;
}

const Choice* HostPorts::find(const Endpoint& address) const {
  for (const std::vector<Choice>& addresses : usable_) {
    for (const Choice& choice : addresses) {
      if (choice.port->device == address.device && choice.port->number == address.port &&
          choice.gid.link == address.link && choice.gid.address == gid_of(address))
        return &choice;
    }
  }
  return nullptr;
}

const Choice& HostPorts::best(uint32_t position) const {
  require(position, 1);
  Cluster alone;
  alone.add_rank("", "", preference(position, 1), {});
  alone.lists[0] = list([](uint32_t, bool, AddressKind) { return false; });
  return usable_[likeliest_ports(alone, 0)[0].at(0)][0];
}

}  // namespace rdzv::verbs
