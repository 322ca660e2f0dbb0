// Who and where this daemon is. The parts of the core only read it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proto/mesh.hpp"
#include "proto/settings.hpp"
#include "proto/status.hpp"

namespace rdzv {

// What the shell has found out about the surroundings.
struct Machine {
  Security security = Security::kClosed;
  std::vector<std::string> key_ids;
  std::vector<Address> listening;
  std::vector<Address> interfaces;
  uint64_t descriptor_limit = 0;
  std::function<uint64_t()> resident_memory = [] { return 0; };
  uint64_t memory_limit = UINT64_MAX;  // the most that this process may use
  uint64_t log_lines_dropped = 0;
  std::optional<Uid> ambiguous_uid;  // what the kernel reports for every user that it cannot map
  Uid own_uid = 0;
  bool is_private = false;  // it serves one launch, as do all the daemons that it meets
  std::function<std::string()> restart_due = [] { return ""; };  // why, if one is
  uint32_t pid_space = 0;  // tells this PID namespace from others; 0 if it is not known
  std::function<bool(uint32_t pid)> has_ended;     // for any thread; false if it cannot tell
  std::function<uint64_t(uint32_t pid)> start_of;  // of a process; 0 if it cannot tell
  std::function<uint64_t()> start_of_next;         // the same for a process that would start now
  uint32_t boot = 0;       // changes whenever the host starts; 0 if it is not known
  Duration to_calendar{};  // added to the core's time, it gives the time since 1970; never falls
};

struct Self {
  const std::string& name() const { return settings.name; }
  // The port that is meant where a host is named without one: this daemon's own.
  uint16_t port() const;
  bool is_local(const Address& address) const;
  bool allows(const Address& address) const;
  // This daemon, as it tells others of itself.
  mesh::Daemon daemon() const;

  Settings settings;
  Machine machine;
  mesh::DaemonId id = 0;
  uint32_t fan_out = 32;  // of a tree. A test may lower it
  bool draining = false;
};

}  // namespace rdzv
