// What a daemon tells about itself.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/job.hpp"
#include "proto/losses.hpp"

namespace rdzv {

inline bool may_see(Uid asker, Uid owner) { return asker == 0 || asker == owner; }

enum class JobState : uint8_t { kWaiting = 0, kExchanging = 1, kIdle = 2, kDone = 3, kFailed = 4 };

// A rank that is connected to its daemon.
struct RankProcess {
  Rank rank = 0;
  uint32_t pid = 0;  // 0 if the daemon's PID namespace does not hold it
  static void fields(auto& self, auto& visit) { visit(self.rank, self.pid); }
};

// A process that waits to be taken into a job.
struct Newcomer {
  std::string host;
  uint32_t pid = 0;
  std::optional<Rank> rank;  // that it would replace
  static void fields(auto& self, auto& visit) { visit(self.host, self.pid, self.rank); }
};

struct JobStatus {
  std::string name;  // any bytes: pass it through printable() or json::string()
  Uid uid = 0;
  bool pairwise = false;
  uint32_t size = 0;
  std::string root;
  JobState state = JobState::kWaiting;
  uint64_t age_ms = 0;  // in this state
  uint32_t rounds = 0;  // completed
  RankSet local_ranks;
  RankSet missing;
  std::string detail;  // why it waits or failed
  std::string step;    // of the call under way, or else of the latest
  Losses lost;
  bool has_secret = false;
  std::vector<RankProcess> processes;  // in the order of their ranks
  std::vector<Newcomer> newcomers;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.uid, self.pairwise, self.size, self.root, self.state, self.age_ms,
          self.rounds, self.local_ranks, self.missing, self.detail, self.step, self.lost,
          self.has_secret, self.processes, self.newcomers);
  }
};

struct LinkStatus {
  std::string peer;
  std::string address;
  bool up = false;
  uint64_t idle_ms = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  std::string detail;          // why it is down
  bool tunnelled = false;      // it runs through other daemons, and is no TCP connection
  uint64_t messages_sent = 0;  // over TCP connections, so a bundle counts once
  uint64_t messages_received = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.peer, self.address, self.up, self.idle_ms, self.bytes_sent, self.bytes_received,
          self.detail, self.tunnelled, self.messages_sent, self.messages_received);
  }
};

// A store that is open on this host, or else has its root here.
struct StoreStatus {
  std::string name;  // any bytes, like a job's
  Uid uid = 0;
  bool of_job = false;
  std::string root;
  uint64_t handles = 0;  // open on this host
  uint64_t cached = 0;   // keys and absences, on this host
  std::string detail;    // what is wrong
  bool rooted = false;   // here, so that what follows is known
  uint64_t hosts = 0;
  uint64_t keys = 0;
  uint64_t owned = 0;
  uint64_t bytes = 0;  // of keys and values
  uint64_t revision = 0;
  uint64_t watchers = 0;
  uint64_t connections = 0;  // open or waiting
  uint64_t reads = 0;        // of keys, by hosts
  bool has_secret = false;
  bool journaled = false;  // so that its keys would survive a restart of its root

  bool operator==(const StoreStatus&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.uid, self.of_job, self.root, self.handles, self.cached, self.detail,
          self.rooted, self.hosts, self.keys, self.owned, self.bytes, self.revision, self.watchers,
          self.connections, self.reads, self.has_secret, self.journaled);
  }
};

// Inside a daemon, the name in a JobStatus or a StoreStatus holds the digest of any secret.
void hide_secret(auto& status) {
  status.has_secret = !digest_of(status.name).empty();
  status.name.resize(public_name(status.name).size());
}

enum class Security : uint8_t { kClosed = 0, kKeyed = 1, kInsecure = 2 };

struct Status {
  std::string name;
  std::string release;
  uint64_t id = 0;
  uint64_t uptime_ms = 0;
  Security security = Security::kClosed;
  std::vector<std::string> key_ids;  // public fingerprints; the first key is the one it dials with
  std::vector<Address> listening;
  HostPort default_root;
  uint64_t descriptor_limit = 0;
  std::vector<JobStatus> jobs;  // the caller's; all of them for root
  std::vector<LinkStatus> links;
  uint64_t max_payload = 0;
  std::vector<StoreStatus> stores;  // the caller's; all of them for root
  bool draining = false;
  std::string restart_due;  // why, if one is

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.release, self.id, self.uptime_ms, self.security, self.key_ids,
          self.listening, self.default_root, self.descriptor_limit, self.jobs, self.links,
          self.max_payload, self.stores, self.draining, self.restart_due);
  }
};

// Whether another host's daemon answers.
struct HostStatus {
  bool answers = false;
  std::string name;     // as it calls itself
  std::string release;  // if it answers
  std::string problem;  // if not: the cause, and its remedy

  static void fields(auto& self, auto& visit) {
    visit(self.answers, self.name, self.release, self.problem);
  }
};

struct Count {
  std::string label;
  uint64_t value = 0;
  static void fields(auto& self, auto& visit) { visit(self.label, self.value); }
};

// The upper bounds of the latency buckets. A last bucket takes the rest.
constexpr std::array<Duration, 12> kLatencyBounds{1ms,   2500us, 5ms, 10ms, 25ms, 100ms,
                                                  250ms, 1s,     5s,  15s,  60s,  5min};

// Nothing here names a job or a user, so anyone may read it.
struct Metrics {
  std::vector<Count> calls;       // by ranks, that succeeded: "exchange", "each", "barrier"
  std::vector<Count> failures;    // of calls, by code_name()
  std::vector<Count> refusals;    // of connections, by cause
  std::vector<uint64_t> latency;  // of calls that succeeded, by bucket; not cumulative
  uint64_t latency_sum_us = 0;
  uint64_t clients = 0;
  uint64_t jobs = 0;
  uint64_t links = 0;
  uint64_t links_made = 0;
  uint64_t mesh_bytes_sent = 0;
  uint64_t mesh_bytes_received = 0;
  uint64_t payload_memory = 0;  // charged to users
  uint64_t history_memory = 0;
  uint64_t resident_memory = 0;
  uint64_t log_lines_dropped = 0;
  uint64_t waiting_jobs = 0;    // in which a local rank has a call under way
  uint64_t oldest_wait_ms = 0;  // of those calls
  std::string release;
  std::vector<std::string> key_ids;
  bool draining = false;
  bool restart_due = false;
  uint64_t stores = 0;  // whose root is here
  uint64_t store_keys = 0;
  uint64_t store_bytes = 0;
  uint64_t store_writes = 0;
  uint64_t stores_lost = 0;
  uint64_t journal_bytes = 0;
  uint64_t journal_failures = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.calls, self.failures, self.refusals, self.latency, self.latency_sum_us, self.clients,
          self.jobs, self.links, self.links_made, self.mesh_bytes_sent, self.mesh_bytes_received,
          self.payload_memory, self.history_memory, self.resident_memory, self.log_lines_dropped,
          self.waiting_jobs, self.oldest_wait_ms, self.release, self.key_ids, self.draining,
          self.restart_due, self.stores, self.store_keys, self.store_bytes, self.store_writes,
          self.stores_lost, self.journal_bytes, self.journal_failures);
  }
};

}  // namespace rdzv
