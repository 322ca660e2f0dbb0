// A lasting job at its root, for as long as any host attends. It outlives the job's sessions, and
// after a restart it is made again from a rank's roster and what the hosts report.
//
// It collects the losses and tells every host of them. When a session has been cut short by a
// daemon or a link, it starts another once every rank waits for the same round.
#pragma once

#include "daemon/core/group/succession.hpp"
#include "daemon/core/group/tally.hpp"

namespace rdzv {

class Census {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Both are queued news.
    virtual void on_resumed(std::shared_ptr<const View> view, const Tally& tally) = 0;
    virtual void on_expired(Uid uid, mesh::JobId job) = 0;
    virtual const Applicant* applicant_for(const mesh::JobName& name, uint32_t size,
                                           Rank rank) const = 0;
  };

  // With a `session`, every host attends already.
  Census(const RootParts& parts, Owner& owner, Uid uid, Roster roster, mesh::JobId session);

  void attend(mesh::DaemonId from, const mesh::Attend& message);
  void handle(const mesh::Found& message);
  void cancel(const Error& why);
  void ask(mesh::DaemonId from, const mesh::Ask& question);
  void on_lost(const PeerLoss& loss);
  void on_applicant() { changed(); }
  void on_successor(const Roster& roster);

  const mesh::JobName& name() const { return name_; }
  const Roster& roster() const { return count_.roster(); }
  const Losses& losses() const { return count_.losses(); }
  bool is_live() const { return hosts_.attending() > 0; }
  // Why an applicant for that rank has not been admitted.
  mesh::Diagnosis explain_to_applicant(Rank rank);
  JobStatus status();

 private:
  struct Report {
    mesh::JobId session = 0;  // that it has been sent, and must have seen for its calls to count
    std::optional<Time> wait_began;
    uint64_t told = 0;  // the version of the standing that it has
  };

  void forget(mesh::HostIndex host);
  void set_wait(mesh::HostIndex host, std::optional<Time> began);
  void learn(const Losses& losses, const std::optional<Error>& failure);
  void lose(mesh::HostIndex host, const std::string& reason);
  void fail(Error why);
  void evict(mesh::DaemonId host);
  void changed();
  void announce();
  Error error_for_losses() const;
  void advance();
  bool calls_fit_rounds();
  void resume(const Tally& tally);
  void answer();
  const mesh::Diagnosis& diagnose();
  mesh::Diagnosis make_diagnosis() const;
  void recharge();
  Time now() const { return parts_.net.scheduler.now(); }

  const RootParts parts_;
  Owner& owner_;
  const mesh::JobName name_;
  HeadCount count_;
  HostWatch hosts_;
  Succession succession_;
  Charge charge_;
  std::optional<Holding> holding_;
  std::vector<Report> reports_;  // by host
  std::multiset<Time> waits_;
  std::map<std::string, RankSet> verdicts_;  // on hosts, by their reason
  std::optional<Error> failure_;
  bool cancelled_ = false;  // and `failure_` says by whom
  uint64_t version_ = 1;
  uint64_t logged_ = 0;  // how many losses
  Time changed_at_;
  std::map<mesh::DaemonId, uint64_t> questions_;
  CachedDiagnosis diagnosis_;
  Task announce_;
  Task advance_;
  Task answer_;
  Task expire_;
};

}  // namespace rdzv
