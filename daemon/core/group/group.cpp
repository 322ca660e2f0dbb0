#include "daemon/core/group/group.hpp"

#include <fmt/core.h>

#include "daemon/core/report/wording.hpp"

namespace rdzv {

Group::Group(const RootParts& parts, std::shared_ptr<const View> view)
    : parts_(parts),
      view_(std::move(view)),
      entry_(parts.records, view_, parts.net.scheduler.now()),
      charge_(parts.ledger, view_->name.uid,
              view_->footprint() + 2 * view_->name.job.size() + 128 * view_->hosts.size()) {
  holding_.emplace(parts.ledger, view_->name.uid, Ledger::Resource::kJob, quota_key(view_->id));
  hosts_.reserve(view_->hosts.size());
  for (const View::Host& host : view_->hosts) {
    hosts_.push_back({HostState::kActive, parts.peers.pin(host.daemon.id)});
  }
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
  if (is_over(message.round)) return;
  end(message.departure == mesh::Departure::kLeft ? State::kEnded : State::kFailed, message.round,
      {RDZV_PEER_FAILED,
       fmt::format("{}, before completing the job's call number {}", describe(host, message),
                   message.round + 1),
       ranks_of(host, message)});
}

void Group::on_abort(const mesh::Abort& message) {
  // A host that finished before it went away had been sent all that it needed.
  if (message.culprit >= hosts_.size() || hosts_[message.culprit].state == HostState::kDone) return;
  Error error = message.error;
  if (error.code == RDZV_PEER_FAILED) {
    const View::Host& culprit = view_->hosts[message.culprit];
    error.ranks = culprit.ranks;
    error.message = fmt::format("{} ({}) cannot take part: {}", culprit.ranks.text(),
                                culprit.daemon.name, error.message);
  }
  fail(message.round, error);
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
  fail(round,
       {RDZV_PEER_FAILED,
        fmt::format("lost {} ({}): {}", lost.ranks.text(), lost.daemon.name, reason), lost.ranks});
}

void Group::stop(mesh::Round round) {
  const auto own = active_host(parts_.net.self.id);
  const RankSet ranks = own ? view_->hosts[*own].ranks : RankSet();
  fail(round, {RDZV_PEER_FAILED,
               fmt::format("the daemon on {}, its root{}, was stopped", parts_.net.self.name(),
                           ranks.empty() ? "" : " and the host of " + ranks.text()),
               ranks});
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

void Group::end(State state, mesh::Round round, const Error& error) {
  if (is_over(round)) return;
  state_ = state;
  over_from_ = round;
  holding_.reset();
  entry_.record().ended = parts_.net.scheduler.now();
  if (state == State::kFailed) {
    charge_.add(footprint(error));
    entry_.record().failure = error;
  }
  for (mesh::HostIndex host = 0; host < hosts_.size(); host++) {
    if (hosts_[host].state != HostState::kActive) continue;
    parts_.peers.send(view_->hosts[host].daemon.id, view_->name.uid,
                      mesh::End{view_->id, round, error});
  }
}

}  // namespace rdzv
