#include "daemon/core/job/host/root_search.hpp"

namespace rdzv {
namespace {
// Past these, a host tries only itself.
constexpr uint32_t kMostStandIns = 128;
constexpr size_t kCandidateBytes = 512;
}  // namespace

RootSearch::RootSearch(const Surroundings& net, Ledger& ledger, Peers& peers, Uid uid,
                       mesh::Daemon root, Outset outset, Callbacks callbacks)
    : net_(net),
      ledger_(ledger),
      peers_(peers),
      uid_(uid),
      callbacks_(std::move(callbacks)),
      charge_(ledger, uid, kCandidateBytes),
      id_(outset == Outset::kInTouch ? root.id : 0),
      hold_(peers.hold(id_)),
      began_(net.scheduler.now()),
      patience_(began_),
      tick_(net.scheduler, uid, [this] { tick(); }) {
  candidates_.push_back({std::move(root)});
  if (outset != Outset::kInTouch) search(0);
  if (outset == Outset::kGivenUp) patience_.credit(began_ - net.self.settings.peer_timeout);
}

void RootSearch::on_lost(const PeerLoss& loss) {
  if (loss.peer != id_) return;
  id_ = 0;
  hold_.reset();
  pin_.reset();
  loss_ = loss.reason;
  patience_ = Patience(loss.since);
  if (net_.self.machine.is_private && loss.kind == PeerLoss::Kind::kGone) {  // it never comes back
    patience_.credit(net_.scheduler.now() - net_.self.settings.peer_timeout);
  }
  search(chosen_, loss.detour);
  set_wait(wait_began_);
}

void RootSearch::set_wait(std::optional<Time> began) {
  wait_began_ = began;
  if (!began) pin_.reset();
  if (began && !pin_) pin_ = peers_.pin(id_);
  if (began && id_ == 0) tick_.start_within(net_.self.settings.peer_timeout / 40);
}

std::string RootSearch::problem() const {
  if (id_ != 0) return peers_.problem(id_);
  const Finder& finder = *candidates_[chosen_].finder;
  return loss_.empty() || finder.awaits_upgrade() ? finder.problem() : loss_;
}

bool RootSearch::is_overdue() const {
  return !problem().empty() && net_.scheduler.now() - began_ >= 250ms;
}

void RootSearch::search(uint32_t index, Link::Detour detour) {
  candidates_[index].finder = std::make_unique<Finder>(
      net_, ledger_, peers_, uid_, candidates_[index].daemon,
      [this, index](mesh::DaemonId id) { choose(index, id); }, std::move(detour));
}

void RootSearch::choose(uint32_t index, mesh::DaemonId id) {
  const mesh::DaemonId before = std::exchange(id_, id);
  chosen_ = index;
  candidates_.resize(index + 1);
  candidates_[index] = {id == net_.self.id ? net_.self.daemon() : peers_.daemon(id)};
  hold_ = peers_.hold(id);
  pin_ = wait_began_ ? peers_.pin(id) : nullptr;
  tick_.stop();
  callbacks_.changed(before == id ? 0 : before);
}

void RootSearch::tick() {
  if (!wait_began_) return;
  const Duration limit = net_.self.settings.peer_timeout;
  const Time now = net_.scheduler.now();
  if (tick_.lateness() > limit / 10) patience_ = Patience(now);  // it was this daemon that paused
  if (candidates_[chosen_].finder->awaits_upgrade()) patience_ = Patience(now);
  tick_.start(limit / 40);
  if (!patience_.has_run_out(now, *wait_began_, limit)) return;
  widen();
  tick_.start(limit / 20);
}

// Twice as many each time, so that a dead rack costs little more than a dead host.
void RootSearch::widen() {
  const std::vector<mesh::Daemon> hosts = callbacks_.hosts();
  tick_.spend(hosts.size() * 10 * kEffortPerItem);
  const auto is_root = [&](const mesh::Daemon& host) {
    return host.name == candidates_[0].daemon.name && host.name != net_.self.name();
  };
  size_t wanted = candidates_.size() > kMostStandIns ? hosts.size() : candidates_.size();
  for (size_t next = candidates_.size(); next <= hosts.size() && wanted > 0; next++) {
    const mesh::Daemon& host = hosts[next - 1];
    const bool tried = !is_root(host) && (next <= kMostStandIns || host.name == net_.self.name());
    candidates_.push_back({tried ? host : mesh::Daemon()});
    if (!tried) continue;
    search(next);
    wanted--;
  }
  charge_.set(kCandidateBytes * candidates_.size());
}

}  // namespace rdzv
