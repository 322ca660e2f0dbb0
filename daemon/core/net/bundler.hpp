// Collects what tunnels have for one other daemon, and sends it as one message when the most urgent
// part is due.
#pragma once

#include "daemon/core/net/peers.hpp"

namespace rdzv {

class Bundler {
 public:
  // A link's message on its way through a tunnel.
  struct Message {
    Bytes head;
    Bytes tail;  // a large part that messages to other hosts may end with too
    Pace pace;
  };

  static Message part(Rope message, const Pace& pace);
  // Throws ParseError.
  static Message unpack(const mesh::Bundle& bundle, const mesh::Passage& passage);
  // In a buffer of its own, since a bundle's holds the messages of many users.
  static Bytes join(const Message& message);

  Bundler(Scheduler& scheduler, Peers& peers, mesh::DaemonId to)
      : peers_(peers), to_(to), flush_(scheduler, [this] { flush(); }) {}

  void open(mesh::Opening opening);
  void add(mesh::TunnelId tunnel, Message message, Duration hold);
  void close(mesh::TunnelId tunnel, bool refused = false);
  void hurry() { flush_.start_within(0s); }

 private:
  void flush();

  Peers& peers_;
  const mesh::DaemonId to_;
  mesh::Bundle bundle_;
  size_t bytes_ = 0;
  Task flush_;
};

}  // namespace rdzv
