// The other daemons, by id: a channel for each, and the connections that have not yet said who they
// are. What happens to them goes up as queued news, and so does a message to this daemon's own id.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "daemon/core/net/channel.hpp"

namespace rdzv {

// A peer holds no state of ours any more, and control messages may have been lost.
struct PeerLoss {
  enum class Kind : uint8_t {
    kGone,    // it is silent or has stopped, and the data that was queued for it is lost too
    kGaveUp,  // it is there, but had given this daemon up
  };
  mesh::DaemonId peer = 0;
  Kind kind = Kind::kGone;
  std::string reason;
  Time since;           // when it went out of reach
  Link::Detour detour;  // if it was reached through other hosts
};

class Peers : Link::Owner, Channel::Owner {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_message(mesh::DaemonId from, const mesh::Message& message) = 0;
    // All of that attempt's data has reached the peer.
    virtual void on_delivered(mesh::DaemonId to, mesh::AttemptId attempt) = 0;
    virtual void on_lost(const PeerLoss& loss) = 0;
  };

  // Gets what concerns the tunnels that cross TCP connections, at once.
  class Forwarder {
   public:
    virtual ~Forwarder() = default;
    // Throws ParseError.
    virtual void on_bundle(mesh::DaemonId from, const Address& seen, mesh::Bundle&& bundle) = 0;
    virtual void on_unlinked(mesh::DaemonId id) = 0;
  };

  // While one is held, the peer is watched, and its loss is reported.
  using Pin = std::shared_ptr<void>;

  Peers(const Surroundings& net, Ledger& ledger, Listener& listener)
      : net_(net), ledger_(ledger), listener_(listener) {}

  void accept(Handle handle, const Address& from);
  // Takes a tunnel that ends here.
  void accept(std::shared_ptr<Link::Carrier> carrier, const Address& from, Duration patience);
  // Takes a link that was dialled by name.
  void adopt(std::unique_ptr<Link> link);

  // Charged to `uid` until it is acknowledged. Dropped if the peer is not known.
  void send(mesh::DaemonId to, Uid uid, mesh::Message message, const Pace& pace = {});
  void send_data(const mesh::Daemon& to, mesh::Data data);
  // Like send(), but a user's messages wait their turn in the window, in order.
  void send_in_turn(mesh::DaemonId to, mesh::StoreData data);
  void cancel_data(mesh::DaemonId to, Uid uid, mesh::AttemptId attempt);
  // The job is over from that round, so its payloads must not hold up the link.
  void cancel_payloads(mesh::DaemonId to, Uid uid, mesh::JobId job, mesh::Round round);
  void set_forwarder(Forwarder* forwarder) { forwarder_ = forwarder; }
  // Dropped unless a TCP connection to that peer is up.
  void forward(mesh::DaemonId to, mesh::Bundle bundle);
  Pin pin(mesh::DaemonId id);
  // A pin without the pings. The link stays, and a daemon that stops or restarts is noticed at
  // once, but a host that falls silent only after minutes, or after a pin, however short.
  Pin hold(mesh::DaemonId id);
  void ping_all();
  void check_allowed();
  // Closes the links that have been unused for longest, for want of descriptors.
  void make_room();

  bool knows(mesh::DaemonId id) const { return id == net_.self.id || channels_.contains(id); }
  bool answers(mesh::DaemonId id) const { return knows(id) && problem(id).empty(); }
  mesh::Daemon daemon(mesh::DaemonId id) const;
  std::string name_of(mesh::DaemonId id) const;
  bool is_tunnelled(mesh::DaemonId id) const;
  // Whether a tunnel can go on through that peer.
  bool can_forward(mesh::DaemonId id) const;
  // Whether its daemon seems to be down on a host that is up.
  bool refuses(mesh::DaemonId id) const;
  // Empty while the peer answers.
  std::string problem(mesh::DaemonId id) const;
  // The latest daemon that was turned away for its key or version, if that was after `since`.
  std::string refusal_since(Time since) const { return refused_at_ >= since ? refusal_ : ""; }
  // Whether so much is unacknowledged that what can wait should.
  bool congested(mesh::DaemonId id) const;
  bool drained() const;
  std::vector<LinkStatus> status() const;

 private:
  void on_message(Link& link, mesh::LinkMessage&& message) override;
  void on_down(Link& link, const Fault& fault) override;
  void on_carried(Channel& channel, const Bytes& message) override;
  void on_delivered(Channel& channel, mesh::JobId job) override;
  void on_bundle(Channel& channel, const Address& from, mesh::Bundle&& bundle) override;
  void on_unlinked(Channel& channel) override;
  void on_forgotten(Channel& channel) override;
  void on_ended(Channel& channel, const std::string& reason) override;

  void post(mesh::DaemonId from, mesh::Message message);
  void post(PeerLoss loss);
  void queue(Channel& channel, Uid uid, mesh::JobId job, const mesh::Message& message,
             const Pace& pace = {});
  Pin keep(mesh::DaemonId id, void (Channel::*begin)(), void (Channel::*end)());
  bool admit(Link& newcomer);
  void close_idle(size_t count);
  Channel* find(mesh::DaemonId id) const;
  Channel& channel_to(const mesh::Daemon& daemon, bool needs_descriptor = true);
  std::unique_ptr<Link> release(Link& newcomer);

  const Surroundings net_;
  Ledger& ledger_;
  Listener& listener_;
  std::map<mesh::DaemonId, std::shared_ptr<Channel>> channels_;
  std::list<std::unique_ptr<Link>> newcomers_;  // oldest first
  std::list<std::unique_ptr<Link>> tunnelled_newcomers_;
  Forwarder* forwarder_ = nullptr;
  std::string refusal_;
  Time refused_at_ = Time::min();
};

}  // namespace rdzv
