#include "client/cli/check/counters.hpp"

#include <algorithm>

#include "client/verbs/surroundings.hpp"
#include "common/text.hpp"

namespace rdzv::check {
namespace {

// InfiniBand's own, which RoCE adapters have in part.
constexpr std::array kOfTheLink{"symbol_error",
                                "link_error_recovery",
                                "link_downed",
                                "port_rcv_errors",
                                "port_rcv_remote_physical_errors",
                                "port_rcv_switch_relay_errors",
                                "port_rcv_constraint_errors",
                                "port_xmit_discards",
                                "port_xmit_constraint_errors",
                                "local_link_integrity_errors",
                                "excessive_buffer_overrun_errors"};

constexpr std::array kOfTheTransport{
    // mlx5
    "duplicate_request", "implied_nak_seq_err", "local_ack_timeout_err", "out_of_buffer",
    "out_of_sequence", "packet_seq_err", "req_cqe_error", "resp_cqe_error", "rnr_nak_retry_err",
    // Soft-RoCE
    "completer_retry_err", "out_of_seq_request", "rcvd_rnr_err", "rcvd_seq_err",
    "retry_exceeded_err", "send_err"};

}  // namespace

Counters read_counters(const Endpoint& port) {
  Counters counters;
  const auto read = [&](const char* folder, const char* name) {
    try {
      counters[name] = parse_number(verbs::device_attribute(
          port.device, fmt::format("ports/{}/{}/{}", port.port, folder, name)));
    } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch)
      // It is not there, or reads "N/A".
    }
  };
  for (const char* name : kOfTheLink) read("counters", name);
  for (const char* name : kOfTheTransport) read("hw_counters", name);
  return counters;
}

Counters rise_between(const Counters& before, const Counters& after) {
  Counters risen;
  for (const auto& [name, value] : after) {
    if (before.contains(name) && value > before.at(name)) risen[name] = value - before.at(name);
  }
  return risen;
}

bool counts_retries(std::string_view name) {
  return std::ranges::count(kOfTheTransport, name) != 0;
}

}  // namespace rdzv::check
