#include "client/cli/doctor_checks.hpp"

#include <fmt/ranges.h>
#include <netdb.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <thread>

#include "client/launch/identity.hpp"
#include "client/launch/job_plan.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// A local rank costs the daemon two descriptors, and a job's root has a link to every host.
constexpr uint64_t kDaemonDescriptors = 4096;
constexpr uint64_t kProcessDescriptors = 256;

struct Lookup {
  std::vector<Address> addresses;
  std::string problem;
};

Lookup resolve(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &found)) {
    return {{}, ::gai_strerror(error)};
  }
  Lookup lookup;
  for (const addrinfo* each = found; each; each = each->ai_next) {
    const auto address = Address::from_sockaddr(each->ai_addr);
    if (address && !address->is_link_local()) lookup.addresses.push_back(*address);
  }
  ::freeaddrinfo(found);
  if (lookup.addresses.empty())
    lookup.problem = "it has only link-local addresses, which daemons do not dial";
  return lookup;
}

// getaddrinfo has no deadline, and a health check must end, so a slow one is left behind.
Lookup resolve_within(const std::string& name, Duration patience) {
  std::packaged_task<Lookup()> task([name] { return resolve(name); });
  std::future<Lookup> lookup = task.get_future();
  std::thread thread(std::move(task));
  if (lookup.wait_for(patience) != std::future_status::ready) {
    thread.detach();
    return {{}, "no answer in " + format_duration(patience)};
  }
  thread.join();
  return lookup.get();
}

std::string list(const std::vector<Address>& addresses, std::string (Address::*show)() const) {
  std::vector<std::string> texts;
  texts.reserve(addresses.size());
  for (const Address& address : addresses) texts.push_back((address.*show)());
  return fmt::format("{}", fmt::join(texts, ", "));
}

bool only_loopback(const std::vector<Address>& addresses) {
  return std::all_of(addresses.begin(), addresses.end(), std::mem_fn(&Address::is_loopback));
}

void check_port(const Status& daemon, Diagnoses& report) {
  const std::string message = "listening on " + list(daemon.listening, &Address::text);
  if (!only_loopback(daemon.listening)) return report.push_back({"port", Verdict::kOk, message});
  report.push_back({"port", Verdict::kWarning, message + ", which no other host can reach",
                    "Remove the \"listen\" setting, and restart the daemon."});
}

std::string describe(const Launch& launch) {
  std::vector<std::string> values;
  const auto add = [&](const char* what, const Given& given, const std::string& shown) {
    if (given) values.push_back(fmt::format("{} {} ({})", what, shown, given.source));
  };
  add("rank", launch.rank, launch.rank.value);
  add("size", launch.size, launch.size.value);
  add("job", launch.job, quote(launch.job.value));
  add("root", launch.root, launch.root.value);
  return fmt::format("{} gives {}", launch.launcher, fmt::join(values, ", "));
}

// Empty if the job cannot have one.
std::string root_of(const MeshRank& member, const HostPort& configured) {
  if (!member.root.host.empty()) return member.root.text();
  if (member.fallback != RootFallback::kLocal && !configured.host.empty()) {
    return configured.text() + " (the configured default)";
  }
  return member.fallback == RootFallback::kDefaultOnly ? "" : "on this host";
}

}  // namespace

void check_key(const Status& daemon, bool needs_other_hosts, Diagnoses& report) {
  const char* remedy =
      "Make one with \"rdma-rendezvous keygen /etc/rdma-rendezvous/key\", or copy it from another "
      "node, and run \"systemctl reload rdma-rendezvousd\". Without systemd, use --key-file.";
  if (daemon.security == Security::kClosed) {
    return report.push_back({"key", needs_other_hosts ? Verdict::kFailed : Verdict::kWarning,
                             "the daemon has no cluster key, so jobs cannot span hosts", remedy});
  }
  if (daemon.security == Security::kInsecure) {
    report.push_back({"key", Verdict::kWarning,
                      "the daemon runs with --insecure and no cluster key, so whoever reaches "
                      "its port can read and join any job",
                      fmt::format("Remove \"insecure\" and restart it. {}", remedy)});
  } else if (daemon.key_ids.size() == 1) {
    report.push_back({"key", Verdict::kOk, "links use key " + daemon.key_ids.front()});
  } else {
    report.push_back({"key", Verdict::kOk,
                      fmt::format("links use keys {}, dialling with the first",
                                  fmt::join(daemon.key_ids, ", "))});
  }
  check_port(daemon, report);
}

