// Whether the ports of each rail reach each other, and which are at fault if not.
#include <algorithm>

#include "client/cli/check/schedule.hpp"
#include "client/cli/check/survey.hpp"
#include "client/verbs/compare.hpp"

namespace rdzv::check {
namespace {

constexpr size_t kPartners = 3;
// The second is for a port whose rail had no known good one until the first.
constexpr size_t kPasses = 2;

class Reach {
 public:
  Reach(Fabric& fabric, const Runner& run)
      : fabric_(fabric), run_(run), records_(fabric.ports.size()) {
    for (size_t port = 0; port < records_.size(); port++) records_[port].island = port;
  }

  void run() {
    find_mismatches();
    add_first_trials();
    run_from(0, fmt::format("testing pairs: {}", fabric_.reach.tried));
    for (size_t pass = 0; pass < kPasses; pass++) retest(pass);
    for (size_t port = 0; port < records_.size(); port++) {
      if (is_open(port)) judge(port);
    }
    find_unsteady_ports();
  }

 private:
  struct Record {
    size_t passed = 0;
    std::vector<size_t> failed;   // trials
    bool fails_alone = false;     // with a rank of its own host
    size_t island = 0;            // leads to a port that stands for all that are linked by passes
    bool good = false;            // on the island that has the most of its rail
    std::vector<size_t> refuted;  // its failed retests with good ports of its rail
  };

  // Whether its verdict is up to the trials.
  bool is_open(size_t port) const {
    return fabric_.ports[port].tester && fabric_.ports[port].verdict == Verdict::kUntested;
  }

  size_t island(size_t port) {
    while (records_[port].island != port)
      port = records_[port].island = records_[records_[port].island].island;
    return port;
  }

  void find_mismatches() {
    for (const Rail& rail : fabric_.rails) {
      std::vector<const Endpoint*> by_rank(fabric_.testers.back().rank + 1);
      std::vector<Port*> ports(by_rank.size());
      for (const size_t index : rail.testers) {
        const Tester& tester = fabric_.testers[index];
        if (!tester.port) continue;
        ports[tester.rank] = &fabric_.ports[*tester.port];
        by_rank[tester.rank] = &ports[tester.rank]->facts.address;
      }
      const std::optional<Error> mismatch = verbs::compare_ranks(by_rank);
      if (!mismatch) continue;
      fabric_.mismatches.push_back(mismatch->message);
      for (const Rank rank : mismatch->ranks.list()) {
        ports[rank]->verdict = Verdict::kMismatch;
        ports[rank]->blamed = 2 * mismatch->ranks.count() < rail.testers.size();
        ports[rank]->detail = mismatch->message.substr(0, mismatch->message.find(':'));
      }
    }
  }

  size_t most_rounds() const {
    std::map<Rank, size_t> ports_of_rank;
    size_t most = 1;
    for (const Tester& tester : fabric_.testers)
      most = std::max(most, ++ports_of_rank[tester.rank]);
    return std::max<size_t>(2,
                            std::min(2 * kMostPairs / fabric_.testers.size(), kMostPeers / most));
  }

  void add_first_trials() {
    const size_t most = most_rounds();
    for (const Rail& rail : fabric_.rails) {
      const size_t before = fabric_.trials.size();
      const size_t count = rail.testers.size();
      const auto add = [&](size_t a, size_t b) {
        fabric_.trials.push_back(
            {{static_cast<uint32_t>(rail.testers[a]), static_cast<uint32_t>(rail.testers[b])}});
      };
      const std::vector<Round> rounds = schedule(count, most);
      for (const Round& round : rounds) {
        for (const auto& [a, b] : round) {
          // All devices are tested for their cables, which two ports of a host may not use.
          if (!fabric_.all_devices ||
              fabric_.testers[rail.testers[a]].host != fabric_.testers[rail.testers[b]].host)
            add(a, b);
        }
      }
      if (fabric_.trials.size() == before) {
        for (size_t alone = 0; alone < count; alone++) add(alone, alone);
      }
      std::ranges::sort(fabric_.trials.begin() + before, fabric_.trials.end(), {}, &Trial::testers);
      const bool sampled = rounds.size() * (count / 2) < count * (count - 1) / 2;
      fabric_.reach.possible += sampled ? count * (count - 1) / 2 : fabric_.trials.size() - before;
    }
    fabric_.reach.tried = fabric_.trials.size();
  }

