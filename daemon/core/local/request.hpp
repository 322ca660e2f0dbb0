// A client's request, from when it was read until its last reply. Whoever holds it may reply, and
// letting go of it ends it. Replies to a connection that has closed are dropped.
#pragma once

#include <memory>

#include "daemon/core/runtime/io.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "proto/local.hpp"

namespace rdzv {

class Request {
 public:
  // `id` is 0 for a request that had none.
  Request(Io& io, Ledger& ledger, Handle connection, Uid uid, local::RequestId id)
      : io_(io), ledger_(ledger), connection_(connection), uid_(uid), id_(id) {}

  Handle connection() const { return connection_; }
  Uid uid() const { return uid_; }
  local::RequestId id() const { return id_; }

  // A reply is charged until it has left the daemon. A large one that the quota has no room for
  // becomes a refusal, and then this returns false.
  bool reply(const local::Reply& message) { return reply(local::encode(message)); }
  bool reply(Rope frame);
  void reply_with_file(Handle file) { io_.perform(action::SendFile{connection_, file, id_}); }
  // Refuses this request, and leaves all else as it was.
  void decline(const Error& error) { reply(local::Failure{error, true}); }
  // With a message and ranks that are cut short if the quota has no room for them.
  void fail(const Error& error);

  // Tells the client, once, that others may now get its payload.
  void commit();
  bool committed() const { return committed_; }

 private:
  void send(Rope frame);

  Io& io_;
  Ledger& ledger_;
  Handle connection_;
  Uid uid_;
  local::RequestId id_;
  bool committed_ = false;
};

using SharedRequest = std::shared_ptr<Request>;

}  // namespace rdzv
