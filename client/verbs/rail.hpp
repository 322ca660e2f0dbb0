// What the options ask the library to make on a port, in a mesh or between two peers. These throw
// Error. Members are destroyed from the last to the first, which is the order that verbs needs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/verbs/device.hpp"
#include "client/verbs/settings.hpp"
#include "client/verbs/showing.hpp"

namespace rdzv::verbs {

struct Settings {
  Settings() = default;
  // Checks them against each other. `pd` is the caller's, or null.
  Settings(const rdzv_verbs_options* given, const ibv_pd* pd);

  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;  // its arrays and strings are the caller's
  Tuning tuning;
  ibv_qp_cap capacity{};
  Shape shape;
};

// A protection domain, with the options' buffer registered in it.
struct Domain {
  Domain(const Port& port, ibv_pd* given, const Settings& settings);

  Device own_device;  // unless the caller gave a protection domain
  ibv_pd* pd;
  Owned<ibv_mr> mr;
  std::vector<rdzv_verbs_region> regions;  // the buffer's, if there is one
};

struct Connection {
  Owned<ibv_qp> qp;
  Endpoint local;
  Endpoint remote;
};

Ends ends_of(const std::vector<Connection>& connections);

class Rail {
 public:
  // With a completion queue for that many queue pairs.
  Rail(std::shared_ptr<const Domain> domain, const Choice& choice, std::string why,
       const Settings& settings, uint64_t queue_pairs);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;

  const rdzv_verbs_rail& shown() const { return shown_; }
  ibv_pd* pd() const { return domain_->pd; }
  const Endpoint& port() const { return port_; }
  // The settings' tuning, with this port's partition.
  const Tuning& tuning() const { return tuning_; }
  // For a port whose address or LID has changed.
  void update(const Choice& choice);

  // A new queue pair, whose endpoint shows the buffer and then these regions.
  Connection create_connection(const std::vector<rdzv_verbs_region>& regions) const;

 private:
  std::shared_ptr<const Domain> domain_;
  Tuning tuning_;
  Endpoint port_ = RDZV_VERBS_ENDPOINT_INIT;
  std::string why_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> cq_;
  ibv_qp_init_attr attributes_{};
  uint64_t send_ops_;
  rdzv_verbs_rail shown_{};  // points to the members above
};

}  // namespace rdzv::verbs
