#include "daemon/core/pairwise/service.hpp"

#include <fmt/core.h>

#include "common/text.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

std::shared_ptr<const Placement> placement_of(const PairwiseRank& rank) {
  auto placement = std::make_shared<Placement>();
  std::map<std::string, uint32_t> index;
  for (const HostPort& host : rank.hosts) {
    const auto [entry, added] = index.try_emplace(host.host, index.size());
    if (added) placement->hosts.push_back({host.host});
    placement->host_of.push_back(entry->second);
  }
  return placement;
}

}  // namespace

void PairwiseService::call(std::shared_ptr<const PairwiseRank> rank, OwnedCall call) {
  const Uid uid = call->uid();
  const Member member = call->member();
  const std::string key = History::key_of(rank->hosts);
  if (auto error = ledger_.check_job(uid, key)) return call->fail(*error);
  const std::string address = rank->hosts[member.rank].text();
  Port& port = port_of(uid, address);
  if (const auto holder = port.holder()) {
    return call->fail({RDZV_DUPLICATE_RANK,
                       fmt::format("rank {} at {} is already held by pid {} on {}, so pid {} "
                                   "cannot have it. Is another job using that port?",
                                   member.rank, address, *holder, net_.self.name(), member.pid),
                       {member.rank}});
  }
  if (!logged_.contains(member.id)) log_start(*rank, *call);
  PairwiseExchange::Callbacks callbacks{
      [this, uid](const HostPort& host) {
        const Port* found = find_port(uid, host);
        return found != nullptr && found->waited();
      },
      [this, id = member.id, key, rank](PairwiseExchange::Outcome outcome) {
        net_.scheduler.retire(std::move(exchanges_.extract(id).mapped()));
        finish(key, *rank, std::move(outcome));
      }};
  auto& exchange = exchanges_[member.id] = std::make_unique<PairwiseExchange>(
      net_, ledger_, std::move(call), std::move(rank), port, key, std::move(callbacks));
  exchange->start();
}

void PairwiseService::leave(MemberId member, mesh::Departure departure) {
  const auto found = exchanges_.find(member);
  if (found != exchanges_.end()) found->second->leave(departure);
  const auto logged = logged_.extract(member);
  if (!logged) return;
  const Duration age = net_.scheduler.now() - logged.mapped().started;
  net_.io.log(LogLevel::kInfo, kJobTopic,
              fmt::format("{} ended after {:.3f}s: it {}", logged.mapped().title,
                          static_cast<double>(to_ms(age)) / 1000, departure_text(departure)));
}

void PairwiseService::log_start(const PairwiseRank& rank, const Call& call) {
  std::string title = fmt::format("rank {} of the pairwise job of {} (uid {}, pid {})", rank.rank,
                                  quote(rank.file), call.uid(), call.member().pid);
  net_.io.log(LogLevel::kInfo, kJobTopic,
              fmt::format("{} started: {}", title, counted(rank.hosts.size(), "rank")));
  Charge charge(ledger_, call.uid(), 2 * sizeof(Logged) + title.capacity());
  logged_.emplace(call.member().id,
                  Logged{std::move(charge), std::move(title), net_.scheduler.now()});
}

std::vector<JobStatus> PairwiseService::status(Uid asker) const {
  std::vector<JobStatus> all;
  for (const auto& [member, exchange] : exchanges_) {
    if (may_see(asker, exchange->uid())) all.push_back(exchange->status());
  }
  return all;
}

Port& PairwiseService::port_of(Uid uid, const std::string& address) {
  Ports& ports = ports_[uid];
  // Past that many, those that are not in use are not kept for a next exchange.
  if (ports.size() > 2 * uint64_t{net_.self.settings.max_user_connections}) {
    std::erase_if(ports, [](const auto& entry) { return !entry.second->holder(); });
  }
  std::unique_ptr<Port>& port = ports[address];
  if (port) return *port;
  port = std::make_unique<Port>(net_, ledger_, uid, [this, uid, address] {
    ports_.at(uid).erase(address);
    if (ports_.at(uid).empty()) ports_.erase(uid);
  });
  return *port;
}

const Port* PairwiseService::find_port(Uid uid, const HostPort& host) const {
  const Ports& ports = ports_.at(uid);
  const auto found = ports.find(host.text());
  return found == ports.end() ? nullptr : found->second.get();
}

void PairwiseService::finish(const std::string& key, const PairwiseRank& rank,
                             PairwiseExchange::Outcome outcome) {
  JobStatus& job = outcome.job;
  if (!outcome.call) return history_.record_end(key, std::move(job));
  // Each local rank ends on its own, and only the last one's record stays.
  job.local_ranks = {};
  for (Rank each = 0; each < rank.hosts.size(); each++) {
    if (find_port(job.uid, rank.hosts[each]) != nullptr) job.local_ranks.append(each);
  }
  history_.record_end(key, job);
  Outcomes::Copy copy{history_.largest_table()};
  if (outcome.call->operation() == Operation::kExchange) {
    copy.take = [this, key, job,
                 placement = placement_of(rank)](std::shared_ptr<const Rope> table) {
      history_.record_exchange(key, {job, placement, std::move(table)});
      history_.record_end(key, job);
    };
  }
  outcomes_.succeed(alone(std::move(outcome.call)), std::move(outcome.table), std::move(copy));
}

}  // namespace rdzv
