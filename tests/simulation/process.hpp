// A rank's program, on the library's own Participant. It makes its calls one after another, and
// exits after the last or at the first error, unless its script has it try again or ask for a
// successor.
//
// Its place in a successor or a subgroup is another Process with the same pid.
#pragma once

#include "client/library/participant.hpp"
#include "tests/simulation/watcher.hpp"

namespace rdzv::sim {

struct Split {
  size_t call = 0;  // which of the job's calls it takes the place of
  uint32_t colors = 1;
  bool shuffles = false;         // the order is reversed, and every fifth rank has no color
  std::vector<Operation> calls;  // of the subgroup
  std::optional<size_t> held_before;

  int64_t color_of(Rank rank) const {
    return shuffles && rank % 5 == 4 ? RDZV_NO_COLOR : int64_t{rank % colors};
  }
  int64_t key_of(Rank rank) const { return shuffles ? -int64_t{rank} : 0; }
};

struct Script {
  Uid uid = 1000;
  std::variant<MeshRank, PairwiseRank> member;
  std::vector<Operation> calls;
  Duration timeout = kDefaultTimeout;
  Duration longest_pause = 0us;       // between calls
  bool stays = false;                 // in the job when it has no more to do, until it is killed
  std::optional<Operation> recovery;  // what it calls after an error
  Duration checkpoint = 0us;          // how long it is busy before that
  bool enters = false;                // as a newcomer
  bool takes_any_rank = false;
  bool evicts = false;                // in a shrink
  Intake intake;                      // of each grow
  std::optional<size_t> held_before;  // it makes that call only once it is released
  uint32_t pid = 0;                   // 0 for a new process
  uint32_t local_size = 0;            // if its launcher tells it
  std::string digest;                 // of its secret
  std::string step;                   // the label of its first call
  bool labels = false;                // each later call has one too
  bool retries = false;               // a first call that has failed
  bool watches = false;               // for losses, from when it has a roster
  std::optional<Split> split;
  std::function<void(Script&)> revise_for_successor;
};

class Process {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Gives the call's parts, unless it is a split.
    virtual std::vector<Part> on_call(const Process& process) = 0;
    // A barrier has no table.
    virtual void on_result(const Process& process, const SharedTable& table) = 0;
    virtual void on_roster(const Process& /*process*/) {}
    virtual void on_subgroup(const Process& /*process*/, const Place* /*subgroup*/) {}
    // A newcomer has no `parent`.
    virtual void on_successor(const Process& /*process*/, const Roster* /*parent*/,
                              const Roster& /*successor*/) {}
    virtual void on_error(const Process& /*process*/, const Error& /*error*/) {}
    virtual void on_losses(const Process& /*process*/) {}
  };
  // Makes the Process for a script, in the place that `parent` has been given.
  using Offspring =
      std::function<Process&(Script, const Process& parent, std::shared_ptr<const Place> place)>;

  Process(World& world, Network& network, Node& node, HostId host, Observer& observer,
          Script script, const Process* parent = nullptr, std::shared_ptr<const Place> place = {});

  void start();
  // Also in every other job that it is in.
  void kill();
  // The call under way.
  void cancel();
  void hold_before(size_t call) { script_.held_before = call; }
  void release();
  // It must have its roster.
  void watch();

  const Script& script() const { return script_; }
  HostId host() const { return host_; }
  Rank rank() const { return participant_.rank(); }
  uint32_t size() const { return participant_.size(); }
  bool pairwise() const { return participant_.is_pairwise(); }
  // All that sets its job apart from the user's others.
  const std::string& job_name() const { return job_name_; }
  std::string title() const;
  // So also the number of the call under way.
  size_t completed() const { return completed_; }
  Operation operation() const { return script_.calls.at(completed()); }
  bool splits() const { return script_.split && script_.split->call == completed(); }
  bool is_calling() const { return participant_.is_calling(); }
  bool ended() const { return ended_; }
  Time called_at() const { return called_at_; }
  Time ended_at() const { return ended_at_; }
  // Since the last call that completed.
  const std::vector<Error>& errors() const { return errors_; }
  // The latest.
  std::optional<Error> error() const;

  const Roster* roster() const { return place_ ? &place_->roster() : nullptr; }
  bool has_committed() const { return link_.saw_successor(); }
  const Watcher* watcher() const { return watcher_.get(); }

  std::function<void()> on_exit;
  Offspring offspring;
  Process* next = nullptr;  // the same process in the successor
  Process* subgroup = nullptr;

 private:
  void call();
  void recover();
  void begin(const std::function<void()>& start);
  void drive(const std::function<void()>& step);
  void poll();
  void note_place();
  void on_result();
  void on_successor(std::shared_ptr<const Place> place);
  void fail(const Error& error);
  void exit();
  void later(Duration delay, void (Process::*step)());

  World& world_;
  Network& network_;
  Node& node_;
  HostId host_;
  Observer& observer_;
  Script script_;
  ClientLink link_;
  Participant participant_;
  std::string job_name_;
  std::shared_ptr<const Place> place_;
  std::unique_ptr<Watcher> watcher_;
  Process* origin_ = nullptr;  // the job that this subgroup was split from
  size_t completed_ = 0;
  bool recovering_ = false;
  bool ended_ = false;
  Time called_at_;
  Time ended_at_;
  Time alarm_;
  std::vector<Error> errors_;
};

}  // namespace rdzv::sim
