// What the hosts of `exec --private`, `run --across` or `report` agree on before they can talk: a
// key, ports and the root.
//
// The key and the ports follow from the user's key or secret, and the launch's name. A daemon takes
// the first of the ports that is free, and the others find the root's by trying them all. Only a
// daemon of this launch holds the key, so no other can be taken for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/launch/job_plan.hpp"
#include "common/address.hpp"
#include "proto/key_file.hpp"

namespace rdzv::cli {

class PrivateLaunch {
 public:
  // What the launch's tasks are. A newcomer is an `exec` that joins a running launch of those.
  enum class Of : uint8_t { kExecs, kRuns, kReports, kNewcomer };

  // An empty `key_file` stands for the variable's, or else a `secret` that is long enough, or else
  // the default. Throws Error.
  PrivateLaunch(const JobPlan& plan, Of tasks, const std::string& key_file,
                std::string_view secret = {});

  // The same for all tasks of the launch, and for no other launch or user.
  std::string keeper_id() const;
  // The name of the job in which the tasks wait for each other, and what to add to its timeout.
  std::string tasks_job() const { return member_.job + (tasks_ == Of::kRuns ? "+run" : "+exec"); }
  std::string about_missing_tasks() const;
  // Then its daemon needs no key and opens no port.
  bool is_on_one_host() const { return ports_.empty(); }
  bool is_newcomer() const { return tasks_ == Of::kNewcomer; }
  bool has_other_tasks() const { return !is_newcomer() && member_.size > 1; }
  // Whether a job of that size has ranks beside the launch's own tasks.
  bool is_outgrown_by(uint32_t size) const { return tasks_ == Of::kExecs && size > member_.size; }
  Duration timeout() const { return timeout_; }

  // Makes the user's key if there is none yet. Throws Error.
  ClusterKey key() const;
  const std::vector<uint16_t>& ports() const { return ports_; }

  // Where no root is known, as under mpirun, rank 0 leaves its host's name and addresses beside the
  // key while the launch starts.
  class RootNote {
   public:
    explicit RootNote(const PrivateLaunch& launch);  // throws Error
    RootNote(const RootNote&) = delete;
    RootNote& operator=(const RootNote&) = delete;
    ~RootNote();

   private:
    std::string path_;  // empty if this task leaves none
  };

  // What the looks for the root's daemon have met so far.
  struct Absence {
    Error error;                    // to report if it stays away
    std::vector<std::string> note;  // kept, since rank 0 removes it when it gives up
    Time noted;
    std::string latest;
    std::string earlier;  // such as a wrong key, at a daemon that has since given up
  };
  // One look, through the local daemon. A newcomer looks for the present root. Throws Error.
  std::optional<HostPort> find_root(const std::string& socket, Absence& absence) const;

 private:
  std::optional<HostPort> find_present_root(const std::string& socket, Absence& absence) const;
  std::string about_secrets() const;
  std::string note_path() const;
  std::vector<std::string> read_note() const;
  std::vector<std::string> spellings_of_root(Absence& absence) const;
  RankSet ranks_on(const std::string& host) const;

  Of tasks_;
  MeshRank member_;
  Duration timeout_;
  std::string id_;
  std::string key_file_;
  std::string secret_;  // if it stands in for the key file
  std::vector<uint16_t> ports_;
};

}  // namespace rdzv::cli
