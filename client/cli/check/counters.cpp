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

// The drivers' own, for damaged packets and for faults of the adapter or its slot.
constexpr std::array kOfTheAdapter{// mlx5
                                   "rx_icrc_encapsulated",
                                   // Broadcom
                                   "recoverable_errors", "res_rx_pci_err", "res_tx_pci_err",
                                   "rx_roce_discards", "rx_roce_errors", "tx_roce_discards",
                                   "tx_roce_errors"};

constexpr std::array kOfTheTransport{
    // mlx5
    "duplicate_request", "implied_nak_seq_err", "local_ack_timeout_err", "out_of_buffer",
    "out_of_sequence", "packet_seq_err", "req_cqe_error", "req_remote_access_errors",
    "req_remote_invalid_request", "req_rnr_retries_exceeded", "req_transport_retries_exceeded",
    "resp_cqe_error", "resp_local_length_error", "resp_remote_access_errors", "rnr_nak_retry_err",
    "roce_adp_retrans", "roce_adp_retrans_to",
    // Broadcom
    "bad_resp_err", "dup_req", "max_retry_exceeded", "missing_resp", "oos_drop_count",
    "remote_access_err", "remote_invalid_req_err", "remote_op_err", "rnr_naks_rcvd",
    "rx_out_of_buffer", "seq_err_naks_rcvd", "to_retransmits", "unrecoverable_err",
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
  for (const char* name : kOfTheAdapter) read("hw_counters", name);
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
