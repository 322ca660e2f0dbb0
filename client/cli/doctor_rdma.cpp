// The part of "doctor" that looks at RDMA: the ports, the site's defaults and locked memory.
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <rdma_rendezvous/verbs.hpp>

#include "client/cli/doctor_checks.hpp"
#include "client/launch/environment.hpp"
#include "client/verbs/endpoint.hpp"
#include "client/verbs/settings.hpp"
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
    Counterpart{"NCCL_IB_PKEY_VALUE", "RDMA_RENDEZVOUS_PKEY"}};

void check_nccl_variables(Diagnoses& report) {
  for (const Counterpart& pair : kCounterparts) {
    const Given theirs = variable(::getenv, pair.theirs);
    if (!theirs || variable(::getenv, pair.ours) ||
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
void check_site_defaults(const std::vector<rdma_rendezvous::verbs::Port>& ports,
                         Diagnoses& report) {
  try {
    const rdzv_verbs_options defaults = RDZV_VERBS_OPTIONS_INIT;
    verbs::read_tuning(defaults);
    for (const verbs::DeviceName& name : verbs::read_wish(defaults, nullptr).devices) {
      const auto usable = [&](const auto& port) {
        return port.device == name.device && (name.port == 0 || name.port == port.port) &&
               port.problem.empty();
      };
      if (ports.empty() || std::ranges::any_of(ports, usable)) continue;
      report.push_back(
          {"rdma", Verdict::kWarning,
           fmt::format("RDMA_RENDEZVOUS_DEVICE names {}, which has no such usable port",
                       quote(name.device)),
           "A rank that gets this entry will fail. Repair the port, or correct the variable."});
    }
  } catch (const Error& error) {
    report.push_back(
        {"rdma", Verdict::kFailed, error.message, "Correct that variable, or unset it."});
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
  std::vector<rdma_rendezvous::verbs::Port> ports;
  try {
    ports = rdma_rendezvous::verbs::list_ports();
  } catch (const std::exception& error) {
    report.push_back({"rdma", Verdict::kFailed, "the RDMA ports cannot be listed", error.what()});
    return check_memlock(true, report);
  }
  if (ports.empty()) {
    report.push_back({"rdma", Verdict::kWarning,
                      "there is no RDMA device, so endpoints can be exchanged but not used here",
                      "Install ibverbs-providers and load the adapter's driver. With no adapter, "
                      "\"rdma link add rxe0 type rxe netdev INTERFACE\" makes a Soft-RoCE one."});
  }
  const bool any_usable =
      std::any_of(ports.begin(), ports.end(), [](auto& port) { return port.problem.empty(); });
  for (const auto& port : ports) {
    const std::string message = fmt::format("{} port {} is {}", port.device, port.port, port.state);
    if (port.problem.empty()) {
      report.push_back(
          {"rdma", Verdict::kOk,
           fmt::format("{}: {}, {}, MTU {}, GID {} is {}", message, port.link_name,
                       port.rate_mbps == 0 ? "rate unknown" : verbs::format_rate(port.rate_mbps),
                       port.mtu, port.gid_index, port.gid)});
    } else {
      // An adapter's second port often has no cable.
      report.push_back({"rdma", any_usable ? Verdict::kWarning : Verdict::kFailed,
                        message + ", and cannot be used", port.problem, "", true});
    }
  }
  check_site_defaults(ports, report);
  check_nccl_variables(report);
  check_memlock(!ports.empty(), report);
}

}  // namespace rdzv::cli