  void run_from(size_t first, const std::string& progress) {
    run_(fabric_, first, progress);
    for (size_t index = first; index < fabric_.trials.size(); index++) record(index);
    for (const Rail& rail : fabric_.rails) find_good_ports(rail);
  }

  void record(size_t index) {
    const Trial& trial = fabric_.trials[index];
    const auto ports = fabric_.ports_tested(trial);
    for (size_t end = 0; end < 2; end++) {
      Tester& tester = fabric_.testers[trial.testers[end]];
      if (!tester.port) continue;
      const Finding& found = trial.found[end];
      if (!found.passed() && found.fault == Fault::kLocal)
        give_up(tester, fabric_.ports[*tester.port], found.cause);
      Record& record = records_[*tester.port];
      if (!ports) {
        record.fails_alone |= trial.is_conclusive() && !trial.passed();
      } else if (trial.passed()) {
        record.passed++;
      } else {
        record.failed.push_back(index);
      }
    }
    if (!ports) return;
    const auto [port, partner] = *ports;
    if (trial.passed()) {
      records_[island(port)].island = island(partner);
    } else if (trial.retest && records_[partner].good &&
               fabric_.rail_of(port) == fabric_.rail_of(partner)) {
      records_[port].refuted.push_back(index);
    }
  }

  static void give_up(Tester& tester, Port& port, const std::string& cause) {
    tester.problem = cause;
    port.verdict = Verdict::kUnusable;
    port.blamed = true;
    port.detail = cause;
  }

  std::vector<size_t> open_ports(const Rail& rail) const {
    std::vector<size_t> ports;
    for (const size_t tester : rail.testers) {
      const std::optional<size_t> port = fabric_.testers[tester].port;
      if (port && fabric_.ports[*port].tester == tester && is_open(*port)) ports.push_back(*port);
    }
    return ports;
  }

  void find_good_ports(const Rail& rail) {
    const std::vector<size_t> ports = open_ports(rail);
    std::vector<size_t> islands;
    for (const size_t port : ports) {
      if (records_[port].passed > 0) islands.push_back(island(port));
    }
    const size_t mainland = most_common(islands);
    for (const size_t port : ports)
      records_[port].good = records_[port].passed > 0 && island(port) == mainland;
  }

  // Takes the partners in turn, so that none gets many. Returns how many it found.
  size_t pair_with(size_t port, const std::vector<size_t>& partners,
                   std::map<size_t, size_t>& uses) {
    size_t found = 0;
    for (size_t tries = 0; tries < partners.size() && found < kPartners; tries++) {
      const size_t partner = partners[turn_++ % partners.size()];
      if (fabric_.ports[partner].host == fabric_.ports[port].host ||
          uses[partner] == kMostRetestsOfAPartner)
        continue;
      fabric_.add_retest(Kind::kReach, port, partner);
      uses[partner]++;
      found++;
    }
    return found;
  }

  void retest(size_t pass) {
    const size_t first = fabric_.trials.size();
    std::vector<size_t> all_good;
    for (size_t port = 0; port < records_.size(); port++) {
      if (is_open(port) && records_[port].good) all_good.push_back(port);
    }
    std::map<size_t, size_t> uses;
    size_t count = 0;
    for (const Rail& rail : fabric_.rails) {
      std::vector<size_t> good;
      std::vector<size_t> doubtful;
      for (const size_t port : open_ports(rail)) {
        if (records_[port].good) good.push_back(port);
        if (!records_[port].good && records_[port].refuted.empty()) doubtful.push_back(port);
      }
      for (size_t i = 0; i < doubtful.size(); i++) {
        const size_t port = doubtful[i];
        const bool paired = pair_with(port, good, uses) > 0;
        if (pass > 0 || records_[port].failed.empty()) continue;
        // Another rail can clear a port but not convict it, since rails need not be linked.
        if (!paired) pair_with(port, all_good, uses);
        // Neighbours that reach only each other have lost their switch's uplink.
        if (paired && i > 0 && fabric_.ports[doubtful[i - 1]].host != fabric_.ports[port].host) {
          fabric_.add_retest(Kind::kReach, port, doubtful[i - 1]);
        }
      }
      count += doubtful.size();
    }
    if (fabric_.trials.size() > first)
      run_from(first, fmt::format("testing doubtful ports again: {}", count));
  }

