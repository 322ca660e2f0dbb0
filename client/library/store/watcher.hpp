// A watch. It holds one batch of changes, and asks for the next when the program has taken that,
// so a program that does not look costs nobody memory.
#pragma once

#include "client/library/store/client.hpp"

namespace rdzv::store {

class Watcher : public Activity {
 public:
  Watcher(std::shared_ptr<Client> client, std::string prefix)
      : Activity(std::move(client)), watch_{std::move(prefix), true, false} {}

  // Waits for the first batch, so that no later change is missed. Throws Error.
  void establish(Client::Lock& lock);
  // None if none have come by then. Throws Error.
  std::vector<Entry> next(Client::Lock& lock, Time until);

 private:
  void resume() override;
  void on_reply(RequestId id, Reply& reply) override;
  void on_interrupted(const Error& why) override;
  void on_outage(const Error& error) override;

  const Watch watch_;
  std::vector<Entry> changes_;
  bool answered_ = false;  // since the latest request for a batch
  bool given_ = false;     // anything, to the program
  bool resets_ = false;    // before its next batch
  std::optional<Error> outage_;
};

}  // namespace rdzv::store
