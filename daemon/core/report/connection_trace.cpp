#include "daemon/core/report/connection_trace.hpp"

#include <utility>

#include "proto/endpoint_payload.hpp"

namespace rdzv {

std::unique_ptr<ConnectionTrace> ConnectionTrace::begin(History& history, Ledger& ledger,
                                                        const Store& store,
                                                        const store::Enter& process,
                                                        const store::Request& request) {
  const auto* connect = std::get_if<store::Connect>(&request);
  const auto* accept = std::get_if<store::Accept>(&request);
  if (connect == nullptr && accept == nullptr) return nullptr;
  local::Pairing pairing{.rank = process.rank,
                         .name = connect != nullptr ? connect->name : accept->name,
                         .dials = connect != nullptr,
                         .pid = process.pid};
  auto trace = std::make_unique<ConnectionTrace>(history, ledger, store, std::move(pairing));
  if (connect != nullptr) trace->on_sent(connect->value);
  return trace;
}

ConnectionTrace::ConnectionTrace(History& history, Ledger& ledger, Store store,
                                 local::Pairing pairing)
    : history_(history),
      store_(std::move(store)),
      pairing_(std::move(pairing)),
      charge_(ledger, store_.uid) {
  recharge();
}

ConnectionTrace::~ConnectionTrace() {
  if (recorded_) history_.record_closing(*recorded_);
}

void ConnectionTrace::on_reply(const Rope& reply) try {
  if (recorded_ || reply.size() > local::Pairing::kLargest) return;
  const auto offer = decode_message<std::variant<store::Offer>>(Rope(reply).to_bytes());
  if (offer) take(std::get<store::Offer>(*offer).value, &local::Pairing::remote);
} catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): the client will say so
}

void ConnectionTrace::take(const store::Value& value, std::string local::Pairing::*end) {
  if (recorded_ || value.kind != Kind::kJson || value.data.size() > local::Pairing::kLargest / 2) {
    return;
  }
  std::string_view endpoints = value.data.view();
  if (!is_endpoints(endpoints)) endpoints = member_of(endpoints, "endpoints");
  if (!is_endpoints(endpoints)) return;
  pairing_.*end = without_memory_keys(endpoints);
  if (!pairing_.local.empty() && !pairing_.remote.empty()) {
    recorded_ = history_.record_connection(store_.uid, store_.of_job, store_.name,
                                           std::exchange(pairing_, {}));
  }
  recharge();
}

void ConnectionTrace::recharge() {
  charge_.set(sizeof *this + 2 * store_.name.size() + pairing_.name.size() +
              pairing_.local.capacity() + pairing_.remote.capacity());
}

}  // namespace rdzv
