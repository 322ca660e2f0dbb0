// The jobs that have started with this daemon as their root, and the processes that apply to
// enter them. It hands each message from a host to the right one. For a job that it does not know,
// it holds the hosts' states while it asks one of them for the roster.
#pragma once

#include "daemon/core/job/root/root_job.hpp"
#include "daemon/core/report/bans.hpp"

namespace rdzv {

class RootJobTable : RootJob::Owner {
 public:
  RootJobTable(const RootParts& parts, Bans& bans)
      : parts_(parts),
        bans_(bans),
        offers_(parts, [this](const Offer& offer) { return is_in_doubt(offer); }) {}

  void start(const std::shared_ptr<const Lineup>& lineup);

  template <class Message>
  requires requires(RootJob& job, const Message& message) { job.handle(0, message); }
  void handle(mesh::DaemonId from, const Message& message) {
    if (RootJob* job = find(message.uid, message.job)) job->handle(from, message);
  }
  void handle(mesh::DaemonId from, const mesh::HostState& message);
  void handle(mesh::DaemonId from, const mesh::Cancel& message);
  void handle(mesh::DaemonId from, const mesh::Apply& message);
  void handle(mesh::DaemonId from, const mesh::Retract& message) {
    offers_.retract(from, message.name, message.ticket);
  }
  void handle(mesh::DaemonId from, const mesh::Moved& message);
  void handle(mesh::DaemonId from, const mesh::Ask& message);
  void on_lost(const PeerLoss& loss);
  // Their hosts report to the next daemon here.
  void stop();
  bool drained() const;

  // Those that a host attends.
  void for_each(Uid asker, const std::function<void(RootJob&)>& visit);

 private:
  using Key = std::pair<Uid, mesh::JobId>;
  struct Unknown {
    Unknown(RootJobTable& all, const Key& key);
    std::map<mesh::DaemonId, mesh::HostState> states;
    std::map<mesh::DaemonId, Peers::Pin> staying;  // of those, the hosts that can be asked
    mesh::DaemonId asked = 0;
    Time since;
    Charge charge;
    Task ask;
  };

  void on_expired(Uid uid, mesh::JobId id) override;

  void pass(RootJob& job, mesh::DaemonId from, const mesh::HostState& message);
  void refuse(mesh::DaemonId host, const Key& key, const Error& error);
  void ask_for_roster(Key key);
  void restore(mesh::DaemonId from, const mesh::HostState& message);
  bool is_in_doubt(const Offer& offer);
  bool send_on(const Offer& offer, bool or_back);
  mesh::Diagnosis explain(const Offer& offer);
  RootJob* find(Uid uid, mesh::JobId job);
  // Of that user.
  void for_each_named(const mesh::JobName& name, const std::function<void(RootJob&)>& visit);

  const RootParts parts_;
  Bans& bans_;
  Offers offers_;
  std::map<Key, RootJob> jobs_;
  std::map<Key, Unknown> unknown_;
  bool stopping_ = false;
};

}  // namespace rdzv
