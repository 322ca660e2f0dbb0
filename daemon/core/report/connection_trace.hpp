// Follows one side of a connection by name. If both sides' payloads are endpoints, it puts them in
// history, where the connection shows as open until this is destroyed.
#pragma once

#include "daemon/core/report/history.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "proto/store_mesh.hpp"

namespace rdzv {

class ConnectionTrace {
 public:
  struct Store {
    Uid uid = 0;
    bool of_job = false;
    std::string name;
  };

  // Null unless the request is a Connect or an Accept.
  static std::unique_ptr<ConnectionTrace> begin(History& history, Ledger& ledger,
                                                const Store& store, const store::Enter& process,
                                                const store::Request& request);

  ConnectionTrace(History& history, Ledger& ledger, Store store, local::Pairing pairing);
  ConnectionTrace(const ConnectionTrace&) = delete;
  ~ConnectionTrace();

  void on_sent(const store::Value& value) { take(value, &local::Pairing::local); }
  void on_reply(const Rope& reply);

 private:
  void take(const store::Value& value, std::string local::Pairing::*end);
  void recharge();

  History& history_;
  const Store store_;
  local::Pairing pairing_;
  Charge charge_;
  std::optional<History::Connection> recorded_;
};

}  // namespace rdzv
