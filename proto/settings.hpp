// The daemon's settings, with their defaults. Each member is a key of the configuration file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/duration.hpp"
#include "proto/job.hpp"

namespace rdzv {

// The values are syslog's.
enum class LogLevel : uint8_t { kError = 3, kWarning = 4, kInfo = 6, kDebug = 7 };

// The topic of the log's lines on jobs that start and end, of which it lets more through.
constexpr std::string_view kJobTopic = "job";

struct PortRange {
  uint16_t first = 1024;
  uint16_t last = 65535;

  bool contains(uint16_t port) const { return port >= first && port <= last; }
};

struct Settings {
  std::string socket = kDefaultSocket;
  // Each host is an address, a network or an interface. Empty: every address, on kDefaultPort.
  std::vector<HostPort> listen;
  std::string key_file;
  bool insecure = false;
  std::string name;  // empty: the host name
  HostPort default_root;
  std::vector<Subnet> allow;  // empty: every network
  bool pairwise = true;
  PortRange pairwise_ports;
  LogLevel log_level = LogLevel::kInfo;

  uint64_t max_payload = 16ULL << 20;  // what one rank gives to one call
  uint64_t max_result = 1ULL << 30;
  uint32_t max_ranks = kDefaultMaxRanks;  // at most kLargestJob
  uint32_t max_json_depth = 128;          // at most 1024
  uint32_t max_job_name = 255;            // at most 4096

  uint32_t max_user_connections = 4096;
  uint32_t max_user_jobs = 1024;
  std::optional<uint64_t> max_user_memory;  // unset: 4 GiB, or less if the daemon may not use that

  Duration peer_timeout = 10s;   // silence after which a host counts as lost
  Duration idle_timeout = 5min;  // after which an unused link is closed
  Duration history_time = 10min;
  uint64_t history_memory = 64ULL << 20;
  uint64_t relay_limit = 16 << 20;  // the most that a root sends to relay a small result; 0: never
  uint32_t radix = 4;               // 2 to 64
};

}  // namespace rdzv
