// The part of "doctor" that looks at RDMA: the ports, the site's defaults and locked memory.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <map>

#include "client/cli/doctor_checks.hpp"
#include "client/launch/environment.hpp"
#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/device.hpp"
#include "client/verbs/surroundings.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

// Below the first, queues cannot be made. Below the second, most programs' buffers do not fit.
constexpr uint64_t kLeastMemlock = 1 << 20;
constexpr uint64_t kAmpleMemlock = 1 << 30;

// A variable of NCCL's, and what stands for it here.
struct Counterpart {
  const char* theirs;
  const char* ours;
  const char* form = nullptr;  // of our value, if theirs cannot be copied
  const char* alternative = nullptr;
  const char* our_default = "";  // as a value of theirs
};

constexpr std::array kCounterparts{
    Counterpart{"NCCL_IB_HCA", "RDMA_RENDEZVOUS_DEVICE",
                "a list of whole names, such as mlx5_0,mlx5_1"},
    Counterpart{"NCCL_IB_GID_INDEX", "RDMA_RENDEZVOUS_GID_INDEX", nullptr,
                "RDMA_RENDEZVOUS_GID_SUBNET"},
    Counterpart{"NCCL_IB_TC", "RDMA_RENDEZVOUS_TRAFFIC_CLASS"},
    Counterpart{"NCCL_IB_SL", "RDMA_RENDEZVOUS_SERVICE_LEVEL"},
    Counterpart{"NCCL_IB_PKEY", "RDMA_RENDEZVOUS_PKEY",
                "the key at that index of the port's table, such as 0x8001"},
    Counterpart{"NCCL_IB_PKEY_VALUE", "RDMA_RENDEZVOUS_PKEY"},
    Counterpart{"NCCL_IB_PCI_RELAXED_ORDERING", "RDMA_RENDEZVOUS_RELAXED_ORDERING",
                "1, if your programs do not depend on the order of RDMA writes", nullptr, "0"}};

void check_nccl_variables(Diagnoses& report) {
  for (const Counterpart& pair : kCounterparts) {
    const Given theirs = variable(::getenv, pair.theirs);
    if (!theirs || theirs.value == pair.our_default || variable(::getenv, pair.ours) ||
        (pair.alternative != nullptr && variable(::getenv, pair.alternative)))
      continue;
    report.push_back(
        {"nccl", Verdict::kWarning,
         fmt::format("{} is {}, but {} is not set", pair.theirs, quote(theirs.value), pair.ours),
         fmt::format("NCCL's variables are not read. To take the same path, set {} to {}.",
                     pair.ours, pair.form == nullptr ? "the same" : pair.form)});
  }
}

// The variables that listing the ports does not judge.
void check_site_defaults(const verbs::HostPorts& ports, Diagnoses& report) {
  for (const verbs::DeviceName& name : ports.spec().devices) {
    const auto usable = [&](const verbs::Port& port) {
      return verbs::is_named(port, name) && verbs::choose_gid(port, ports.spec()).problem.empty();
    };
    if (ports.all().empty() || std::ranges::any_of(ports.all(), usable)) continue;
    report.push_back(
        {"rdma", Verdict::kWarning,
         fmt::format("RDMA_RENDEZVOUS_DEVICE names {}, which has no such usable port",
                     quote(name.device)),
         "A rank that gets this entry will fail. Repair the port, or correct the variable."});
  }
  try {
    verbs::read_tuning(RDZV_VERBS_OPTIONS_INIT);
  } catch (const Error& error) {
    report.push_back(
        {"rdma", Verdict::kFailed, error.message, "Correct that variable, or unset it."});
  }
}

// ", beside GPU 0000:1b:00.0", or nothing on a host that has none.
std::string nearest_gpus(const verbs::Port& port, const std::vector<verbs::Gpu>& gpus) {
  std::map<unsigned, std::vector<std::string>> by_distance;
  for (const verbs::Gpu& gpu : gpus)
    by_distance[verbs::distance(gpu.place, port.place)].push_back(gpu.address);
  if (by_distance.empty()) return "";
  const auto& [distance, nearest] = *by_distance.begin();
  if (distance > verbs::kSameRootComplex) return ", beside no GPU";
  return fmt::format(", {} GPU {}",
                     distance < verbs::kSameRootComplex ? "beside" : "on the root complex of",
                     fmt::join(nearest, " and "));
}

// Why no rank would like that usable port best, or nothing if one would.
std::string why_passed_over(const verbs::HostPorts& ports, const verbs::Choice& choice,
                            size_t gpus) {
  const verbs::Port& port = *choice.port;
  if (const auto& names = ports.spec().devices; !names.empty()) {
    const auto names_it = [&](const auto& name) { return verbs::is_named(port, name); };
    return std::ranges::any_of(names, names_it) ? "" : "RDMA_RENDEZVOUS_DEVICE leaves it out";
  }
  std::string reason =
      fmt::format("other ports are nearer to this process's {}", gpus == 0 ? "CPUs" : "GPUs");
  for (uint32_t position = 0; position < std::max<size_t>(gpus, 1); position++) {
    const verbs::Choice& best = ports.best(position);
    if (port.rate_mbps < best.port->rate_mbps) {
      reason = fmt::format("it is slower than {} ({})", verbs::port_name(*best.port),
                           verbs::format_rate(best.port->rate_mbps));
      break;
    }
    if (ports.distance(port, position) > ports.distance(*best.port, position)) continue;
    if (verbs::kind_of(choice.gid.link, choice.gid.address) ==
        verbs::kind_of(best.gid.link, best.gid.address))
      return "";
    reason = verbs::port_name(*best.port) + " has a better kind of link or address";
  }
  return reason + ". A job takes it only if better ports do not reach each other";
}

