// The lasting jobs that have this daemon as their root, and the processes that apply for their lost
// ranks. It hands each message from a host to the right one. For a job that it does not know, it
// holds the hosts' reports while it asks one of them for the roster.
#pragma once

#include "daemon/core/group/census.hpp"

namespace rdzv {

class Censuses : Census::Owner {
 public:
  using Resumed = std::function<void(std::shared_ptr<const View>, const Tally&)>;

  Censuses(const RootParts& parts, Resumed resumed) : parts_(parts), resumed_(std::move(resumed)) {}

  // For a job's first session.
  void open(const View& view);

  void handle(mesh::DaemonId from, const mesh::Attend& message) { attend(from, message, ""); }
  void handle(mesh::DaemonId from, const mesh::AttendWithSecret& message) {
    attend(from, message.report, message.digest);
  }
  void handle(mesh::DaemonId from, const mesh::Cancel& message);
  void handle(mesh::DaemonId from, const mesh::Found& message);
  void handle(mesh::DaemonId from, const mesh::Apply& message);
  void handle(mesh::DaemonId from, const mesh::Ask& message);
  void on_lost(const PeerLoss& loss);
  // Drops them all. Their hosts report to the next daemon here.
  void stop();

  // Those that a host attends.
  void for_each(Uid asker, const std::function<void(Census&)>& visit);

 private:
  using Key = std::pair<Uid, mesh::JobId>;
  struct Unknown {
    Unknown(Censuses& all, const Key& key);
    std::map<mesh::DaemonId, mesh::AttendWithSecret> reports;
    std::map<mesh::DaemonId, Peers::Pin> staying;  // of those, the hosts that can be asked
    mesh::DaemonId asked = 0;
    Time since;
    Charge charge;
    Task ask;
  };
  struct Candidate : Applicant {
    Peers::Pin pin;
    Charge charge;
  };
  using Candidates = std::map<std::tuple<mesh::JobName, Rank, Ticket>, Candidate>;

  void on_resumed(std::shared_ptr<const View> view, const Tally& tally) override;
  void on_expired(Uid uid, mesh::JobId job) override;
  const Applicant* applicant_for(const mesh::JobName& name, uint32_t size,
                                 Rank rank) const override;

  void attend(mesh::DaemonId from, const mesh::Attend& message, const std::string& digest);
  void pass(Census& census, mesh::DaemonId from, const mesh::Attend& message,
            const std::string& digest);
  void refuse(mesh::DaemonId host, const Key& key, const Error& error);
  void ask_for_roster(Key key);
  void restore(mesh::DaemonId from, const mesh::Attend& message, const std::string& digest);
  void admit_newcomers(const Census& census);
  mesh::Diagnosis explain(const mesh::Apply& application);
  Census* find(Uid uid, mesh::JobId job);
  // Of that user.
  void for_each_named(const mesh::JobName& name, const std::function<void(Census&)>& visit);

  const RootParts parts_;
  Resumed resumed_;
  std::map<Key, Census> jobs_;
  std::map<Key, Unknown> unknown_;
  Candidates applicants_;
  bool stopping_ = false;
};

}  // namespace rdzv
