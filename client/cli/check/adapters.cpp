#include "client/cli/check/adapters.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "client/cli/check/counters.hpp"
#include "client/verbs/surroundings.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::check {
namespace {

// An address that has not answered three ARP requests is not there.
constexpr Duration kAnswerTimeout = 2500ms;

PortFacts facts_of(const verbs::Choice& choice, const verbs::Tuning& tuning,
                   const std::string& host) {
  const verbs::Port& port = *choice.port;
  const auto attribute = [&](const char* name) {
    return verbs::device_attribute(port.device, name);
  };
  PortFacts facts{.state = verbs::state_name(port.state),
                  .problem = choice.problem,
                  .pci_address = port.place.path.empty() ? "" : port.place.path.back(),
                  .model = fmt::format("{} {} {}", attribute("device/vendor"),
                                       attribute("device/device"), attribute("board_id")),
                  .firmware = attribute("fw_ver"),
                  .rate_mbps = port.rate_mbps,
                  .near = port.near,
                  .emulated = !attribute("parent").empty()};  // the interface that it runs on
  if (choice.problem.empty()) facts.address = verbs::port_endpoint(choice, tuning, host);
  verbs::set_names(facts.address, host, port.device);
  facts.address.port = port.number;
  return facts;
}

bool has_name(const PortFacts& facts, const verbs::DeviceName& name) {
  return verbs::is_named({.device = facts.address.device, .number = facts.address.port}, name);
}

}  // namespace

Adapters::Adapters(const rdzv_job* job, const rdzv_verbs_options& options)
    : inventory_{.host = local_hostname()}, position_(verbs::launchers_local_rank(job)) {
  try {
    tuning_ = verbs::read_tuning(options);
    tuning_.answer_timeout = kAnswerTimeout;
    spec_ = verbs::read_spec(options, job);
    const bool by_flag = options.device != nullptr && *options.device != '\0';
    if (by_flag) spec_.device_source = "--device";
    take_stock(by_flag);
  } catch (const Error& error) {
    inventory_.problem = error.message;
    failure_status_ = exit_status(error.code);
    if (error.code != RDZV_VERBS) return;
    add_absent({}, error.message);  // stands for the host
    inventory_.culprits = {0};
  }
}

void Adapters::add_absent(const verbs::DeviceName& name, const std::string& problem) {
  PortFacts& facts =
      inventory_.ports.emplace_back(PortFacts{.state = "ABSENT", .problem = problem});
  verbs::set_names(facts.address, inventory_.host, name.device);
  facts.address.port = name.port;
}

// Past the last if there is none.
uint32_t Adapters::slot_of(const verbs::DeviceName& name) const {
  const std::vector<PortFacts>& ports = inventory_.ports;
  return std::ranges::find_if(ports,
                              [&](const PortFacts& facts) { return has_name(facts, name); }) -
         ports.begin();
}

uint32_t Adapters::slot_of(const verbs::Choice& choice) const {
  return slot_of(verbs::DeviceName{choice.port->device, choice.port->number});
}

void Adapters::take_stock(bool by_flag) {
  verbs::PortSpec any_device = spec_;
  any_device.devices.clear();
  const verbs::HostPorts& all = all_.emplace(verbs::HostPorts::find(any_device));
  for (const verbs::Port& port : all.all()) {
    const verbs::Choice choice = verbs::choose_gid(port, spec_);
    inventory_.ports.push_back(facts_of(choice, tuning_, inventory_.host));
    pkey_indexes_.push_back(choice.partition.index);
  }
  for (const verbs::DeviceName& name : spec_.devices) {
    if (slot_of(name) < inventory_.ports.size()) continue;
    add_absent(name, fmt::format("{} names it, but it is not there. Check the name, and look for "
                                 "the adapter in lspci and dmesg",
                                 spec_.device_source));
  }
  for (PortFacts& facts : inventory_.ports) {
    facts.required = by_flag && std::ranges::any_of(spec_.devices, [&](const auto& name) {
                       return has_name(facts, name);
                     });
    facts.wanted = facts.required || !by_flag;
  }
  inventory_.listed = !spec_.devices.empty();
  find_problem(inventory_.listed ? listed_.emplace(all.all(), spec_) : all, std::nullopt);
}

// The culprits are all the ports that a job could have meant.
void Adapters::find_problem(const verbs::HostPorts& allowed, std::optional<uint32_t> position) {
  try {
    allowed.require(position, 1);
  } catch (const Error& error) {
    inventory_.problem = error.message;
    std::vector<uint32_t>& culprits = inventory_.culprits;
    culprits.resize(inventory_.listed ? 0 : inventory_.ports.size());
    std::iota(culprits.begin(), culprits.end(), 0);
    for (size_t entry = 0; entry < spec_.devices.size(); entry++) {
      if (!position || entry == *position % spec_.devices.size())
        culprits.push_back(slot_of(spec_.devices[entry]));
    }
  }
}

