// One TCP connection or tunnel to another daemon. The dialler says Hello, the other side answers,
// and then messages flow. It has a few seconds to be attached to a channel. Any fault ends it, and
// its owner is told once.
#pragma once

#include <functional>
#include <memory>

#include "daemon/core/net/pace.hpp"
#include "daemon/core/net/surroundings.hpp"
#include "proto/mesh.hpp"

namespace rdzv {

class Link : Handler {
 public:
  static constexpr const char* kSilent =
      "does not answer. Is the host up, the port open, and its daemon not hung?";

  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void on_greeted(Link& /*link*/) {}
    virtual void on_message(Link& /*link*/, mesh::LinkMessage&& /*message*/) {}
    virtual void on_down(Link& link, const Fault& fault) = 0;
  };

  // What a tunnel's link has in place of a socket.
  class Carrier {
   public:
    virtual ~Carrier() = default;
    virtual void send(Rope message, const Pace& pace) = 0;
    virtual void close() = 0;

    Link* link = nullptr;  // which gets what comes, until it closes this
  };

  // Opens a new tunnel along the way of an earlier one.
  using Detour = std::function<std::unique_ptr<Link>(Owner&)>;

  // A padded Hello, and the answer to it, fill packets of any size that a network may allow.
  enum class Padding : uint8_t { kNone, kFull };

  // Dials.
  Link(const Surroundings& net, Owner& owner, const Address& address,
       Padding padding = Padding::kNone);
  // Takes a connection that came in.
  Link(const Surroundings& net, Owner& owner, Handle handle, const Address& from);
  // Runs in a tunnel, in which an answer should take no longer than `patience`.
  Link(const Surroundings& net, Owner& owner, std::shared_ptr<Carrier> carrier, const Address& peer,
       Duration patience);
  ~Link() override { close(); }

  // Makes this end of a tunnel the dialler.
  void greet(Detour again);
  void receive(const Bytes& message);
  void attach(Owner& channel);
  void send(const mesh::LinkMessage& message, Pace pace = {});
  // Ends it without telling the owner.
  void close();
  void fail(const Fault& fault);

  bool dialled() const { return dialled_; }
  bool tunnelled() const { return tunnelled_; }
  Duration patience() const { return patience_; }
  const Detour& detour() const { return detour_; }
  bool greeted() const { return greeted_; }
  const Address& address() const { return address_; }
  const mesh::Hello& peer() const { return peer_; }
  // The peer, with the address most likely to reach it first.
  mesh::Daemon daemon() const;

 private:
  void on_connected() override;
  void on_bytes(std::string_view bytes) override;
  void on_closed(const Fault& fault) override { fail(fault); }
  void on_garbage(const ParseError& error);
  void on_hello(mesh::Hello hello);
  void say_hello();

  const Surroundings net_;
  Owner* owner_;
  Address address_;
  bool dialled_ = false;
  bool tunnelled_ = false;
  Duration patience_ = 0s;
  Detour detour_;
  Padding padding_ = Padding::kNone;
  bool greeted_ = false;
  mesh::Hello peer_;
  FrameReader frames_;
  OwnedHandle socket_;
  std::shared_ptr<Carrier> carrier_;
  Task handshake_;
};

}  // namespace rdzv
