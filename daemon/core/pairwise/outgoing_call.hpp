// Dials one higher rank until it speaks, answers it, and waits for it to hang up, which shows that
// it has our frame. A connection that was made is never given up: ibverbs-rs would abort.
#pragma once

#include <functional>

#include "daemon/core/net/lookup.hpp"
#include "daemon/core/pairwise/conversation.hpp"

namespace rdzv {

class OutgoingCall : Conversation::Owner {
 public:
  struct Callbacks {
    // Called just before our frame leaves. If it gives an error, the call fails instead.
    std::function<std::optional<Error>(pairwise::Frame)> heard;
    std::function<void()> done;
    std::function<void(const Error&)> failed;
  };

  // `known` holds the addresses of the names that the exchange has looked up.
  OutgoingCall(const Surroundings& net, Ledger& ledger, Uid uid, const HostPort& host,
               const Rope& frame, Duration retry_delay,
               std::map<std::string, std::vector<Address>>& known, Callbacks callbacks);

  std::string problem() const;

 private:
  void on_connected(Conversation& conversation) override;
  void on_frame(Conversation& conversation) override;
  void on_end(Conversation& conversation, const Fault& fault,
              const std::optional<Error>& error) override;
  void use(std::vector<Address> addresses);
  void on_timer();

  const Surroundings net_;
  Ledger& ledger_;
  Uid uid_;
  const HostPort& host_;
  const Rope& frame_;
  Callbacks callbacks_;
  std::unique_ptr<Lookup> lookup_;
  std::vector<Address> addresses_;
  size_t attempts_ = 0;
  std::unique_ptr<Conversation> conversation_;
  std::string trouble_ = "does not answer. Is the host up, and the port open?";
  Backoff backoff_;
  Task timer_;
};

}  // namespace rdzv