void check_name(const std::string& name, Duration patience, Diagnoses& report) {
  const Lookup lookup = resolve_within(name, patience);
  if (lookup.addresses.empty()) {
    return report.push_back(
        {"name", Verdict::kWarning, fmt::format("{} does not resolve: {}", name, lookup.problem),
         "Add it to DNS or to /etc/hosts on every node, or give a job's root as an address."});
  }
  const std::string message =
      fmt::format("{} resolves to {}", name, list(lookup.addresses, &Address::host));
  // Debian's installer does this, and it is harmless here, so it must not drain a node.
  if (only_loopback(lookup.addresses)) {
    return report.push_back({"name", Verdict::kOk,
                             message + ", a loopback address. That works if other hosts resolve "
                                       "the name to a real one"});
  }
  const std::vector<Address> own = interface_addresses();
  if (std::find_first_of(own.begin(), own.end(), lookup.addresses.begin(),
                         lookup.addresses.end()) != own.end()) {
    return report.push_back({"name", Verdict::kOk, message});
  }
  report.push_back({"name", Verdict::kWarning, message + ", which is not this host's address",
                    "Unless that address is forwarded here, correct DNS or /etc/hosts."});
}

void check_descriptors(const std::optional<Status>& daemon, Diagnoses& report) {
  const auto judge = [&](const char* who, uint64_t limit, uint64_t enough, const char* remedy) {
    const std::string message = fmt::format("{} may open {} files", who, limit);
    if (limit >= enough) return report.push_back({"descriptors", Verdict::kOk, message});
    report.push_back({"descriptors", Verdict::kWarning, message + ", too few for a large job",
                      fmt::format("Raise it to {} or more with {}.", enough, remedy)});
  };
  if (daemon) {
    judge("the daemon", daemon->descriptor_limit, kDaemonDescriptors,
          "LimitNOFILE= in its unit, or \"ulimit -n\" before it starts");
  }
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  judge("this process", limit.rlim_cur, kProcessDescriptors, "\"ulimit -n\"");
}

void check_launcher(const std::optional<Status>& daemon, Diagnoses& report) {
  const Launch launch = identify_launch(::getenv, read_process, {});
  const bool launched = launch.kind != Launcher::kNone;
  if (!launched && !variable(::getenv, "RDMA_RENDEZVOUS_RANK")) {
    return report.push_back({"launcher", Verdict::kOk,
                             "no launcher started this process. Run doctor under one to see the "
                             "job that it describes"});
  }
  if (launched && launch.doubt.empty())
    report.push_back({"launcher", Verdict::kOk, describe(launch)});
  JobPlan plan;
  try {
    rdzv_options options = RDZV_OPTIONS_INIT;
    options.caller = RDZV_CALLER_COMMAND_LINE;
    plan = plan_job(options, ::getenv);
  } catch (const Error& error) {
    return report.push_back(
        {"launcher", Verdict::kWarning, "the variables give no complete job", error.message});
  }
  if (const auto* member = std::get_if<PairwiseRank>(&plan.member)) {
    return report.push_back({"launcher", Verdict::kOk,
                             fmt::format("this is rank {} of {} in the pairwise job of {}",
                                         member->rank, member->hosts.size(), member->file)});
  }
  const auto& member = std::get<MeshRank>(plan.member);
  const std::string job =
      fmt::format("this is rank {} of {} in job {}", member.rank, member.size, quote(member.job));
  const std::string root = root_of(member, daemon ? daemon->default_root : HostPort{});
  if (!root.empty()) return report.push_back({"launcher", Verdict::kOk, job + ", root " + root});
  report.push_back({"launcher", Verdict::kWarning, job + ", which may span hosts but has no root",
                    "Give every rank RDMA_RENDEZVOUS_ROOT=HOST, or configure default-root."});
}

}  // namespace rdzv::cli
