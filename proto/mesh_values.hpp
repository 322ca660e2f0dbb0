// What the messages of the mesh protocol are made of.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "proto/job.hpp"

namespace rdzv::mesh {

using DaemonId = uint64_t;   // new at each start; never 0
using JobId = uint64_t;      // chosen by the root when the job starts; never 0
using Round = uint32_t;      // a job's calls, counted from 0
using HostIndex = uint32_t;  // a job's hosts, ordered by their lowest rank

constexpr size_t kMostAddresses = 16;  // that a daemon lists of its own

struct Daemon {
  DaemonId id = 0;
  std::string name;
  std::vector<Address> addresses;
  uint32_t boot = 0;  // changes whenever its host starts; 0 if it is not known
  // "node1:7477"
  std::string label() const {
    return HostPort{name, addresses.empty() ? uint16_t{0} : addresses[0].port}.text();
  }
  static void fields(auto& self, auto& visit) {
    visit(self.id, self.name, self.addresses, self.boot);
  }
};

// Identifies a job that has not started, at one root. The name may hold a step.
struct JobName {
  Uid uid = 0;
  std::string job;
  // No part of the name. In a message about a job that is forming, it says which launch is meant.
  std::string evidence;
  bool operator==(const JobName& other) const { return uid == other.uid && job == other.job; }
  bool operator<(const JobName& other) const {
    return std::tie(uid, job) < std::tie(other.uid, other.job);
  }
  static void fields(auto& self, auto& visit) { visit(self.uid, self.job, self.evidence); }
};

struct Arrival {
  Rank rank = 0;
  Operation operation = Operation::kExchange;
  uint64_t bytes = 0;
  std::string step;          // in a later round
  std::optional<Part> part;  // the payload, if it rides
  std::optional<Intake> intake;
  uint64_t evicts_in_ms = 0;  // of a shrink; 0 for never
  static void fields(auto& self, auto& visit) {
    visit(self.rank, self.operation, self.bytes, self.step, self.part, self.intake,
          self.evicts_in_ms);
  }
};

struct Claim {
  Arrival arrival;
  uint32_t size = 0;
  Ticket ticket = 0;
  uint32_t pid = 0;
  bool has_placement = false;
  uint64_t elapsed_ms = 0;  // as in the rank's Call, so it grows each time that the rank reconnects
  uint32_t pid_space = 0;
  CommandCount command;
  std::optional<LaunchAge> age;
  static void fields(auto& self, auto& visit) {
    visit(self.arrival, self.size, self.ticket, self.pid, self.has_placement, self.elapsed_ms,
          self.pid_space, self.command, self.age);
  }
};

struct Seat {
  Rank rank = 0;
  Ticket ticket = 0;
  static void fields(auto& self, auto& visit) { visit(self.rank, self.ticket); }
};

enum class Departure : uint8_t {
  kLeft = 0,
  kDied = 1,
  kCancelled = 2,
  kTimedOut = 3,
  kDaemonStopped = 4
};

}  // namespace rdzv::mesh
