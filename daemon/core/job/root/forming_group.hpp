// The root's record of a job that has not started: who holds each rank, who contends for one, and
// why others have gone. It forms when every rank is held from a host that answers. Once empty, it
// stays for a minute, so that a rank which comes late learns what became of the others. Launches
// that share a name but differ in their evidence have a group each.
#pragma once

#include <list>
#include <map>

#include "daemon/core/job/root/expectation.hpp"
#include "daemon/core/job/root/launch_evidence.hpp"
#include "daemon/core/job/root/leftovers.hpp"
#include "daemon/core/job/root/root_parts.hpp"
#include "daemon/core/job/root/script_progress.hpp"
#include "daemon/core/job/root/tally.hpp"
#include "daemon/core/report/near_misses.hpp"

namespace rdzv {

class FormingGroup {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Both are queued news, and end the group.
    virtual void on_formed(const FormingGroup* group, std::shared_ptr<const Lineup> lineup) = 0;
    virtual void on_expired(const FormingGroup* group, const mesh::JobName& name) = 0;
    virtual std::vector<FormingGroup*> named(const mesh::JobName& name) = 0;
    // Whether that user has so many groups that an empty one should not stay.
    virtual bool is_crowded(Uid uid) const = 0;
  };

  FormingGroup(const RootParts& parts, NearMisses& near_misses, Owner& owner, mesh::JobName name);

  const LaunchEvidence& evidence() const { return evidence_; }
  // Turns the ranks away, since some of them may belong to the launch that has those clues.
  void doubt(const Clues& other);
  // For ranks that may be of this launch or of that one.
  Error either_or(const FormingGroup& other) const;

  void claim(mesh::DaemonId host, const std::vector<mesh::Claim>& claims, const Clues& clues);
  void withdraw(mesh::DaemonId host, const mesh::Seat& seat, mesh::Departure departure);
  void vouch(mesh::DaemonId host, const mesh::Seat& seat);
  void expect(const Bytes& placement);
  void ask(mesh::DaemonId host, const mesh::Ask& question);
  void lose(mesh::DaemonId host, const std::string& reason);
  void cancel(const Error& why);

  bool empty() const { return holders_.empty(); }
  JobStatus status();

 private:
  struct Holder {
    mesh::DaemonId host;
    mesh::Claim claim;
    Time started_by;  // see Leftovers
  };
  struct Absence {
    std::shared_ptr<const std::string> cause;
    std::string host;
    Findings::Blame blame;
    uint64_t attempt;
  };
  struct Presence {
    Peers::Pin pin;
    std::string name;
    size_t claims = 0;
  };
  struct SharedError {
    Charge charge;
    Error error;
  };
  struct Refusal {
    mesh::DaemonId host;
    mesh::Seat seat;
    std::shared_ptr<const SharedError> why;
  };
  struct Question {
    uint64_t serial = 0;
    bool at_deadline = false;
    uint64_t known = 0;
  };
  using Cause = std::shared_ptr<const std::string>;

  // In forming_group.cpp: who holds which rank.
  void admit(const Holder& newcomer);
  void contend(const Holder& contender);
  void challenge();
  void renew(Holder& known, const Holder& again);
  void open(uint32_t size);
  void seat(const Holder& holder);
  std::optional<Error> too_late(const Holder& holder) const;
  void turn_away_stragglers(const char* absence);
  void end_absence(Rank rank);
  void unseat(Rank rank, const Cause& cause, Findings::Blame blame);
  void promote(Rank rank);
  std::shared_ptr<const SharedError> share(const Error& error);
  void refuse(const Holder& holder, std::shared_ptr<const SharedError> why);
  void send_refusal();
  void refuse_all(const Error& error, const Holder* newcomer = nullptr);
  void give_verdict();
  void enter(mesh::DaemonId host);
  void exit(mesh::DaemonId host);
  void changed();
  void try_form();
  Cause remember(std::string cause);

  // In forming_diagnosis.cpp: why it has not formed.
  Error duplicate(const Holder& holder, const Holder& contender) const;
  Error sizes_differ(const Holder& newcomer) const;
  std::string tell_of(const FormingGroup& other, const RankSet& missing) const;
  mesh::JobName full_name() const;
  void investigate();
  void answer();
  const mesh::Diagnosis& diagnose();
  mesh::Diagnosis make_diagnosis() const;
  std::optional<RankSet> latecomers() const;
  std::optional<Sighting> sighting() const;

  Time now() const { return parts_.net.scheduler.now(); }
  const Settings& settings() const { return parts_.net.self.settings; }

  const RootParts parts_;
  NearMisses& near_misses_;
  Owner& owner_;
  const mesh::JobName name_;
  const std::string quota_key_;
  NearMisses::Entry listed_;
  std::optional<Holding> holding_;
  Charge charge_;

  uint64_t attempt_ = 0;  // counts the times that a rank has come to the empty group
  Time opened_at_;
  Tally tally_;  // of the holders
  LaunchEvidence evidence_;
  ScriptProgress scripts_;
  Leftovers leftovers_;
  bool investigating_ = false;
  std::map<Rank, Holder> holders_;
  std::multimap<Rank, Holder> contenders_;  // for each rank, the oldest first
  std::map<Rank, Absence> absences_;
  std::map<mesh::DaemonId, Presence> hosts_;
  std::optional<Error> verdict_;  // that the latest attempt's ranks made different calls
  std::shared_ptr<const JobRecord> earlier_;  // a job of this name that started before
  uint64_t earlier_bytes_ = 0;
  Bytes placement_;  // until it is decoded
  std::unique_ptr<Expectation> expectation_;
  std::list<Refusal> refusals_;  // that have yet to be sent
  std::map<mesh::DaemonId, Question> questions_;
  CachedDiagnosis diagnosis_;

  Task form_;
  Task challenge_;
  Task judge_;
  Task refuse_;
  Task investigate_;
  Task answer_;
  Task expire_;
};

}  // namespace rdzv
