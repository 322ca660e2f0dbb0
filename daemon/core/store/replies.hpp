// How the parts of a store's root answer a client.
#pragma once

#include "daemon/core/store/table.hpp"

namespace rdzv::store {

// A request of a handle, as the root knows it.
using Caller = std::pair<OwnerId, RequestId>;

class Replies {
 public:
  virtual ~Replies() = default;
  // Dropped if the handle has closed, or is out of reach.
  virtual void reply(Caller caller, const Reply& message, bool last) = 0;
  // Such as "pid 4711 on node3".
  virtual std::string describe(OwnerId handle) const = 0;

  void fail(Caller caller, Error error) { reply(caller, Failed{std::move(error)}, true); }
};

}  // namespace rdzv::store
