// One connection of the pairwise protocol, which carries one frame each way.
#pragma once

#include <optional>

#include "daemon/core/net/surroundings.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "proto/pairwise.hpp"

namespace rdzv {

class Conversation : Handler {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void on_connected(Conversation& /*conversation*/) {}
    // Its `frame` is now set.
    virtual void on_frame(Conversation& conversation) = 0;
    // It is closed. There is an error if what came was a broken frame, rather than none or a whole.
    virtual void on_end(Conversation& conversation, const Fault& fault,
                        const std::optional<Error>& error) = 0;
  };

  // What it reads is charged to `uid`.
  Conversation(const Surroundings& net, Ledger& ledger, Owner& owner, Uid uid, Handle handle,
               const Address& other);

  void speak(const Rope& own_frame);
  // Whether its frame has come, and is being checked on another thread.
  bool decoding() const { return decoding_.has_value(); }

  const Address peer;
  std::optional<pairwise::Frame> frame;
  bool spoken = false;
  Time active_at;

 private:
  struct Decoded {
    pairwise::Frame frame;
    std::optional<Error> error;
  };

  void on_connected() override { owner_.on_connected(*this); }
  void on_bytes(std::string_view bytes) override;
  void on_closed(const Fault& fault) override;
  void decode(const Bytes& body);
  void on_decoded(const Decoded& decoded);
  void reject(const Error& error);

  const Surroundings net_;
  Ledger& ledger_;
  Owner& owner_;
  Uid uid_;
  FrameReader frames_;
  std::optional<Computation> decoding_;
  std::optional<Fault> closed_;  // meanwhile
  Charge memory_;
  Holding holding_;
  OwnedHandle socket_;
  Task end_;
};

}  // namespace rdzv
