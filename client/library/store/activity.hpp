// Something that is under way on a store's handle: a call, a watch, a listener or a connection.
//
// It has requests at the daemon, perhaps a deadline, and perhaps a descriptor. It ends once, with
// or without an error, which cancels its requests. All of it, from the constructor to the
// destructor, needs the client's lock.
#pragma once

#include <memory>
#include <set>

#include "client/library/wakeup.hpp"
#include "proto/store.hpp"

namespace rdzv::store {

class Client;

class Activity {
 public:
  explicit Activity(std::shared_ptr<Client> client);
  Activity(const Activity&) = delete;
  virtual ~Activity();

  const std::shared_ptr<Client>& client() const { return client_; }
  // Sends what is due, if it can. Otherwise the client calls it again once it can.
  void start();
  // `reason` is for the other side of a connection.
  void end(std::optional<Error> error, const std::string& reason = {});
  bool ended() const { return ended_; }
  // -1 with errno set on failure. Throws Error.
  int descriptor();
  // What the program knows it by, if that is not this object.
  void set_handle(const void* handle) { handle_ = handle; }

 protected:
  // If not, it goes on while the root is lost, and needs only the local daemon.
  virtual bool needs_root() const { return true; }
  // That of a connection.
  virtual SideId side() const { return 0; }
  // May be called again while its requests are under way.
  virtual void resume() = 0;
  virtual void on_reply(RequestId id, Reply& reply) = 0;
  // Its requests are gone, and there will be a resume() unless it ends.
  virtual void on_interrupted(const Error& /*why*/) {}
  virtual void on_deadline() {}
  // The store has been out of reach for its timeout.
  virtual void on_outage(const Error& /*error*/) {}
  // The local daemon has been away for so long that other hosts have given up on it.
  virtual void on_daemon_lost(const Error& /*error*/) {}

  RequestId send(const Request& request);
  // Sends a request whose answer is of no interest.
  void tell(const Request& request);
  // The request has had its last reply.
  void forget(RequestId id);
  void hand_over(RequestId id, Activity& heir);
  const std::set<RequestId>& requests() const { return requests_; }
  void set_deadline(std::optional<Time> deadline);

  // There is something for the program, and it has looked.
  void signal();
  void acknowledge();
  bool has_descriptor() const { return descriptor_.has_value(); }
  uint64_t id() const { return id_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  friend class Client;

  const std::shared_ptr<Client> client_;
  const uint64_t id_;
  const void* handle_ = this;
  std::set<RequestId> requests_;
  std::optional<Time> deadline_;
  std::optional<Wakeup> descriptor_;
  bool signalled_ = false;
  bool ended_ = false;
  std::optional<Error> error_;
};

}  // namespace rdzv::store
