#include "daemon/core/job/root/expectation.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace rdzv {
namespace {

// A longer list would take too long to go through, and only improves messages.
constexpr size_t kMostHosts = 16384;

// Empty if it is damaged or too long, or if the quota has no room for it and what is kept with it.
Placement decode(const Bytes& encoded, Charge& charge) try {
  size_t hosts = 0;
  wire::Reader counter(encoded);
  counter(hosts);
  if (hosts > kMostHosts || charge.try_set(512 * hosts + 12 * encoded.size())) return {};
  Placement placement;
  wire::Reader reader(encoded);
  Placement::fields(placement, reader);
  return placement;
} catch (const ParseError&) {
  return {};
}

}  // namespace

Expectation::Expectation(const Surroundings& net, Ledger& ledger, Uid uid, const Bytes& placement,
                         uint32_t size)
    : net_(net),
      ledger_(ledger),
      uid_(uid),
      charge_(ledger, uid),
      placement_(decode(placement, charge_)) {
  auto& [hosts, host_of] = placement_;
  const size_t count = hosts.size();
  if (std::erase_if(hosts, [](const HostPort& each) { return !is_valid_host(each.host); }) != 0 ||
      host_of.size() != size ||
      std::any_of(host_of.begin(), host_of.end(), [&](uint32_t host) { return host >= count; })) {
    host_of.clear();
  }
  present_.resize(hosts.size());
  daemon_of_.resize(hosts.size());
  for (uint32_t host = 0; host < hosts.size(); host++) {
    host_by_daemon_.emplace(lower(hosts[host].host), host);
  }
}

void Expectation::found(Rank rank, const std::string& daemon) {
  if (rank < placement_.host_of.size()) match(placement_.host_of[rank], daemon);
}

void Expectation::match(uint32_t host, const std::string& daemon) {
  if (daemon_of_[host] == daemon) return;
  const uint32_t known = host_by_daemon_.emplace(lower(daemon), host).first->second;
  if (known != host || !daemon_of_[host].empty()) placement_.host_of.clear();
  daemon_of_[host] = daemon;
}

void Expectation::check(const RankSet& ranks, const std::set<std::string>& names) {
  for (uint32_t host = 0; host < present_.size(); host++) {
    present_[host] = placement_.host_of.empty() && names.contains(placement_.hosts[host].host);
  }
  for (const Rank rank : ranks.list()) {
    if (rank < placement_.host_of.size()) present_[placement_.host_of[rank]] = true;
  }
  if (probe_ || net_.scheduler.now() < next_check_) return;
  std::vector<HostPort> hosts;
  for (uint32_t host = 0; host < present_.size(); host++) {
    if (present_[host]) continue;
    probed_[host] = hosts.size();
    hosts.push_back(placement_.hosts[host]);
  }
  probe_ = std::make_unique<HostProbe>(net_, ledger_, HostProbe::Plan{uid_, std::move(hosts), 3s},
                                       [this] { finish(); });
}

void Expectation::finish() {
  for (const auto& [host, index] : probed_) {
    const HostStatus& status = known_[host] = probe_->status(index);
    if (status.answers && !placement_.host_of.empty()) match(host, status.name);
  }
  next_check_ = net_.scheduler.now() + 900ms + probed_.size() * 10ms;
  probed_.clear();
  probe_.reset();
}

std::string Expectation::problem(uint32_t host) const {
  if (present_[host]) return "";
  if (const auto known = known_.find(host); known != known_.end()) return known->second.problem;
  const auto probed = probed_.find(host);
  return probed == probed_.end() ? "" : probe_->status(probed->second).problem;
}

Expectation::Reporter::Reporter(const Expectation& expectation, Findings& findings)
    : expectation_(expectation), findings_(findings), causes_(expectation.present_.size()) {}

void Expectation::Reporter::add_missing(Rank first, uint32_t count) {
  const auto& [hosts, host_of] = expectation_.placement_;
  if (host_of.empty()) return findings_.missing(first, count, "", "never arrived");
  for (Rank rank = first; rank < first + count; rank++) {
    const uint32_t host = host_of[rank];
    if (!causes_[host]) {
      std::string cause = "never arrived";
      if (const std::string trouble = expectation_.problem(host); !trouble.empty()) {
        cause += "; " + trouble;
      } else if (expectation_.present_[host] || expectation_.known_.contains(host)) {
        cause += ", though the daemon there answers: not started, or with another job name or root";
      }
      causes_[host] = findings_.cause(hosts[host].host, cause);
    }
    findings_.add(*causes_[host], rank);
  }
}

void Expectation::Reporter::add_notes() {
  if (!expectation_.placement_.host_of.empty()) return;
  for (uint32_t host = 0; host < causes_.size(); host++) {
    if (std::string trouble = expectation_.problem(host); !trouble.empty()) {
      findings_.note(std::move(trouble));
    }
  }
}

}  // namespace rdzv
