#include "daemon/core/store/directory.hpp"

#include <utility>

namespace rdzv::store {
namespace {
constexpr size_t kSeekerBytes = 320;
}  // namespace

void Directory::handle(OwnerId from, const Seek& seek) {
  const Id id(from, seek.side);
  forget(id);
  if (seek.state == Seek::State::kEnded) return;
  const std::pair place(seek.name, parts_.scheduler.next_serial());
  seekers_.emplace(id,
                   Seeker{place, Charge(parts_.ledger, uid_, kSeekerBytes + 2 * seek.name.size())});
  if (seek.state != Seek::State::kWaits) return;
  waiting_.emplace(place, id);
  tell(id, listener_of(seek.name));
}

void Directory::announce(const std::string& name) {
  const Found found = listener_of(name);
  for (auto at = waiting_.lower_bound({name, 0}); at != waiting_.end() && at->first.first == name;
       ++at) {
    tell(at->second, found);
  }
}

bool Directory::forget_one_of(OwnerId owner) {
  const auto found = seekers_.lower_bound({owner, 0});
  if (found == seekers_.end() || found->first.first != owner) return false;
  forget(found->first);
  return true;
}

Found Directory::listener_of(const std::string& name) const {
  const Record* record = table_.find(name);
  return record != nullptr && record->backlog != 0 ? callbacks_.locate(record->owner) : Found();
}

void Directory::tell(Id id, Found found) const {
  found.side = id.second;
  callbacks_.tell(id.first, std::move(found));
}

void Directory::forget(Id id) {
  if (const auto node = seekers_.extract(id)) waiting_.erase(node.mapped().place);
}

}  // namespace rdzv::store
