// The calls to a store that have one result and a timeout. A read is repeated after a daemon's
// restart. A write that was on its way then fails, since it may have been applied.
#pragma once

#include "client/library/store/client.hpp"

namespace rdzv::store {

class Call : public Activity {
 public:
  // The result, once, or nothing if it has not come by then. Throws Error.
  std::optional<std::vector<Entry>> wait(Client::Lock& lock, Time until);
  // Starts it, and waits for its end. Throws Error.
  std::vector<Entry> run(Client::Lock& lock);

 protected:
  Call(std::shared_ptr<Client> client, Duration timeout);

  void on_deadline() override { end(client()->unanswered(timeout_)); }
  void finish(std::vector<Entry> result);
  // These two tell whether they have ended the call.
  bool fail_on_loss();
  bool fail_on_error(RequestId id, const Reply& reply);

  const Duration timeout_;

 private:
  std::optional<std::vector<Entry>> result_;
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

// Of any number of keys. At its deadline it asks which are missing, and which ranks have gone.
class Reading : public Call {
 public:
  Reading(std::shared_ptr<Client> client, Duration timeout, Read read)
      : Call(std::move(client), timeout), read_(std::move(read)) {}

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_deadline() override;
  Error timed_out() const;

  const Read read_;
  std::vector<Entry> found_;
  std::map<RequestId, size_t> parts_;  // under way, each with the place of its first key
  bool overdue_ = false;
  std::vector<std::string> missing_;
  std::string problem_;
  RankSet departed_;
};

// Of a Write or a Respond.
class Writing : public Call {
 public:
  // Throws Error.
  Writing(std::shared_ptr<Client> client, Duration timeout, Request request);

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_deadline() override;

  const Request request_;
  bool sent_ = false;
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
