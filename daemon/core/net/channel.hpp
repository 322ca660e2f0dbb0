// Everything between this daemon and one other. Messages arrive once and in order, over whichever
// link is up; a link that breaks is redialled, and what it lost is sent again.
//
// A channel is needed while it is pinned or has something to deliver. Only then does it ping and
// redial. It ends in one of two ways: unneeded, it is closed when idle; needed, the peer is lost
// after peer-timeout of silence, or sooner on proof that its daemon is gone. If the peer turns out
// to have forgotten the channel, both start afresh under new epochs.
//
// A channel that is held is never closed for being idle. It is silent too, but is needed whenever
// there is doubt about the peer, until that is heard: after a pin, a broken link, or a long
// silence.
//
// The link may be a tunnel. If that ends, its origin opens it again. If that fails, or the tunnel
// is slow to answer, the channel dials the peer itself.
#pragma once

#include <algorithm>
#include <memory>

#include "daemon/core/net/dialer.hpp"
#include "daemon/core/net/outbox.hpp"
#include "daemon/core/net/path_check.hpp"

namespace rdzv {

class Channel : Link::Owner {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void on_carried(Channel& channel, const Bytes& message) = 0;
    virtual void on_delivered(Channel& channel, mesh::JobId job) = 0;
    virtual void on_bundle(Channel& channel, const Address& from, mesh::Bundle&& bundle) = 0;
    // Its TCP connection has ended, and what was sent over it unnumbered may be lost.
    virtual void on_unlinked(Channel& channel) = 0;
    // The peer has dropped all that it knew of us. Bulk messages are still delivered.
    virtual void on_forgotten(Channel& channel) = 0;
    // The channel is over. There is no reason if it was merely not needed.
    virtual void on_ended(Channel& channel, const std::string& reason) = 0;
  };

  Channel(const Surroundings& net, Owner& owner, mesh::Daemon peer);

  void adopt_dialled(std::unique_ptr<Link> link);
  void adopt_accepted(std::unique_ptr<Link> link, const mesh::Resume& resume);

  void send(Outbox::Entry entry);
  void forward(mesh::Bundle bundle);
  void cancel(Uid uid, mesh::JobId job);
  void unload(Uid uid, mesh::JobId job, mesh::Round round);
  void pin();
  void unpin();
  void hold() { holds_++; }
  void release();
  // Settles the acknowledgements in both directions now.
  void ping();
  // Drops the link if the settings no longer allow its address.
  void check_allowed();
  // For one that is not needed.
  void close() { end(""); }

  const mesh::Daemon& peer() const { return peer_; }
  bool needed() const { return pins_ > 0 || in_doubt_ || !outbox_.empty(); }
  bool held() const { return holds_ > 0; }
  Time used_at() const { return used_at_; }
  // A link that ended long after the peer was last heard says nothing about when that went.
  Time silent_since() const {
    return link_ ? heard_at_ : std::clamp(link_changed_at_, heard_at_, heard_at_ + 2 * beat());
  }
  bool up() const { return link_ != nullptr; }
  bool tunnelled() const { return link_ && link_->tunnelled(); }
  // Empty unless the latest link was a tunnel from here.
  const Link::Detour& detour() const { return detour_; }
  // Whether the peer's daemon seems to be down on a host that is up.
  bool refuses() const;
  bool congested() const { return outbox_.numbered_bytes() > 2 * Outbox::kWindow; }
  bool drained() const { return outbox_.empty(); }
  // Empty while the peer answers.
  std::string problem() const;
  LinkStatus status() const;

 private:
  void on_message(Link& link, mesh::LinkMessage&& message) override;
  void on_down(Link& link, const Fault& fault) override;
  void on_resume(const mesh::Resume& resume);
  void on_carry(mesh::Carry carry);
  void on_dial_failed(const Address& address, const Fault& fault, const Link* link);

  bool take(std::unique_ptr<Link> link);
  void on_cancelled(bool was_stuck);
  void drop_link();
  void put(const mesh::LinkMessage& message, const Pace& pace = {});
  void await_answer(Duration hold);
  void forget();
  void resume();
  void transmit();
  void acknowledge(bool ping, const Pace& pace = {});
  void acknowledged(uint64_t received);
  void need();
  void doubt();
  void hear();
  void dial(Duration delay, Link::Detour detour = {});
  void check_path();
  void tick();
  void rest();
  void end(const std::string& reason);

  // Whether more than a small packet's worth has gone unacknowledged for a while.
  bool stalled() const;
  Duration beat() const { return net_.self.settings.peer_timeout / 10; }
  Duration silence() const { return net_.scheduler.now() - heard_at_; }

  const Surroundings net_;
  Owner& owner_;
  mesh::Daemon peer_;
  std::unique_ptr<Link> link_;
  std::unique_ptr<Dialer> dialer_;
  Link::Detour detour_;
  Time detoured_at_ = Time::min();
  Outbox outbox_;
  std::unique_ptr<PathCheck> path_check_;
  Time path_checked_at_ = Time::min();
  bool drops_large_ = false;

  uint64_t epoch_;
  uint64_t peer_epoch_ = 0;
  bool in_step_ = false;  // whether what comes over the link belongs to these epochs
  uint64_t received_ = 0;
  size_t unacknowledged_bytes_ = 0;

  size_t pins_ = 0;
  size_t holds_ = 0;
  bool in_doubt_ = false;
  Time heard_at_;  // or when it became needed, if that is later
  Time used_at_;
  Time progress_at_;  // of the latest acknowledgement, or when there was first need of one
  Time link_changed_at_;
  bool had_link_ = false;
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
  uint64_t messages_sent_ = 0;
  uint64_t messages_received_ = 0;
  Task tick_;
  Task ack_;
  Task impatience_;
};

}  // namespace rdzv
