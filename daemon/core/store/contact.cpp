#include "daemon/core/store/contact.hpp"

#include <utility>

#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {
constexpr size_t kContactBytes = 2048;
constexpr Duration kAskForSocketAgain = 100ms;
// A task that is this late shows that the daemon stood still, and could hear nobody.
constexpr Duration kStandstill = 1s;
}  // namespace

Contact::Contact(const Parts& parts, Uid uid, mesh::Daemon host, Callbacks callbacks)
    : parts_(parts),
      uid_(uid),
      host_(std::move(host)),
      callbacks_(std::move(callbacks)),
      charge_(parts.ledger, uid, kContactBytes),
      task_(parts.scheduler, uid, [this] { run(); }) {
  if (parts.peers.answers(host_.id)) reach(host_.id);
  task_.start(0s);
}

void Contact::remove(SideId side) {
  sides_.erase(side);
  if (sides_.empty()) task_.start(0s);
}

void Contact::tell(SideId side) {
  if (id_ != 0 && untold_.empty() && !task_.tired()) return send(side);
  if (!std::exchange(sides_.at(side), true)) untold_.push_back(side);
  if (id_ != 0) task_.start_within(0s);
}

void Contact::on_heard(mesh::DaemonId from) {
  if (id_ == 0 && parts_.peers.knows(from)) reach(from);
}

void Contact::on_lost(const PeerLoss& loss) {
  if (loss.peer != id_) return;
  id_ = 0;
  pin_.reset();
  problem_ = loss.reason;
  deadline_ = loss.since + parts_.self.settings.peer_timeout;
  for (auto& [side, untold] : sides_) {
    if (!std::exchange(untold, true)) untold_.push_back(side);
  }
  task_.start(0s);
}

void Contact::run() {
  if (sides_.empty()) return std::function(callbacks_.unused)();
  if (id_ == 0) return search();
  for (; !untold_.empty(); untold_.pop_front()) {
    if (task_.tired()) return task_.start(0s);
    const auto found = sides_.find(untold_.front());
    if (found != sides_.end() && std::exchange(found->second, false)) send(found->first);
  }
}

void Contact::search() {
  const Time now = parts_.scheduler.now();
  if (deadline_ && task_.lateness() > kStandstill) *deadline_ += task_.lateness();
  if (deadline_ && now >= *deadline_) {
    if (finder_) problem_ = finder_->problem();
    while (!sides_.empty() && !task_.tired()) {
      task_.spend(kEffortPerMessage);
      callbacks_.give_up(sides_.begin()->first, problem_);
    }
    return task_.start(0s);
  }
  if (!finder_ && !parts_.ledger.has_socket_for(uid_) && !parts_.peers.answers(host_.id)) {
    return task_.start(kAskForSocketAgain);
  }
  if (!finder_) {
    finder_.emplace(Surroundings{parts_.scheduler, parts_.io, parts_.self}, parts_.ledger,
                    parts_.peers, uid_, host_, [this](mesh::DaemonId id) { reach(id); });
  }
  task_.start_at(deadline_.emplace(deadline_.value_or(now + parts_.self.settings.peer_timeout)));
}

void Contact::reach(mesh::DaemonId id) {
  id_ = id;
  host_ = parts_.peers.daemon(id);
  pin_ = parts_.peers.pin(id);
  deadline_.reset();
  task_.start(0s);
  finder_.reset();
}

void Contact::send(SideId side) {
  Rope message = encode(callbacks_.state_of(side));
  task_.spend(kEffortPerMessage + message.size() * kEffortPerByte);
  send_in_pieces(parts_, id_, uid_, std::move(message));
}

}  // namespace rdzv::store
