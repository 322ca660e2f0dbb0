#include "daemon/core/job/root/host_watch.hpp"

namespace rdzv {
namespace {
// Most hosts attend on their own before this, and are not dialled.
constexpr Duration kFirstLook = 100ms;
constexpr Duration kLookAgain = 250ms;
// A host and the last hop of its tunnel each try a restarted root about once a second.
constexpr Duration kReturnThroughTree = 2500ms;
constexpr size_t kBytesPerHost = 416;
}  // namespace

HostWatch::HostWatch(const RootParts& parts, Uid uid, const Seats& seats, Lost lost)
    : parts_(parts),
      uid_(uid),
      seats_(seats),
      lost_(std::move(lost)),
      charge_(parts.ledger, uid, seats.roster().hosts.size() * kBytesPerHost),
      hosts_(seats.roster().hosts.size()),
      tick_(parts.net.scheduler, uid, [this] { tick(); }) {
  if (hosts_.size() > parts.net.self.fan_out + 1) {
    no_dial_before_ = now() + std::min(kReturnThroughTree, limit() / 4);
  }
  renew_patience();
}

void HostWatch::attend(mesh::HostIndex host, mesh::DaemonId daemon) {
  reach(host, daemon);
  if (!std::exchange(hosts_[host].attends, true)) attending_++;
}

void HostWatch::reach(mesh::HostIndex index, mesh::DaemonId daemon) {
  Host& host = hosts_[index];
  if (host.daemon == 0 && wait_began_ &&
      host.patience.has_run_out(now(), *wait_began_, limit() / 2))
    on_return();
  if (std::exchange(host.daemon, daemon) != daemon) {
    host.hold = parts_.peers.hold(daemon);
    host.pin.reset();
  }
  host.finder.reset();
  host.loss = {};
}

// It may be this daemon's own link that has healed, and then the others are a redial behind.
void HostWatch::on_return() { no_verdict_before_ = now() + limit() / 5; }

void HostWatch::release(mesh::HostIndex host) { let_go(hosts_[host]); }

void HostWatch::let_go(Host& host) {
  if (host.attends) attending_--;
  host = {.patience = Patience(now())};
}

std::vector<mesh::HostIndex> HostWatch::on_lost(const PeerLoss& loss) {
  std::vector<mesh::HostIndex> attended;
  for (mesh::HostIndex index = 0; index < hosts_.size(); index++) {
    Host& host = hosts_[index];
    if (host.daemon != loss.peer) continue;
    if (host.attends) attended.push_back(index);
    let_go(host);
    host.patience = Patience(loss.since);
    if (loss.kind == PeerLoss::Kind::kGone) host.loss = loss.reason;
    if (loss.kind == PeerLoss::Kind::kGaveUp) on_return();
    charge_.add(host.loss.size());
    if (wait_began_) tick_.start_within(0s);
  }
  return attended;
}

void HostWatch::distrust(uint32_t skipped) {
  if (skipped <= distrusted_) return;
  distrusted_ = skipped;
  const Roster& roster = seats_.roster();
  for (mesh::HostIndex index = 0; index < hosts_.size(); index++) {
    if (index + 1 >= skipped && roster.hosts[index].daemon.name != roster.root.name) continue;
    if (hosts_[index].daemon == 0) hosts_[index].patience.credit(now() - limit() + limit() / 20);
  }
}

void HostWatch::renew_patience() {
  for (Host& host : hosts_) host.patience = Patience(now());
}

void HostWatch::set_waiting(bool waiting) {
  if (waiting == wait_began_.has_value()) return;
  wait_began_ = waiting ? std::optional(now()) : std::nullopt;
  if (waiting) tick_.start_within(kFirstLook);
}

void HostWatch::check() {
  checking_ = true;
  tick_.start_within(kLookAgain);
}

std::string HostWatch::problem(mesh::HostIndex host) const {
  const Host& known = hosts_[host];
  if (known.daemon != 0) return parts_.peers.problem(known.daemon);
  const bool tells_more = known.finder && (known.loss.empty() || known.finder->awaits_upgrade());
  return tells_more ? known.finder->problem() : known.loss;
}

void HostWatch::tick() {
  if (tick_.lateness() > limit() / 10) {  // it was this daemon that paused
    renew_patience();
  }
  while (next_ < hosts_.size() && !tick_.tired()) look_at(next_++);
  if (next_ < hosts_.size()) return tick_.start(0s);
  next_ = 0;
  checking_ = false;
  if (wait_began_) tick_.start(std::min(kLookAgain, limit() / 10) + seats_.size() * 10us);
}

void HostWatch::look_at(mesh::HostIndex index) {
  Host& host = hosts_[index];
  const Roster& roster = seats_.roster();
  tick_.spend(roster.hosts[index].pids.size() * kEffortPerItem);
  if ((wait_began_ || checking_) && !host.pin) host.pin = parts_.peers.pin(host.daemon);
  if (!wait_began_) host.pin.reset();
  if (!wait_began_ || seats_.unseen(index).ranks.empty()) {
    host.finder.reset();
    if (host.daemon != 0 && !host.attends) let_go(host);
    return;
  }
  if (host.daemon != 0) return inquire(index);
  if (host.finder && host.finder->awaits_upgrade()) host.patience = Patience(now());
  const bool overdue = host.patience.has_run_out(now(), *wait_began_, limit());
  if (host.finder) {
    if (overdue && now() >= no_verdict_before_) lost_(index, problem(index));
    return;
  }
  if ((now() < no_dial_before_ && distrusted_ == 0) || !parts_.ledger.has_socket_for(uid_)) return;
  const mesh::Daemon& listed = roster.hosts[index].daemon;
  host.finder = std::make_unique<Finder>(parts_.net, parts_.ledger, parts_.peers, uid_,
                                         listed.id == roster.root.id ? roster.root : listed,
                                         [this, index](mesh::DaemonId daemon) {
                                           reach(index, daemon);
                                           inquire(index);
                                         });
}

void HostWatch::inquire(mesh::HostIndex index) {
  const mesh::DaemonId daemon = hosts_[index].daemon;
  if (!parts_.peers.problem(daemon).empty() || parts_.peers.congested(daemon)) return;
  mesh::Inquire question = seats_.unseen(index);
  question.uid = uid_;
  question.wants_state = !hosts_[index].attends;
  tick_.spend(kEffortPerMessage);
  parts_.peers.send(daemon, uid_, std::move(question));
}

}  // namespace rdzv