  const Finding& telling_finding(const std::vector<size_t>& trials) const {
    std::vector<Fault> faults;
    faults.reserve(trials.size());
    for (const size_t trial : trials) faults.push_back(fabric_.trials[trial].finding().fault);
    return fabric_.trials[trials[std::ranges::find(faults, most_common(faults)) - faults.begin()]]
        .finding();
  }

  static const char* symptom(Fault fault) {
    switch (fault) {
      case Fault::kUnresolved: return "addresses do not resolve";
      case Fault::kSilent: return "packets get no answer";
      case Fault::kLargeLost: return "small packets arrive, and full ones do not";
      case Fault::kDamaged: return "data arrives wrong";
      default: return "the device gives an error";
    }
  }

  void judge(size_t index) {
    const Record& record = records_[index];
    Port& port = fabric_.ports[index];
    if (record.good) {
      port.verdict = Verdict::kOk;
    } else if (record.passed > 0) {
      port.verdict = Verdict::kCutOff;
      port.detail = "it reaches some ports, but not the rest of its rail";
      port.advice =
          "Where ports reach only each other: look at the uplinks of the switch that they share";
    } else if (!record.failed.empty()) {
      port.blamed = !record.refuted.empty();
      const Fault fault = telling_finding(port.blamed ? record.refuted : record.failed).fault;
      port.verdict = !port.blamed               ? Verdict::kSuspect
                     : fault == Fault::kDamaged ? Verdict::kCorrupt
                                                : Verdict::kUnreachable;
      port.detail = fmt::format(
          "{}, {}", symptom(fault),
          port.blamed ? "also with known good partners"
                      : "but with no known good partner the fault may be at the other end");
      if (!port.reached_rail.empty())
        port.detail += fmt::format("; it reaches rail {}, so check its cable", port.reached_rail);
      port.advice = advice_for(fault, port.facts);
    } else if (record.fails_alone) {
      port.verdict = Verdict::kSuspect;
      port.detail = "it fails even within its own host";
    } else {
      port.detail = "no other host had a port to try it with";
    }
  }

  // A port that works, yet is in far more of the unexplained failures than its partners are.
  void find_unsteady_ports() {
    std::map<size_t, std::vector<size_t>> partners;
    for (const Trial& trial : fabric_.trials) {
      const auto ports = fabric_.ports_tested(trial);
      if (!ports || trial.passed() || trial.retest) continue;
      const auto [a, b] = *ports;
      if (fabric_.ports[a].verdict != Verdict::kOk || fabric_.ports[b].verdict != Verdict::kOk)
        continue;
      partners[a].push_back(b);
      partners[b].push_back(a);
    }
    for (const auto& [index, others] : partners) {
      size_t theirs = 0;
      for (const size_t other : others) theirs += partners.at(other).size();
      if (others.size() * others.size() <= 2 * theirs) continue;
      Port& port = fabric_.ports[index];
      const Fault fault = telling_finding(records_[index].failed).fault;
      port.verdict = Verdict::kSuspect;
      port.detail = fmt::format("it failed in {} pairs, and passed in others: {}", others.size(),
                                symptom(fault));
      port.advice = "Where a port fails only at times: look at its cable and its error counters";
    }
  }

  Fabric& fabric_;
  const Runner& run_;
  std::vector<Record> records_;  // by port
  size_t turn_ = 0;
};

}  // namespace

void survey_reach(Fabric& fabric, const Runner& run) { Reach(fabric, run).run(); }

}  // namespace rdzv::check
