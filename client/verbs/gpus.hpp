// This host's GPUs, and how far an adapter is from one. It reads sysfs, and links no GPU library.
#pragma once

#include <string>
#include <vector>

#include "client/verbs/settings.hpp"

namespace rdzv::verbs {

struct PciPlace {
  std::vector<std::string> path;  // from the root complex down to the device; empty if it has none
  int numa_node = -1;
};

struct Gpu {
  std::string address;  // "0000:1b:00.0"
  PciPlace place;
  unsigned vendor = 0;
  std::string uuid;  // only NVIDIA's driver tells
};

// Distances are single digits. Those below kSameRootComplex count the hops to a common switch.
constexpr unsigned kSameRootComplex = 6;
constexpr unsigned kSameNode = 7;
constexpr unsigned kOtherNode = 8;

// Of a device's folder in sysfs.
PciPlace pci_place(const std::string& folder);
unsigned distance(const PciPlace& gpu, const PciPlace& adapter);

// Those that this process may open, in PCI order, which is how a runtime numbers them.
std::vector<Gpu> host_gpus();
// Those of them that CUDA_VISIBLE_DEVICES and its relatives show, in that order.
std::vector<Gpu> visible_gpus(std::vector<Gpu> gpus, const Variables& variables);
// Takes lspci's and nvidia-smi's forms of an address. Throws Error.
Gpu gpu_at(const std::string& address);

}  // namespace rdzv::verbs
