// Checks agreement at each result, which is the only step that can break it. Every call gives
// payloads that no other call gives, so a result shows exactly which calls it was made of.
// It also checks that a job has at most one successor, that the members of a successor or a
// subgroup hold the same view of it, and that no live rank is reported to have gone.
#pragma once

#include <unordered_map>

#include "tests/simulation/process.hpp"

namespace rdzv::sim {

class Referee : public Process::Observer {
 public:
  explicit Referee(World& world) : world_(world) {}

  std::vector<Part> on_call(const Process& process) override;
  void on_result(const Process& process, const SharedTable& table) override;
  void on_roster(const Process& process) override;
  void on_subgroup(const Process& process, const Place* subgroup) override;
  void on_successor(const Process& process, const Roster* parent, const Roster& next) override;
  void on_losses(const Process& process) override;
  void on_error(const Process& process, const Error& error) override;

  uint64_t results() const { return results_; }

  std::function<void()> after_call;
  // The pairwise protocol has no round number, so it keeps rounds apart only while no rank fails.
  bool pairwise_rounds_can_mix = false;
  bool expects_evictions = false;  // so a rank may count as gone while it lives
  std::optional<Uid> excused;      // a user whose jobs are not judged
  size_t least_padding = 0;        // of each payload

 private:
  // By rank. Null where it is not known yet.
  struct Call;
  using Company = std::vector<const Call*>;

  struct Call {
    const Process* process;
    size_t round;
    size_t padding;
    const Call* first;  // of that attempt at its job, so it stands for the member
    Company company;    // the calls that some result has shown it with
  };

  bool judges(const Process& process) const { return process.script().uid != excused; }
  std::string payload(size_t serial, Rank destination) const;
  Company identify(const Process& process, const Rope& table) const;
  void check_barrier(const Process& process) const;
  static bool merge(Company& known, const Company& seen);

  World& world_;
  std::deque<Call> calls_;  // by serial
  std::unordered_map<const Call*, size_t> serial_of_;
  std::unordered_map<const Process*, size_t> latest_call_;
  std::unordered_map<const Call*, Company> members_;         // by first call
  std::unordered_map<mesh::JobId, mesh::JobId> successors_;  // by parent
  std::unordered_map<mesh::JobId, std::string> rosters_;
  std::map<std::pair<mesh::JobId, Rank>, const Process*> seated_;
  uint64_t results_ = 0;
};

}  // namespace rdzv::sim
