// Those who connect by name through a store, at its root. It tells each where the listener is, and
// their hosts do the rest.
#pragma once

#include <functional>

#include "daemon/core/store/table.hpp"

namespace rdzv::store {

class Directory {
 public:
  struct Callbacks {
    // With no listener, if that handle cannot be reached.
    std::function<Found(OwnerId)> locate;
    std::function<void(OwnerId, Found)> tell;
  };

  Directory(const Parts& parts, Uid uid, Table& table, Callbacks callbacks)
      : parts_(parts), uid_(uid), table_(table), callbacks_(std::move(callbacks)) {}

  void handle(OwnerId from, const Seek& seek);
  // Who listens under the name has changed.
  void announce(const std::string& name);
  // False if that handle had none.
  bool forget_one_of(OwnerId owner);

  size_t connections() const { return seekers_.size(); }

 private:
  using Id = std::pair<OwnerId, SideId>;
  struct Seeker {
    std::pair<std::string, uint64_t> place;  // among those who wait
    Charge charge;
  };

  Found listener_of(const std::string& name) const;
  void tell(Id id, Found found) const;
  void forget(Id id);

  const Parts parts_;
  const Uid uid_;
  Table& table_;
  const Callbacks callbacks_;
  std::map<Id, Seeker> seekers_;
  std::map<std::pair<std::string, uint64_t>, Id> waiting_;  // by name, in the order of arrival
};

}  // namespace rdzv::store
