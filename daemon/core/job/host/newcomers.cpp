#include "daemon/core/job/host/newcomers.hpp"

#include <utility>

namespace rdzv {
namespace {

// With its route, and the search for its root.
constexpr size_t kNewcomerBytes = 6144;
constexpr size_t kQuitterBytes = 160;
// For how long a proposal that has its ticket may still come to stand.
constexpr Duration kQuitterMemory = 60s;

}  // namespace

Newcomers::Entrant::Entrant(Newcomers& all, const local::PackedJoinMesh& join, OwnedCall call)
    : id(call->member().id),
      application{{call->uid(), std::string(job_of(join.member.job))},
                  {join.member.rank, join.ticket},
                  call->operation() == Operation::kEnterAny ? 0 : join.member.size,
                  call->member().pid,
                  all.parts_.self.machine.pid_space},
      waiters(all.parts_, *this, application.name),
      all_(all),
      since_(call->began()),
      charge_(all.parts_.ledger, call->uid(), kNewcomerBytes + 2 * application.name.job.size()),
      route_(all.routes_.to(call->uid(), has_default_root(join.member)
                                             ? all.parts_.self.settings.default_root
                                             : join.member.root)),
      find_(all.parts_.scheduler, call->uid(), [this] { find_root(); }),
      turn_back_(all.parts_.scheduler, call->uid(), [this] { turn_to(std::nullopt); }),
      watch_(*route_, find_) {
  waiters.add(std::move(call), application.size);
  find_.start(0s);
}

RootLabel Newcomers::Entrant::root_label() const {
  const std::string named =
      route_->host.host.empty() ? all_.parts_.self.name() : route_->host.text();
  return sent_to_.empty() ? RootLabel{named} : RootLabel{sent_to_, ", in place of " + named};
}

std::string Newcomers::Entrant::root_problem() const {
  if (root_ != 0) return all_.parts_.peers.problem(root_);
  if (finder_) return finder_->problem();
  return route_->locator ? route_->locator->problem() : "it has not been reached yet";
}

void Newcomers::Entrant::find_root() {
  if (waiters.calls().empty() || !sent_to_.empty()) return;
  all_.routes_.recheck(route_);
  if (root_ != 0 && root_ == route_->id) return;
  retract();
  if (route_->locator && route_->locator->hopeless()) {
    waiters.fail(waiters.take_all(), *route_->locator->hopeless());
    return all_.leave(id, mesh::Departure::kLeft);
  }
  if (route_->id != 0) apply(route_->id);
}

void Newcomers::Entrant::apply(mesh::DaemonId root) {
  mesh::Apply message = application;
  message.waited_ms = to_ms(all_.parts_.scheduler.now() - since_);
  message.redirected = !sent_to_.empty();
  pin_ = all_.parts_.peers.pin(root_ = root);
  all_.parts_.peers.send(root_, application.name.uid, std::move(message));
}

void Newcomers::Entrant::turn_to(const std::optional<mesh::Daemon>& daemon) {
  root_ = 0;
  retract();
  waiters.forget_report();
  sent_to_ = daemon ? daemon->label() : "";
  if (!daemon) return find_.start(0s);
  turn_back_.start(all_.parts_.self.settings.peer_timeout / 2);
  finder_ = std::make_unique<Finder>(all_.net_, all_.parts_.ledger, all_.parts_.peers,
                                     application.name.uid, *daemon, [this](mesh::DaemonId root) {
                                       finder_.reset();
                                       turn_back_.stop();
                                       apply(root);
                                     });
}

void Newcomers::Entrant::on_timed_out(const Member& member, const mesh::Diagnosis& /*why*/) {
  all_.leave(member.id, mesh::Departure::kTimedOut);
}

void Newcomers::Entrant::retract() {
  all_.parts_.peers.send(std::exchange(root_, 0), application.name.uid,
                         mesh::Retract{application.name, application.seat.ticket});
  pin_.reset();
  finder_.reset();
  turn_back_.stop();
}

Newcomers::Newcomers(const HostParts& parts, const Surroundings& net, Routes& routes,
                     HostJobTable& hosted)
    : parts_(parts), net_(net), routes_(routes), hosted_(hosted), forget_(parts.scheduler, [this] {
        forget_quitters();
      }) {}

void Newcomers::admit(const local::PackedJoinMesh& join, OwnedCall call) {
  const MemberId member = call->member().id;
  const Key key{call->uid(), join.ticket};
  if (join.ticket == 0 || waiting_.contains(member) ||
      !by_ticket_.try_emplace(key, member).second) {
    return call->fail({RDZV_INVALID_ARGUMENT, "a newcomer needs a ticket of its own"});
  }
  quitters_.erase(key);
  waiting_[member] = std::make_unique<Entrant>(*this, join, std::move(call));
}

// One that has read its roster leaves as any rank does, and comes back with that.
void Newcomers::leave(MemberId member, mesh::Departure departure) {
  auto entry = waiting_.extract(member);
  if (!entry) return;
  Entrant& entrant = *entry.mapped();
  const Key key{entrant.application.name.uid, entrant.application.seat.ticket};
  entrant.retract();
  entrant.waiters.take_all();
  by_ticket_.erase(key);
  const bool died = departure == mesh::Departure::kDied;
  const bool tries_again = departure == mesh::Departure::kDaemonStopped;
  if (const std::optional<mesh::Admit>& admission = entrant.admission) {
    if (!tries_again && departure != mesh::Departure::kLeft) {
      hosted_.forfeit(key.first, admission->roster, admission->seat.rank, died);
    }
  } else if (!tries_again) {
    quitters_.emplace(key, Quitter{parts_.scheduler.now() + kQuitterMemory,
                                   died,
                                   {parts_.ledger, key.first, kQuitterBytes}});
    forget_.start_within(kQuitterMemory);
  }
  parts_.scheduler.retire(std::move(entry.mapped()));
}

void Newcomers::forget_quitters() {
  const Time now = parts_.scheduler.now();
  std::erase_if(quitters_, [&](const auto& entry) { return entry.second.until <= now; });
  if (!quitters_.empty()) forget_.start(kQuitterMemory / 4);
}

void Newcomers::handle(mesh::DaemonId /*from*/, const mesh::Admit& message) {
  const Uid uid = message.name.uid;
  if (const auto quitter = quitters_.extract({uid, message.seat.ticket})) {
    return hosted_.forfeit(uid, message.roster, message.seat.rank, quitter.mapped().died);
  }
  Entrant* entrant = find(uid, message.seat.ticket);
  if (entrant == nullptr || entrant->application.name != message.name) return;
  entrant->retract();
  parts_.ledger.charge(uid, entrant->admission.emplace(message).roster);
  entrant->waiters.take_all().at(0)->tell(local::Successor{message.roster, true});
}

void Newcomers::handle(mesh::DaemonId from, const mesh::Redirect& message) {
  Entrant* entrant = find(message.name.uid, message.ticket);
  if (entrant != nullptr && entrant->root() == from) entrant->turn_to(message.to);
}

void Newcomers::handle(mesh::DaemonId from, const mesh::Report& message) {
  Entrant* entrant = find(message.name.uid, message.job);
  if (entrant != nullptr && entrant->root() == from) entrant->waiters.on_report(message);
}

void Newcomers::on_lost(const PeerLoss& loss) {
  for (const auto& [member, entrant] : waiting_) {
    if (entrant->root() == loss.peer) entrant->turn_to(std::nullopt);
  }
}

std::vector<JobStatus> Newcomers::status(Uid asker) const {
  std::vector<JobStatus> all;
  for (const auto& [member, entrant] : waiting_) {
    const mesh::Apply& application = entrant->application;
    if (entrant->admission || !may_see(asker, application.name.uid)) continue;
    JobStatus& job = all.emplace_back(entrant->waiters.describe(JobState::kWaiting));
    job.local_ranks = {application.seat.rank};
    job.newcomers.push_back({parts_.self.name(), application.pid});
    if (application.size != 0) job.newcomers[0].rank = application.seat.rank;
  }
  return all;
}

// Unless it has been admitted.
Newcomers::Entrant* Newcomers::find(Uid uid, Ticket ticket) const {
  const auto found = by_ticket_.find({uid, ticket});
  Entrant* entrant = found == by_ticket_.end() ? nullptr : waiting_.at(found->second).get();
  return entrant != nullptr && !entrant->admission ? entrant : nullptr;
}

}  // namespace rdzv
