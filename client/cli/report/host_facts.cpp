#include "client/cli/report/host_facts.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <infiniband/verbs.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "client/verbs/gpus.hpp"
#include "common/text.hpp"
#include "proto/version.hpp"

namespace rdzv::cli {
namespace {

namespace fs = std::filesystem;

// The rest of the first line that starts so.
std::string line_of(const fs::path& path, std::string_view start = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return printable(line.substr(start.size()));
  }
  return "unknown";
}

std::string target_of(const fs::path& link) {
  std::error_code absent;
  const fs::path target = fs::canonical(link, absent);
  return absent ? "none" : target.filename().string();
}

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), {}};
}

// Its file's name holds rdma-core's version.
std::string verbs_library() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&ibv_get_device_list), &found);
  return found.dli_fname == nullptr ? "unknown" : target_of(found.dli_fname);
}

// Networks, displays, InfiniBand and accelerators, so that one which we overlook shows too.
std::string pci_devices() {
  std::string text;
  for (const fs::path& device : entries_of("/sys/bus/pci/devices")) {
    const std::string kind = line_of(device / "class");
    if (!kind.starts_with("0x02") && !kind.starts_with("0x03") && !kind.starts_with("0x0c06") &&
        !kind.starts_with("0x12")) {
      continue;
    }
    const verbs::PciPlace place = verbs::pci_place(device);
    text += fmt::format(
        "PCI {}: class {}, id {}:{}, driver {}, version {}, speed {}, lanes {}, NUMA {}, path {}\n",
        device.filename().string(), kind, line_of(device / "vendor"), line_of(device / "device"),
        target_of(device / "driver"), line_of(device / "driver/module/version"),
        line_of(device / "current_link_speed"), line_of(device / "current_link_width"),
        place.numa_node, fmt::join(place.path, "/"));
  }
  return text;
}

}  // namespace

std::string host_facts() {
  utsname kernel{};
  uname(&kernel);
  std::string text = fmt::format("release {}\nsystem {}\nkernel {} {}\nverbs {}\n", release(),
                                 line_of("/etc/os-release", "PRETTY_NAME="), kernel.release,
                                 kernel.machine, verbs_library());
  text += pci_devices();
  for (const fs::path& device : entries_of("/sys/class/infiniband")) {
    text += fmt::format("RDMA device {}: PCI {}, firmware {}, board {}\n",
                        device.filename().string(), target_of(device / "device"),
                        line_of(device / "fw_ver"), line_of(device / "board_id"));
  }
  for (const verbs::Gpu& gpu : verbs::visible_gpus(verbs::host_gpus(), ::getenv)) {
    text += fmt::format("visible GPU {}\n", gpu.address);
  }
  for (const char* name : {"accept_local", "arp_ignore", "arp_filter", "rp_filter"}) {
    text += fmt::format("sysctl net.ipv4.conf.all.{} is {}\n", name,
                        line_of(fs::path("/proc/sys/net/ipv4/conf/all") / name));
  }
  for (const char* name :
       {"RDMA_RENDEZVOUS_DEVICE", "RDMA_RENDEZVOUS_GID_INDEX", "RDMA_RENDEZVOUS_GID_SUBNET",
        "RDMA_RENDEZVOUS_PKEY", "RDMA_RENDEZVOUS_PROBE", "RDMA_RENDEZVOUS_RELAXED_ORDERING",
        "RDMA_RENDEZVOUS_SERVICE_LEVEL", "RDMA_RENDEZVOUS_TRAFFIC_CLASS"}) {
    if (const char* value = ::getenv(name)) text += fmt::format("{} is {}\n", name, quote(value));
  }
  return text;
}

}  // namespace rdzv::cli
