#include "daemon/core/job/root/former_roots.hpp"

namespace rdzv {

void FormerRoots::set_current(bool current) {
  if (current != all_.empty()) return;
  for (const Former& former : std::exchange(all_, {})) {
    parts_.peers.send(former.id, name_.uid, mesh::Moved{name_, roster_.id, false});
  }
  if (!current) return;
  all_.resize(roster_.former_roots.size());
  for (size_t index = 0; index < all_.size(); index++) search(index);
}

void FormerRoots::on_lost(mesh::DaemonId daemon) {
  for (size_t index = 0; index < all_.size(); index++) {
    if (all_[index].id == daemon) search(index);
  }
}

void FormerRoots::search(size_t index) {
  all_[index] = {};
  if (!parts_.ledger.has_socket_for(name_.uid)) return;
  all_[index].finder = std::make_unique<Finder>(
      parts_.net, parts_.ledger, parts_.peers, name_.uid, roster_.former_roots[index],
      [this, index](mesh::DaemonId id) {
        all_[index] = {};
        if (id == parts_.net.self.id) return;  // it stands in
        all_[index] = {nullptr, id, parts_.peers.hold(id)};
        parts_.peers.send(id, name_.uid, mesh::Moved{name_, roster_.id, true});
      });
}

}  // namespace rdzv
