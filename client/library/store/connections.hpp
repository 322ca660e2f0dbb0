// Connections by name. The local daemon keeps each side, across its restarts too, until the side's
// request is cancelled or the handle ends. After a restart the side only makes a new request.
#pragma once

#include <rdma_rendezvous/store.h>

#include "client/library/store/client.hpp"

namespace rdzv::store {

class Connection : public Activity {
 public:
  // The side that connects. Throws Error.
  Connection(std::shared_ptr<Client> client, Connect connect, Duration timeout);
  // The side that has accepted, and is then handed the request.
  Connection(std::shared_ptr<Client> client, const std::string& name, const Offer& offer);

  // Whether it has reached the stage by then. Throws Error if it has ended short of it.
  bool wait(Client::Lock& lock, rdzv_stage stage, Time until);
  // These throw Error.
  void reply(Client::Lock& lock, Value value);
  void confirm(Client::Lock& lock);
  void close(const std::string& reason);

  // `data` is null until the other side's payload has come.
  rdzv_value value() const;
  const char* peer() const { return theirs_ ? peer_.c_str() : ""; }
  Cause cause() const;

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_deadline() override;
  void on_daemon_lost(const Error& error) override;
  bool needs_root() const override { return false; }
  SideId side() const override { return side_; }
  void take(const Offer& offer);
  void respond(Client::Lock& lock, Value value, rdzv_stage next);

  const std::string name_;
  std::optional<Connect> connect_;  // until it has had its reply
  const bool connects_;
  SideId side_ = 0;
  Cause cause_ = Cause::kNone;
  const Duration timeout_{};
  std::optional<Queued> queued_;  // once the root has said
  std::optional<std::string> theirs_;
  Kind kind_ = Kind::kBytes;
  std::string peer_;
  int stage_ = 0;
  bool responded_ = false;
};

}  // namespace rdzv::store

struct rdzv_connection : rdzv::store::Connection {
  using Connection::Connection;
};

namespace rdzv::store {

// It takes a connect off its daemon's queue only when the program wants one, so that the rest are
// still there for the next listener if this one goes.
class Listener : public Activity {
 public:
  Listener(std::shared_ptr<Client> client, std::string name)
      : Activity(std::move(client)), name_(std::move(name)) {}
  ~Listener() override { close(); }

  // Takes the name. Throws Error.
  void listen(Client::Lock& lock, Value value, uint32_t backlog);
  // Null if none has come by then. Throws Error.
  std::unique_ptr<rdzv_connection> accept(Client::Lock& lock, Time until);
  void close();

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_outage(const Error& error) override;

  const std::string name_;
  bool listening_ = false;
  bool wanted_ = false;
  std::unique_ptr<rdzv_connection> next_;
  std::optional<Error> outage_;
};

}  // namespace rdzv::store
