// A rank's port, on which it serves the lower ranks. It outlives each exchange by a minute, or
// only by history-time if no caller waits.
//
// The protocol has no round number, and the listener speaks first. A lower rank can only be back
// for its next exchange once every lower rank has been spoken to. So callers are answered only
// while fewer than that many have been, not counting those that turned out to be strangers or have
// stayed silent. The rest are kept for the next exchange, since ibverbs-rs aborts if it is hung up
// on.
#pragma once

#include <functional>
#include <list>

#include "daemon/core/pairwise/conversation.hpp"

namespace rdzv {

class Port : Handler, Conversation::Owner {
 public:
  struct Service {
    Rope frame;
    Duration timeout;  // of the whole exchange
    std::function<size_t()> unheard;
    std::function<void()> speaking;
    std::function<void(const Address& from, pairwise::Frame)> heard;
    std::function<void(const std::string& what)> stranger;
    std::function<void(const Fault&)> cannot_listen;
  };

  Port(const Surroundings& net, Ledger& ledger, Uid uid, std::function<void()> expired);

  void serve(std::vector<Address> addresses, std::vector<Address> if_possible, Service service);
  void stop_serving();
  // Set while it waits for another program to let go of the port.
  std::optional<Fault> blocked() const {
    return net_.scheduler.now() < blocked_until_ ? blocked_ : std::nullopt;
  }
  // Whether a local process is in an exchange as this port's rank.
  void hold(uint32_t pid);
  void release(bool timed_out);
  std::optional<uint32_t> holder() const { return holder_; }
  // Whether its rank waits here, or did until it timed out.
  bool waited() const { return holder_ || timed_out_; }

 private:
  void on_accepted(Handle handle, const Address& from) override;
  void on_closed(const Fault& fault) override;
  void on_frame(Conversation& caller) override;
  void on_end(Conversation& caller, const Fault& fault, const std::optional<Error>& error) override;
  void listen();
  Duration patience_with(const Conversation& caller) const;
  void answer();
  void drop(Conversation& caller);

  const Surroundings net_;
  Ledger& ledger_;
  Uid uid_;
  Charge charge_;
  std::optional<uint32_t> holder_;
  bool timed_out_ = false;
  std::optional<Fault> blocked_;
  Time blocked_until_;
  std::optional<Service> service_;
  std::vector<Address> addresses_;
  std::vector<Address> if_possible_;
  Time serving_since_;
  Time released_at_;
  std::list<std::unique_ptr<Conversation>> callers_;  // oldest first
  OwnedHandle listener_;
  Task relisten_;
  Task answer_;
  Task expire_;
};

}  // namespace rdzv
