// A store's messages cross a link in pieces, so that a large value holds up no other user.
#pragma once

#include <map>

#include "daemon/core/store/parts.hpp"

namespace rdzv::store {

void send_in_pieces(const Parts& parts, mesh::DaemonId to, Uid uid, Rope message);
// The same for a Forward or a Return to this very daemon, with no encoding.
void send_to_self(const Parts& parts, Uid uid, Message message);

// Puts the pieces together again. Those of one user from one peer come in order.
class Assembler {
 public:
  explicit Assembler(const Parts& parts) : parts_(parts) {}

  // The message that this piece ends, if it does. Its buffer is charged. Throws ParseError.
  std::optional<Bytes> add(mesh::DaemonId from, const mesh::StoreData& piece);
  void forget(mesh::DaemonId peer);

 private:
  struct Unfinished {
    Unfinished(const Parts& parts, mesh::DaemonId from, Uid uid)
        : pin(parts.peers.pin(from)), charge(parts.ledger, uid) {}
    Rope bytes;
    Peers::Pin pin;
    Charge charge;
  };

  const Parts parts_;
  std::map<std::pair<mesh::DaemonId, Uid>, Unfinished> unfinished_;
};

}  // namespace rdzv::store
