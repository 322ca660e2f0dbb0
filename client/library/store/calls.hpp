// The calls to a store that have one result and a timeout. They are repeated after a daemon's
// restart. The root applies a write only once, unless it has forgotten the handle, and a write that
// was on its way then fails.
#pragma once

#include "client/library/store/client.hpp"

namespace rdzv::store {

class Call : public Activity {
 public:
  // The result, once, or nothing if it has not come by then. Throws Error.
  std::optional<Entries> wait(Client::Lock& lock, Time until);
  // Starts it, and waits for its end. Throws Error.
  Entries run(Client::Lock& lock);

 protected:
  Call(std::shared_ptr<Client> client, Duration timeout);

  void on_deadline() override { end(client()->unanswered(timeout_)); }
  void finish(std::vector<Entry> result, bool wrote = false);
  // These two tell whether they have ended the call.
  bool fail_on_loss(bool was_sent = false);
  bool fail_on_error(RequestId id, const Reply& reply);

  const Duration timeout_;

 private:
  std::optional<Entries> result_;
  std::shared_ptr<const Error> loss_;
};

// Ends once the store is open.
class Opening : public Call {
 public:
  Opening(std::shared_ptr<Client> client, Duration timeout) : Call(std::move(client), timeout) {}

 private:
  void resume() override { finish({}); }
  void on_reply(RequestId /*id*/, Reply& /*reply*/) override {}
};

// Of any number of keys. If they take several requests, it reads until nothing has changed since
// the last time. At its deadline it asks which are missing, and which ranks have gone.
class Reading : public Call {
 public:
  Reading(std::shared_ptr<Client> client, Duration timeout, Read read)
      : Call(std::move(client), timeout), read_(std::move(read)) {}

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_deadline() override;
  void conclude();
  Error timed_out() const;

  const Read read_;
  std::vector<Entry> found_;
  bool has_changed_ = false;  // in this pass
  bool has_restarted_ = false;
  std::map<RequestId, size_t> parts_;  // under way, each with the place of its first key
  bool overdue_ = false;
  std::vector<std::string> missing_;
  std::string problem_;
  RankSet departed_;
};

// Of a Write, a Respond or a Discard.
class Writing : public Call {
 public:
  // Throws Error.
  Writing(std::shared_ptr<Client> client, Duration timeout, Request request);

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_deadline() override;
  bool needs_root() const override { return !std::holds_alternative<Respond>(request_); }

  Request request_;
  bool sent_ = false;
  OwnerId sent_as_ = 0;
  bool overdue_ = false;
};

class Listing : public Call {
 public:
  Listing(std::shared_ptr<Client> client, Duration timeout, std::string prefix, bool with_values)
      : Call(std::move(client), timeout), watch_{std::move(prefix), with_values, true} {}

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;

  const Watch watch_;
  std::map<std::string, Entry> found_;
};

}  // namespace rdzv::store
