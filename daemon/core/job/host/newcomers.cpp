#include "daemon/core/job/host/newcomers.hpp"

#include <fmt/core.h>

namespace rdzv {
namespace {

// With its route, and the search for its root.
constexpr size_t kNewcomerBytes = 6144;

}  // namespace

Newcomers::Newcomer::Newcomer(Newcomers& all, const local::PackedJoinMesh& join, OwnedCall call)
    : id(call->member().id),
      application{{call->uid(), std::string(job_of(join.member.job))},
                  {join.member.rank, join.ticket},
                  join.member.size,
                  call->member().pid,
                  all.parts_.self.machine.pid_space},
      waiters(all.parts_, *this, application.name),
      all_(all),
      charge_(all.parts_.ledger, call->uid(), kNewcomerBytes + 2 * application.name.job.size()),
      route_(all.routes_.to(call->uid(), has_default_root(join.member)
                                             ? all.parts_.self.settings.default_root
                                             : join.member.root)),
      apply_(all.parts_.scheduler, call->uid(), [this] { apply(); }),
      watch_(*route_, apply_) {
  waiters.add(std::move(call), application.size);
  apply_.start(0s);
}

RootLabel Newcomers::Newcomer::root_label() const {
  return {route_->host.host.empty() ? all_.parts_.self.name() : route_->host.text()};
}

std::string Newcomers::Newcomer::root_problem() const {
  if (root_ != 0) return all_.parts_.peers.problem(root_);
  return route_->locator ? route_->locator->problem() : "it has not been reached yet";
}

void Newcomers::Newcomer::apply() {
  all_.routes_.recheck(route_);
  if (root_ != 0 && root_ == route_->id) return;
  withdraw();
  if (route_->locator && route_->locator->hopeless()) return refuse(*route_->locator->hopeless());
  if (route_->id == 0) return;
  Peers& peers = all_.parts_.peers;
  pin_ = peers.pin(root_ = route_->id);
  peers.send(root_, application.name.uid, application);
}

void Newcomers::Newcomer::refuse(const Error& error) {
  waiters.fail(waiters.take_all(), error);
  all_.leave(id);
}

void Newcomers::Newcomer::on_timed_out(const Member& member, const mesh::Diagnosis& /*why*/) {
  all_.leave(member.id);
}

void Newcomers::Newcomer::on_root_lost() {
  root_ = 0;
  pin_.reset();
  waiters.forget_report();
  apply_.start(0s);
}

void Newcomers::Newcomer::withdraw() {
  all_.parts_.peers.send(std::exchange(root_, 0), application.name.uid,
                         mesh::Apply{application.name, application.seat});
  pin_.reset();
}

void Newcomers::admit(const local::PackedJoinMesh& join, OwnedCall call) {
  const MemberId member = call->member().id;
  if (join.ticket == 0 || !by_ticket_.try_emplace({call->uid(), join.ticket}, member).second) {
    return call->fail({RDZV_INVALID_ARGUMENT, "a newcomer needs a ticket of its own"});
  }
  waiting_[member] = std::make_unique<Newcomer>(*this, join, std::move(call));
}

void Newcomers::leave(MemberId member) {
  auto entry = waiting_.extract(member);
  if (!entry) return;
  Newcomer& newcomer = *entry.mapped();
  newcomer.withdraw();
  newcomer.waiters.take_all();
  by_ticket_.erase({newcomer.application.name.uid, newcomer.application.seat.ticket});
  parts_.scheduler.retire(std::move(entry.mapped()));
}

void Newcomers::handle(mesh::DaemonId from, const mesh::Admit& message) {
  Newcomer* newcomer = find(from, message.name.uid, message.seat.ticket);
  if (newcomer == nullptr) return;
  newcomer->waiters.take(newcomer->id)->tell(local::Successor{message.roster, true});
  leave(newcomer->id);
}

void Newcomers::handle(mesh::DaemonId from, const mesh::Report& message) {
  if (Newcomer* newcomer = find(from, message.name.uid, message.job)) {
    newcomer->waiters.on_report(message);
  }
}

void Newcomers::on_lost(const PeerLoss& loss) {
  for (const auto& [member, newcomer] : waiting_) {
    if (newcomer->root() == loss.peer) newcomer->on_root_lost();
  }
}

std::vector<JobStatus> Newcomers::status(Uid asker) const {
  std::vector<JobStatus> all;
  for (const auto& [member, newcomer] : waiting_) {
    if (!may_see(asker, newcomer->application.name.uid)) continue;
    all.push_back(newcomer->waiters.describe(JobState::kWaiting));
    all.back().local_ranks = {newcomer->application.seat.rank};
  }
  return all;
}

Newcomers::Newcomer* Newcomers::find(mesh::DaemonId root, Uid uid, Ticket ticket) const {
  const auto found = by_ticket_.find({uid, ticket});
  Newcomer* newcomer = found == by_ticket_.end() ? nullptr : waiting_.at(found->second).get();
  return newcomer != nullptr && newcomer->root() == root ? newcomer : nullptr;
}

}  // namespace rdzv
