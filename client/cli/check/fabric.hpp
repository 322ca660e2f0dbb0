// What `check` knows of a cluster. The first rank holds it all; the others only carry out trials.
//
// A *tester* is a rank on one port, and a *trial* is traffic between two testers. A *rail* is a set
// of testers that should all reach each other. Verdicts are for ports, which ranks may share.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/verbs/endpoint.hpp"
#include "proto/rank_set.hpp"

namespace rdzv::check {

using verbs::Endpoint;

// In the order of a trial. A failure at one step causes others later, at the other end too, so a
// trial is described by its earliest. Both of these travel between ranks as numbers.
enum class Step : uint8_t { kConnect, kWrite, kRead, kSend, kReceive, kPassed };

// Of two at the same step, the later in this list says more.
enum class Fault : uint8_t {
  kUntried,
  kOther,
  kSilent,      // not even a small packet was answered
  kUnresolved,  // no route or no neighbour
  kLargeLost,   // a small packet was answered, and a full one was not
  kDamaged,
  kMismatch,
  kLocal,  // this end could not set itself up
};

// What one end of a trial saw.
struct Finding {
  Step step = Step::kConnect;
  Fault fault = Fault::kUntried;
  std::string cause;
  uint64_t round_trip_ns = 0;  // 0 if it was not measured
  uint64_t kbps = 0;           // of this end's writes, likewise

  bool passed() const { return step == Step::kPassed; }
};

// A port as one rank sees it. If it has a problem, only its names are set in `address`.
struct PortFacts {
  Endpoint address = RDZV_VERBS_ENDPOINT_INIT;
  std::string state;  // "ACTIVE", "DOWN" and so on, or "ABSENT"
  std::string problem;
  std::string pci_address;
  std::string model;
  std::string firmware;
  uint32_t rate_mbps = 0;
  uint32_t fabric = 0;  // equal for ports whose datagrams reach each other; 0 if it is not known
  bool near = true;
  bool emulated = false;
  bool wanted = true;     // --device does not leave it out
  bool required = false;  // --device names it

  std::string name() const;  // "mlx5_0:1"
};

struct Inventory {
  std::string host;
  std::string problem;  // why a job could use no port here
  std::vector<PortFacts> ports;
  // The rest names ports by their *slot*, which is their index there.
  std::vector<uint32_t> culprits;        // those that the problem is about
  std::optional<uint32_t> first_choice;  // what a job would take if all ports reached each other
  std::optional<uint32_t> chosen;        // what it takes
  bool listed = false;                   // the user's list of devices leaves it no other
  std::string refusal;                   // why a job gets no ports; only the leader's has it
  std::string warning;
};

enum class Verdict : uint8_t {
  kOk,
  kUntested,
  kDown,
  kAbsent,
  kUnusable,
  kMismatch,
  kUnreachable,
  kCorrupt,
  kSlow,
  kCutOff,
  kSuspect,
};

// The word in the JSON.
const char* verdict_name(Verdict verdict);

using Counters = std::map<std::string, uint64_t>;

struct Port {
  std::string host;
  PortFacts facts;
  std::optional<size_t> tester;  // the one that stands for it, if any uses it
  bool astray = false;           // its datagrams did not reach the rest of its rail
  std::string reached_rail;      // but those of this one

  Verdict verdict = Verdict::kUntested;
  bool blamed = false;  // the fault is known to lie with this port
  std::string detail;
  std::string advice;
  std::vector<std::string> warnings;
  Counters risen;
  uint64_t kbps = 0;  // the best that it showed in both directions

  std::string label() const;  // "node1 mlx5_0:1"
  // Whether it fails the check.
  bool is_faulty() const;
};

struct Tester {
  Rank rank = 0;
  std::string host;
  std::optional<size_t> port;
  uint32_t slot = 0;  // of that port in its rank's inventory
  size_t rail = 0;
  std::string problem;  // why it can take part in no trial
};

struct Rail {
  std::string name;  // empty if it is simply the ports that a job would use
  std::vector<size_t> testers;
  uint64_t usual_kbps = 0;
  uint64_t least_kbps = 0;  // a slower pair is an outlier
};

enum class Kind : uint8_t { kReach, kSpeed };

struct Trial {
  std::array<uint32_t, 2> testers{};
  Kind kind = Kind::kReach;
  bool retest = false;
  std::array<Finding, 2> found{};

  // The end whose finding describes the trial.
  size_t witness() const;
  const Finding& finding() const { return found[witness()]; }
  bool passed() const { return finding().passed(); }
  // Whether it says anything of the way between the two ports.
  bool is_conclusive() const;
  uint64_t kbps() const { return std::min(found[0].kbps, found[1].kbps); }
};

// How many pairs were tried, out of how many there are.
struct Coverage {
  uint64_t tried = 0;
  uint64_t possible = 0;
};

struct Fabric {
  bool all_devices = false;
  size_t host_count = 0;
  std::vector<Port> ports;
  std::vector<Tester> testers;  // in the order of their ranks
  std::vector<Rail> rails;
  std::vector<Trial> trials;
  Coverage reach;
  std::optional<Coverage> speed;
  std::vector<std::string> mismatches;
  bool tried_others = false;       // trials beside these failed, so any port may have had to retry
  std::string refusal;             // of connect_all
  std::vector<std::string> notes;  // they do not fail the check
  RankSet missing;
  std::string missing_message;

  bool can_run(const Trial& trial) const;
  // The trial's two ports, if it tested the fabric. Between ranks of one host it may not have, so
  // that counts only in a job that has no other host.
  std::optional<std::array<size_t, 2>> ports_tested(const Trial& trial) const;
  size_t rail_of(size_t port) const { return testers[ports[port].tester.value_or(0)].rail; }
  Trial trial_between(size_t port, size_t partner, Kind kind) const;
  void add_retest(Kind kind, size_t port, size_t partner);
};

// "1.25 Gb/s" or "980 Mb/s".
std::string format_bandwidth(uint64_t kbps);
// "a, b, c and 12 more".
std::string some_of(const std::vector<std::string>& names, size_t most = 4);

// The value that is there most often, and of those the greatest.
template <class T>
T most_common(const std::vector<T>& values) {
  std::map<T, size_t> counts;
  for (const T& value : values) counts[value]++;
  std::pair<size_t, T> best{};
  for (const auto& [value, count] : counts) best = std::max(best, {count, value});
  return best.second;
}

}  // namespace rdzv::check
