#include "daemon/core/group/group.hpp"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "daemon/core/group/job_log.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {

Group::Group(const RootParts& parts, std::shared_ptr<const View> view)
    : parts_(parts),
      view_(std::move(view)),
      entry_(parts.records, view_, parts.net.scheduler.now()),
      charge_(parts.ledger, view_->name.uid,
              view_->footprint() + 2 * view_->name.job.size() + 128 * view_->hosts.size()),
      announce_(parts.net.scheduler, view_->name.uid, [this] { announce_deaths(); }) {
  holding_.emplace(parts.ledger, view_->name.uid, Ledger::Resource::kJob, quota_key(view_->job()));
  hosts_.reserve(view_->hosts.size());
  for (const View::Host& host : view_->hosts) {
    hosts_.push_back({HostState::kActive, parts.peers.pin(host.daemon.id)});
  }
  log_start(parts.net.io, *view_);
}

std::optional<mesh::HostIndex> Group::active_host(mesh::DaemonId id) const {
  const auto found = view_->index.find(id);
  if (found == view_->index.end() || hosts_[found->second].state != HostState::kActive) return {};
  return found->second;
}

std::string Group::problem(mesh::HostIndex host) const {
  if (hosts_[host].state != HostState::kActive) return "";
  return parts_.peers.problem(view_->hosts[host].daemon.id);
}

void Group::on_depart(mesh::HostIndex host, const mesh::Depart& message) {
  if (message.rank >= view_->size()) return;
  if (message.departure == mesh::Departure::kDied) return on_death(message);
  if (is_over(message.round)) return;
  const Error error{RDZV_PEER_FAILED,
                    fmt::format("{}, before completing the job's call number {}",
                                describe(host, message), view_->call_number(message.round)),
                    ranks_of(host, message)};
  if (message.departure == mesh::Departure::kDaemonStopped) {
    return interrupt(message.round, error, mesh::Sequel::kRepeat);
  }
  end(message.departure == mesh::Departure::kLeft ? State::kEnded : State::kFailed, message.round,
      error);
}

void Group::on_death(const mesh::Depart& message) {
  if (dead_.empty() && is_over(message.round)) return;
  if (!is_over(message.round)) over_from_ = message.round;
  state_ = State::kFailed;
  dead_.push_back(message.rank);
  charge_.add(2 * sizeof(Rank));
  announce_.start_within(dead_.size() < view_->size() ? kLossesTogether : 0ms);
}

void Group::announce_deaths() {
  if (dead_.empty()) return;
  const RankSet ranks(std::exchange(dead_, {}));
  std::set<mesh::HostIndex> hosts;
  for (const Rank rank : ranks.list()) hosts.insert(view_->seats[rank].host);
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const mesh::HostIndex host : hosts) names.push_back(view_->hosts[host].daemon.name);
  announce(
      {view_->id,
       over_from_,
       {RDZV_PEER_FAILED,
        fmt::format("{} {}, before completing the job's call number {}", ranks_on(ranks, names),
                    departure_text(mesh::Departure::kDied), view_->call_number(over_from_)),
        ranks}});
}

void Group::on_abort(mesh::HostIndex host, const mesh::Abort& message) {
  // A host that finished before it went away had been sent all that it needed.
  if (message.culprit >= hosts_.size() || hosts_[message.culprit].state == HostState::kDone) return;
  Error error = message.error;
  if (error.code == RDZV_PEER_FAILED) {
    const View::Host& culprit = view_->hosts[message.culprit];
    error.ranks = culprit.ranks;
    error.message = fmt::format("{} ({}) cannot take part: {}", culprit.ranks.text(),
                                culprit.daemon.name, error.message);
  }
  // It may be only the acknowledgement of the data that never came.
  interrupt(message.round, error,
            message.culprit == host ? mesh::Sequel::kNone : mesh::Sequel::kCarryOn);
}

void Group::on_done(mesh::HostIndex host, mesh::Round round) {
  if (state_ == State::kRunning) return lose(host, round, "it gave the job up");
  release(host, HostState::kDone);
}

// The root cannot know whether the host had passed on all of the latest round, so that round fails
// for those who have not completed it.
void Group::lose(mesh::HostIndex host, mesh::Round round, const std::string& reason) {
  const View::Host& lost = view_->hosts[host];
  release(host, HostState::kLost);
  entry_.record().lost.insert(host);
  interrupt(
      round,
      {RDZV_PEER_FAILED,
       fmt::format("lost {} ({}): {}", lost.ranks.text(), lost.daemon.name, reason), lost.ranks},
      mesh::Sequel::kRepeat);
}

void Group::on_given_up(mesh::HostIndex host, mesh::Round round, const std::string& reason) {
  release(host, HostState::kLost);
  entry_.record().lost.insert(host);
  interrupt(round, {RDZV_PEER_FAILED, reason}, mesh::Sequel::kRepeat);
}

void Group::stop(mesh::Round round) {
  const auto own = active_host(parts_.net.self.id);
  const RankSet ranks = own ? view_->hosts[*own].ranks : RankSet();
  interrupt(round,
            {RDZV_PEER_FAILED,
             fmt::format("the daemon on {}, its root{}, was stopped", parts_.net.self.name(),
                         ranks.empty() ? "" : " and the host of " + ranks.text()),
             ranks},
            mesh::Sequel::kRepeat);
}

std::string Group::describe(mesh::HostIndex host, const mesh::Depart& message) const {
  return fmt::format("{} ({}) {}", ranks_of(host, message).text(), view_->hosts[host].daemon.name,
                     departure_text(message.departure));
}

RankSet Group::ranks_of(mesh::HostIndex host, const mesh::Depart& message) const {
  const bool whole_host = message.departure == mesh::Departure::kDaemonStopped;
  return whole_host ? view_->hosts[host].ranks : RankSet{message.rank};
}

void Group::release(mesh::HostIndex host, HostState state) {
  hosts_[host] = {state};
  hosts_gone_++;
}

void Group::interrupt(mesh::Round round, const Error& error, mesh::Sequel sequel) {
  end(State::kFailed, round, error, view_->roster != 0 ? sequel : mesh::Sequel::kNone);
}

void Group::end(State state, mesh::Round round, const Error& error, mesh::Sequel sequel) {
  if (is_over(round)) return;
  announce_deaths();
  state_ = state;
  over_from_ = round;
  announce({view_->id, round, error, sequel});
}

void Group::announce(const mesh::End& end) {
  const Duration age = parts_.net.scheduler.now() - entry_.record().started;
  if (holding_) log_end(parts_.net.io, *view_, end, state_ == State::kFailed, age);
  holding_.reset();
  if (end.sequel == mesh::Sequel::kNone) entry_.record().ended = parts_.net.scheduler.now();
  if (state_ == State::kFailed) {
    charge_.add(footprint(end.error));
    entry_.record().failure = end.error;
  }
  for (mesh::HostIndex host = 0; host < hosts_.size(); host++) {
    if (hosts_[host].state != HostState::kActive) continue;
    const mesh::DaemonId daemon = view_->hosts[host].daemon.id;
    if (end.sequel == mesh::Sequel::kNone) parts_.peers.cancel_payloads(daemon, end.job, end.round);
    parts_.peers.send(daemon, view_->name.uid, end);
  }
}

}  // namespace rdzv
