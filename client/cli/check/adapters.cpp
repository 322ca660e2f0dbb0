#include "client/cli/check/adapters.hpp"

#include <algorithm>
#include <numeric>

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
                  .network = choice.gid.solitary ? choice.gid.network : verbs::network_of(choice),
                  .model = fmt::format("{} {} {}", attribute("device/vendor"),
                                       attribute("device/device"), attribute("board_id")),
                  .firmware = attribute("fw_ver"),
                  .rate_mbps = port.rate_mbps,
                  .near = port.near,
                  .solitary = choice.gid.solitary,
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
    : inventory_{.host = local_hostname(), .local_rank = verbs::launchers_local_rank(job)} {
  try {
    tuning_ = verbs::read_tuning(options);
    tuning_.answer_timeout = kAnswerTimeout;
    verbs::Wish wish = verbs::read_wish(options, job);
    const bool by_flag = options.device != nullptr && *options.device != '\0';
    if (by_flag) wish.device_source = "--device";
    take_stock(wish, by_flag);
  } catch (const Error& error) {
    inventory_.problem = error.message;
    failure_status_ = exit_status(error.code);
    if (error.code != RDZV_VERBS || !inventory_.ports.empty()) return;
    add_absent({}, error.message);  // stands for the host
    inventory_.eligible = {0};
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

void Adapters::take_stock(const verbs::Wish& wish, bool by_flag) {
  verbs::Wish any_device = wish;
  any_device.devices.clear();
  const std::vector<verbs::Port> ports = verbs::required_ports(any_device);
  for (const verbs::Port& port : ports) {
    const verbs::Choice choice = verbs::choose_gid(port, wish);
    inventory_.ports.push_back(facts_of(choice, tuning_, inventory_.host));
    pkey_indexes_.push_back(choice.partition.index);
  }

  // All that a job could have meant, which is what it gives up on if none is usable.
  inventory_.listed = !wish.devices.empty();
  if (!inventory_.listed) {
    inventory_.eligible.resize(ports.size());
    std::iota(inventory_.eligible.begin(), inventory_.eligible.end(), 0);
  }
  for (const verbs::DeviceName& name : wish.devices) {
    if (slot_of(name) == inventory_.ports.size()) {
      add_absent(name, fmt::format("{} names it, but it is not there. Check the name, and look for "
                                   "the adapter in lspci and dmesg",
                                   wish.device_source));
    }
    inventory_.eligible.push_back(slot_of(name));
  }
  for (PortFacts& facts : inventory_.ports) {
    facts.required = by_flag && std::ranges::any_of(wish.devices, [&](const auto& name) {
                       return has_name(facts, name);
                     });
    facts.wanted = facts.required || !by_flag;
  }

  const std::vector<verbs::Choice> choices = verbs::eligible_ports(ports, wish);
  inventory_.eligible.resize(choices.size());
  for (size_t i = 0; i < choices.size(); i++) {
    if (choices[i].port != nullptr) inventory_.eligible[i] = choices[i].port - ports.data();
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
