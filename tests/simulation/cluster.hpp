// A cluster and its jobs, drawn from a seed, and the faults that can befall them.
#pragma once

#include "tests/simulation/referee.hpp"

namespace rdzv::sim {

struct Job {
  std::string name;
  Uid uid = 0;
  bool pairwise = false;
  HostId root = 0;
  std::vector<HostId> host_of;  // by rank
  std::vector<Operation> calls;
  Duration timeout = kDefaultTimeout;
  Duration longest_pause = 0us;
  bool knows_placement = false;
  std::optional<Operation> recovery;
  std::optional<size_t> held_before;
  std::string digest;
  std::string step;
  bool labels = false;
  bool retries = false;
  bool watches = false;
  bool stays = false;
  bool evicts = false;
  Intake intake;
  std::optional<Split> split;
  Duration longest_checkpoint = 0us;
  std::function<void(Script&)> revise_for_successor;

  uint32_t size() const { return host_of.size(); }
};

struct Style {
  // There are many hosts, every mesh job has a list of them, and trees are narrow and so deep.
  bool trees = false;
  // One root has just run a job on all hosts, so the links to it are up.
  bool warm = false;
};

class Cluster {
 public:
  Cluster(uint64_t seed, Style style, bool tracing);

  // Runs the job that `warm` speaks of.
  void warm_up();

  HostId any_host() { return world.below(nodes.size()); }
  // Jobs that are alive together differ in `slot`. Those that share it reuse a name.
  Job draw_job(size_t slot, bool pairwise);
  // A mesh job of at least two ranks.
  Job draw_shared_job();
  // By chance, has the ranks of a mesh job watch for losses, and split.
  void add_activities(Job& job);
  Script script_for(const Job& job, Rank rank);
  Process& launch(HostId host, Script script, Duration delay);
  Process& launch(const Job& job, Rank rank, Duration delay);
  // Every rank, each within `spread`.
  std::vector<Process*> launch(const Job& job, Duration spread);

  // One that may cost time, but no job.
  void cause_hiccup();
  // Any at all. It is over within `longest`.
  void cause_fault(Duration longest);
  // About how long a message takes.
  Duration hop() const;
  // Aims up to `count` faults at the moments after calls, when messages are under way.
  void ambush(uint64_t count, std::function<void()> fault);
  // As `rdma-rendezvous cancel` does on that host, for the job that this script joins, or for some
  // of its ranks.
  void cancel_job(HostId host, const Script& script, const RankSet& ranks = {});
  void restart_daemon(HostId host, Duration downtime);
  void cut_power(HostId host, Duration span);
  // Splits `side` from the other hosts.
  void partition(const std::vector<HostId>& side, Duration span);

  // These throw Violation.
  void await_ranks();
  // Lets every timer run out, and checks that the daemons then hold nothing.
  void await_rest();

  const Style style;
  World world;
  const size_t hosts;
  Network network;
  Referee referee;
  std::deque<Node> nodes;
  std::deque<Process> processes;

 private:
  Metrics metrics_of(Node& node);

  std::vector<Operation> draw_calls(bool pairwise);
  Placement list_for(const Job& job);
  Process& adopt(Process& process, Duration delay);

  // What sets apart two jobs that have one name.
  enum class Difference : uint8_t { kUser, kSecret, kStep };

  Difference difference_ =
      world.one_of({Difference::kUser, Difference::kSecret, Difference::kStep});
  std::deque<ClientLink> commands_;
  HostId usual_root_ = 0;
  uint16_t next_port_ = 10000;
};

}  // namespace rdzv::sim
