// This rank's ports: what there is, and the devices that trials have opened.
#pragma once

#include <map>
#include <optional>

#include "client/cli/check/messages.hpp"
#include "client/verbs/device.hpp"

namespace rdzv::check {

class Adapters {
 public:
  // A fault of the options or the devices becomes the inventory's problem.
  Adapters(const rdzv_job* job, const rdzv_verbs_options& options);

  const Inventory& inventory() const { return inventory_; }
  // For the inventory's problem.
  int failure_status() const { return failure_status_; }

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

  void take_stock(const verbs::Wish& wish, bool by_flag);
  void add_absent(const verbs::DeviceName& name, const std::string& problem);
  uint32_t slot_of(const verbs::DeviceName& name) const;

  Inventory inventory_;
  int failure_status_ = 1;
  verbs::Tuning tuning_;
  std::vector<uint16_t> pkey_indexes_;  // by slot
  std::map<uint32_t, Opened> opened_;
};

}  // namespace rdzv::check