void check_ports(const verbs::HostPorts& ports, const std::vector<verbs::Gpu>& gpus,
                 size_t visible_gpus, Diagnoses& report) {
  const bool any_usable = std::ranges::any_of(ports.all(), [&](const verbs::Port& port) {
    return verbs::choose_gid(port, ports.spec()).problem.empty();
  });
  for (const verbs::Port& port : ports.all()) {
    const verbs::Choice choice = verbs::choose_gid(port, ports.spec());
    std::string message =
        fmt::format("{} port {} is {}", port.device, port.number, verbs::state_name(port.state));
    if (!choice.problem.empty()) {
      // An adapter's second port often has no cable.
      report.push_back({"rdma", any_usable ? Verdict::kWarning : Verdict::kFailed,
                        message + nearest_gpus(port, gpus) + ", and cannot be used", choice.problem,
                        "", true});
      continue;
    }
    message += fmt::format(
        ": {}, {}, MTU {}, GID {} is {}{}", verbs::link_name(choice.gid.link),
        port.rate_mbps == 0 ? "rate unknown" : verbs::format_rate(port.rate_mbps), port.mtu,
        choice.gid.index, choice.gid.address.host(), nearest_gpus(port, gpus));
    const std::string reason = why_passed_over(ports, choice, visible_gpus);
    if (!reason.empty()) message += ". Passed over: " + reason;
    report.push_back({"rdma", Verdict::kOk, message});
  }
}

// A wide subnet need not be full, so this warns only once the table is.
void check_neighbours(const verbs::HostPorts& ports, Diagnoses& report) {
  constexpr unsigned kMostBits = 32;
  std::map<bool, uint64_t> room;  // by whether it is IPv4
  for (const verbs::Port& port : ports.all()) {
    const verbs::Choice choice = verbs::choose_gid(port, ports.spec());
    if (!choice.problem.empty() || choice.gid.link == RDZV_VERBS_INFINIBAND ||
        choice.gid.prefix == 0)
      continue;
    room[choice.gid.address.is_v4()] +=
        (uint64_t{1} << std::min(128U - choice.gid.prefix, kMostBits)) - 1;
  }
  for (const auto& [ipv4, neighbours] : room) {
    const verbs::NeighbourTable table = verbs::neighbour_table(ipv4);
    if (neighbours <= table.limit) continue;
    const std::string message = fmt::format(
        "the RoCE ports' subnets have room for more neighbours than the kernel's table, which "
        "holds "
        "{} for all ports",
        table.limit);
    const std::string remedy = fmt::format(
        "A job with more peers than that on those subnets needs a higher {}.", table.setting);
    if (table.nearly_full()) {
      report.push_back({"rdma", Verdict::kWarning,
                        fmt::format("{}, and has {} now", message, table.entries), remedy, "",
                        true});
    } else {
      report.push_back({"rdma", Verdict::kOk, fmt::format("{}. {}", message, remedy)});
    }
  }
}

void check_memlock(bool has_device, Diagnoses& report) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) {
    return report.push_back({"memlock", Verdict::kOk, "locked memory is unlimited"});
  }
  const std::string message = "locked memory is limited to " + format_size(limit.rlim_cur);
  if (limit.rlim_cur >= kAmpleMemlock) {
    return report.push_back({"memlock", Verdict::kOk, message});
  }
  report.push_back(
      {"memlock",
       has_device && limit.rlim_cur < kLeastMemlock ? Verdict::kFailed : Verdict::kWarning,
       message + ", and RDMA locks every queue and buffer",
       "Run \"ulimit -l unlimited\". If that is refused, put \"* - memlock unlimited\" in "
       "/etc/security/limits.conf, or LimitMEMLOCK=infinity in the unit that starts jobs."});
}

}  // namespace

void check_rdma(Diagnoses& report) {
  const std::vector<verbs::Gpu> gpus = verbs::host_gpus();
  const std::vector<verbs::Gpu> visible = verbs::visible_gpus(gpus, secure_getenv);
  std::optional<verbs::HostPorts> ports;
  try {
    const verbs::PortSpec spec = verbs::read_spec(RDZV_VERBS_OPTIONS_INIT, nullptr);
    verbs::PortSpec any_device = spec;
    any_device.devices.clear();
    ports.emplace(verbs::all_ports(any_device), spec, visible);
  } catch (const Error& error) {
    report.push_back({"rdma", Verdict::kFailed, "the RDMA ports cannot be listed", error.message});
    return check_memlock(true, report);
  }
  if (ports->all().empty()) {
    report.push_back({"rdma", Verdict::kWarning,
                      "there is no RDMA device, so endpoints can be exchanged but not used here",
                      "Install ibverbs-providers and load the adapter's driver. With no adapter, "
                      "\"rdma link add rxe0 type rxe netdev INTERFACE\" makes a Soft-RoCE one."});
  }
  check_ports(*ports, gpus, visible.size(), report);
  check_neighbours(*ports, report);
  check_site_defaults(*ports, report);
  check_nccl_variables(report);
  check_memlock(!ports->all().empty(), report);
}

}  // namespace rdzv::cli
