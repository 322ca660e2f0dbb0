// This rank's ports: what there is, and the devices that trials have opened.
#pragma once

#include <map>
#include <optional>

#include "client/cli/check/messages.hpp"
#include "client/verbs/choice/selection.hpp"
#include "client/verbs/device.hpp"

namespace rdzv::check {

class Adapters {
 public:
  // A fault of the options or the devices becomes the inventory's problem.
  Adapters(const rdzv_job* job, const rdzv_verbs_options& options);

  const Inventory& inventory() const { return inventory_; }
  // For the inventory's problem.
  int failure_status() const { return failure_status_; }
  bool may_probe() const { return tuning_.probe; }

  // All ranks call one of these together, and it completes the inventory. The first finds the port
  // that connect_all would give this rank, and the fabrics too if that is in doubt for any rank.
  void choose(verbs::Collective& collective, Duration patience, bool probing);
  void find_fabrics(verbs::Collective& collective, Duration patience);

  // Opens the device on first use. Throws Error.
  ibv_pd* pd(uint32_t slot);
  verbs::Tuning tuning(uint32_t slot) const;

  // Since each port's first use.
  RisenCounters risen_counters() const;

 private:
  struct Opened {
    verbs::Device device;
    Counters counters;
  };

  void take_stock(bool by_flag);
  void add_absent(const verbs::DeviceName& name, const std::string& problem);
  void find_problem(const verbs::HostPorts& allowed, std::optional<uint32_t> position);
  uint32_t slot_of(const verbs::DeviceName& name) const;
  uint32_t slot_of(const verbs::Choice& choice) const;
  verbs::Selection::Request request(const verbs::HostPorts* ports, Duration patience) const;
  void note_fabrics(verbs::Selection& selection, Rank rank);

  Inventory inventory_;
  int failure_status_ = 1;
  verbs::Tuning tuning_;
  verbs::PortSpec spec_;
  std::optional<uint32_t> position_;
  std::optional<verbs::HostPorts> all_;     // whatever the list of devices says
  std::optional<verbs::HostPorts> listed_;  // if there is a list
  std::vector<uint16_t> pkey_indexes_;      // by slot
  std::map<uint32_t, Opened> opened_;
};

}  // namespace rdzv::check