verbs::Selection::Request Adapters::request(const verbs::HostPorts* ports,
                                            Duration patience) const {
  return {.ports = ports,
          .tuning = tuning_,
          .position = position_,
          .patience = patience,
          .may_go_without = true};
}

void Adapters::choose(verbs::Collective& collective, Duration patience, bool probing) {
  const verbs::HostPorts* allowed = listed_ ? &*listed_ : all_ ? &*all_ : nullptr;
  if (!inventory_.problem.empty()) allowed = nullptr;
  verbs::Selection selection(collective, request(allowed, patience));
  const verbs::Selection::Outcome outcome = selection.choose();
  if (probing && (outcome.refusal || !outcome.all_as_likeliest))
    note_fabrics(selection, collective.rank());
  if (outcome.refusal && collective.rank() == 0) inventory_.refusal = outcome.refusal->message;
  inventory_.warning = outcome.warning;
  if (allowed == nullptr) return;
  if (outcome.likeliest.empty())
    return find_problem(*allowed, selection.cluster().ranks[collective.rank()].position);

  const verbs::Choice& liked = outcome.likeliest[0];
  inventory_.first_choice = slot_of(liked);
  if (outcome.rails.empty()) return;
  const verbs::Choice& choice = outcome.rails[0].choice;
  Endpoint& address = inventory_.ports[inventory_.chosen.emplace(slot_of(choice))].address;
  address = verbs::port_endpoint(choice, tuning_, inventory_.host);
  if (choice.port != liked.port || choice.gid.index == liked.gid.index || outcome.refusal ||
      !outcome.warning.empty())
    return;
  inventory_.warning = fmt::format(
      "a job uses {}, since that port's best address, {}, does not reach all the others",
      verbs::location(address), liked.gid.address.host());
}

void Adapters::find_fabrics(verbs::Collective& collective, Duration patience) {
  std::optional<verbs::HostPorts> wanted;
  if (all_) {
    std::vector<verbs::Port> ports = all_->all();
    std::erase_if(ports, [&](const verbs::Port& port) {
      return !inventory_.ports[slot_of(verbs::DeviceName{port.device, port.number})].wanted;
    });
    wanted.emplace(std::move(ports), all_->spec());
  }
  verbs::Selection selection(collective, request(wanted ? &*wanted : nullptr, patience));
  note_fabrics(selection, collective.rank());
}

// A port is tested at its best address that reached another host, or else at its best.
void Adapters::note_fabrics(verbs::Selection& selection, Rank rank) {
  const auto addresses = selection.survey();
  const verbs::Cluster& cluster = selection.cluster();
  std::set<verbs::AddressId> outgoing;
  for (const verbs::Probe& probe : selection.probes()) {
    const auto [a, b] = probe.pair;
    if (probe.result != verbs::Reach::kReached || cluster.host(a) == cluster.host(b)) continue;
    outgoing.insert({a, b});
  }
  std::set<uint32_t> settled;
  for (size_t entry = 0; entry < addresses.size(); entry++) {
    const auto& [choice, fabric] = addresses[entry];
    PortFacts& facts = inventory_.ports[slot_of(choice)];
    const bool takes_over = outgoing.contains(cluster.id(cluster.ranks[rank].list, entry)) &&
                            settled.insert(slot_of(choice)).second;
    if (facts.fabric != 0 && !takes_over) continue;
    facts.fabric = fabric + 1;
    facts.address = verbs::port_endpoint(choice, tuning_, inventory_.host);
  }
}

ibv_pd* Adapters::pd(uint32_t slot) {
  if (!opened_.contains(slot)) {
    const Endpoint& port = inventory_.ports.at(slot).address;
    opened_[slot] = {verbs::open_device(port.device), read_counters(port)};
  }
  return opened_.at(slot).device.pd.get();
}

verbs::Tuning Adapters::tuning(uint32_t slot) const {
  verbs::Tuning tuning = tuning_;
  tuning.pkey_index = pkey_indexes_.at(slot);
  return tuning;
}

RisenCounters Adapters::risen_counters() const {
  RisenCounters risen;
  for (const auto& [slot, opened] : opened_)
    risen[slot] = rise_between(opened.counters, read_counters(inventory_.ports[slot].address));
  return risen;
}

}  // namespace rdzv::check
