#include "client/verbs/gpus.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPciDevices = "/sys/bus/pci/devices";
constexpr const char* kNvidiaGpus = "/proc/driver/nvidia/gpus";
constexpr unsigned kNvidia = 0x10de;

struct Vendor {
  unsigned id;
  std::array<unsigned, 3> classes;
  std::array<const char*, 2> variables;  // each narrows what the one before has left
  const char* alias = nullptr;           // stands for the last variable if that is not set
};

// A host has GPUs for computing from one vendor, which is the first here that it has.
constexpr std::array kVendors{
    Vendor{kNvidia, {0x0300, 0x0302}, {"CUDA_VISIBLE_DEVICES"}},
    Vendor{0x1002,
           {0x0300, 0x0380, 0x1200},
           {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"},
           "CUDA_VISIBLE_DEVICES"},
    Vendor{0x8086, {0x0380}, {"ZE_AFFINITY_MASK"}},
};

// Reads the number that the text starts with.
std::optional<unsigned> leading_number(std::string_view text, int base) {
  unsigned value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

unsigned hex_attribute(const fs::path& file) {
  unsigned value = 0;
  std::ifstream(file) >> std::hex >> value;
  return value;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries;
  for (const auto& entry : fs::directory_iterator(folder, absent)) entries.push_back(entry.path());
  std::ranges::sort(entries);
  return entries;
}

std::string nvidia_fact(const std::string& address, std::string_view name) {
  std::ifstream file(fs::path(kNvidiaGpus) / address / "information");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return std::string(trim(line.substr(name.size())));
  }
  return "";
}

// A container or Slurm's cgroup hides a GPU's device file, but not its folder in sysfs.
bool may_open(const Gpu& gpu) {
  const auto readable = [](const std::string& file) { return access(file.c_str(), R_OK) == 0; };
  if (gpu.vendor == kNvidia) {
    if (!readable(kNvidiaGpus)) return true;
    const std::string minor = nvidia_fact(gpu.address, "Device Minor:");
    return !minor.empty() && readable("/dev/nvidia" + minor);
  }
  for (const fs::path& node : entries_of(fs::path(kPciDevices) / gpu.address / "drm")) {
    const std::string name = node.filename();
    if (name.starts_with("renderD")) return readable("/dev/dri/" + name);
  }
  return true;
}

// As the runtimes do, it stops at the first entry that names no GPU.
std::vector<Gpu> narrowed(const std::vector<Gpu>& gpus, std::string_view list) {
  std::vector<Gpu> shown;
  for (const std::string_view untrimmed : split(list, ',')) {
    const std::string_view entry = trim(untrimmed);
    size_t index = leading_number(entry, 10).value_or(gpus.size());
    if (entry.starts_with("GPU-")) {
      const auto has_uuid = [&](const Gpu& gpu) { return gpu.uuid.starts_with(entry); };
      index = std::ranges::find_if(gpus, has_uuid) - gpus.begin();
    }
    if (index >= gpus.size()) break;
    shown.push_back(gpus[index]);
  }
  return shown;
}

}  // namespace

PciPlace pci_place(const std::string& folder) {
  PciPlace place;
  std::error_code absent;
  for (const fs::path& part : fs::canonical(folder, absent)) {
    if (!place.path.empty() || part.string().starts_with("pci")) place.path.push_back(part);
  }
  if (int node = 0; std::ifstream(folder + "/numa_node") >> node) place.numa_node = node;
  return place;
}

unsigned distance(const PciPlace& gpu, const PciPlace& adapter) {
  const size_t shared = std::ranges::mismatch(gpu.path, adapter.path).in1 - gpu.path.begin();
  if (shared > 1) return std::min<size_t>(gpu.path.size() - shared, kSameRootComplex - 1);
  const bool apart =
      gpu.numa_node >= 0 && adapter.numa_node >= 0 && gpu.numa_node != adapter.numa_node;
  if (apart) return kOtherNode;
  return shared == 1 ? kSameRootComplex : kSameNode;
}

std::vector<Gpu> host_gpus() {
  std::array<std::vector<Gpu>, kVendors.size()> by_vendor;
  for (const fs::path& folder : entries_of(kPciDevices)) {
    const unsigned kind = hex_attribute(folder / "class") >> 8;
    if (kind >> 8 != 0x03 && kind >> 8 != 0x12) continue;  // displays and accelerators
    const auto vendor = std::ranges::find(kVendors, hex_attribute(folder / "vendor"), &Vendor::id);
    if (vendor == kVendors.end() || std::ranges::count(vendor->classes, kind) == 0) continue;
    Gpu gpu{folder.filename(), pci_place(folder), vendor->id};
    if (gpu.vendor == kNvidia) gpu.uuid = nvidia_fact(gpu.address, "GPU UUID:");
    if (may_open(gpu)) by_vendor.at(vendor - kVendors.begin()).push_back(std::move(gpu));
  }
  for (std::vector<Gpu>& gpus : by_vendor) {
    if (!gpus.empty()) return std::move(gpus);
  }
  return {};
}

std::vector<Gpu> visible_gpus(std::vector<Gpu> gpus, const Variables& variables) {
  if (gpus.empty()) return gpus;
  const Vendor& vendor = *std::ranges::find(kVendors, gpus[0].vendor, &Vendor::id);
  for (const char* name : vendor.variables) {
    const char* list = name == nullptr ? nullptr : variables(name);
    if (list == nullptr && vendor.alias != nullptr && name == vendor.variables.back()) {
      list = variables(vendor.alias);
    }
    if (list != nullptr) gpus = narrowed(gpus, list);
  }
  return gpus;
}

Gpu gpu_at(const std::string& address) {
  std::string name = lower(trim(address));
  if (std::ranges::count(name, ':') == 1) name.insert(0, "0000:");
  while (name.starts_with('0') && name.find(':') > 4) name.erase(0, 1);
  for (const fs::path& folder : entries_of(kPciDevices)) {
    if (folder.filename() == name) return {name, pci_place(folder)};
  }
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("the option gpu is {}, but this host has no such PCI device. Give an "
                          "address like 0000:1b:00.0, as `lspci -D` prints it",
                          quote(address)));
}

}  // namespace rdzv::verbs
