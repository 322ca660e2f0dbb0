// The bandwidth between the ports that work, and which of them are slow.
#include <algorithm>
#include <set>

#include "client/cli/check/schedule.hpp"
#include "client/cli/check/survey.hpp"

namespace rdzv::check {
namespace {

constexpr size_t kPasses = 5;
constexpr size_t kMostRoundsInAPass = 32;
constexpr size_t kStrikes = 2;        // slow retests with good partners that convict a port
constexpr size_t kBlindRetests = 3;   // for a port that has no such partner
constexpr size_t kPortsForAPair = 8;  // retests leave most of the fabric idle

class Speed {
 public:
  Speed(Fabric& fabric, const Plan& plan, const Runner& run)
      : fabric_(fabric),
        plan_(plan),
        run_(run),
        records_(fabric.ports.size()),
        rails_(fabric.rails.size()) {
    for (size_t port = 0; port < fabric.ports.size(); port++) {
      if (fabric.ports[port].verdict != Verdict::kOk) continue;
      rails_[fabric.rail_of(port)].push_back(port);
      ports_.push_back(port);
    }
  }

  void run() {
    measure();
    if (fabric_.host_count == 1) return;  // loopback says nothing of a cable
    set_limits();
    for (size_t pass = 0; pass < kPasses; pass++) {
      if (!retest()) break;
    }
    for (const size_t port : ports_) judge(port);
    note_slow_paths();
  }

 private:
  struct Record {
    std::optional<size_t> partner;  // its first
    std::string obstacle;           // why it could not be measured
    size_t retests = 0;
    std::vector<size_t> strikes;  // trials
  };

  const Rail& rail(size_t port) const { return fabric_.rails[fabric_.rail_of(port)]; }
  bool is_good(size_t port) const {
    return fabric_.ports[port].kbps > 0 && fabric_.ports[port].kbps >= rail(port).least_kbps;
  }
  bool are_apart(size_t a, size_t b) const {
    return fabric_.ports[a].host != fabric_.ports[b].host;
  }

  void run_from(size_t first, const std::string& progress) {
    if (first == fabric_.trials.size()) return;
    run_(fabric_, first, progress);
    for (size_t index = first; index < fabric_.trials.size(); index++) {
      const Trial& trial = fabric_.trials[index];
      if (!trial.passed() && trial.finding().fault == Fault::kLocal) {
        records_[fabric_.testers[trial.testers[trial.witness()]].port.value_or(0)].obstacle =
            trial.finding().cause;
      }
      const auto ports = fabric_.ports_tested(trial);
      for (size_t end = 0; ports && end < 2; end++) {
        uint64_t& best = fabric_.ports[(*ports)[end]].kbps;
        best = std::max(best, trial.kbps());
        Record& record = records_[(*ports)[end]];
        if (!record.partner) record.partner = (*ports)[1 - end];
      }
    }
  }

  // Rail after rail, since the ports of a host share its memory and its buses.
  void measure() {
    Coverage& coverage = fabric_.speed.emplace();
    const size_t most =
        std::clamp<size_t>(2 * kMostPairs / std::max<size_t>(ports_.size(), 1), 1, plan_.rounds);
    for (size_t index = 0; index < rails_.size(); index++) {
      const std::vector<size_t>& ports = rails_[index];
      std::vector<Round> rounds = schedule(ports.size(), most);
      if (ports.size() == 1 && fabric_.host_count == 1) rounds = {{{0, 0}}};
      for (Round& round : rounds) {
        std::erase_if(round, [&](const auto& pair) {
          return fabric_.host_count > 1 && !are_apart(ports[pair.first], ports[pair.second]);
        });
      }
      for (size_t number = 0; number < rounds.size(); number++) {
        const size_t first = fabric_.trials.size();
        for (const auto& [a, b] : rounds[number]) {
          fabric_.trials.push_back(fabric_.trial_between(ports[a], ports[b], Kind::kSpeed));
        }
        coverage.tried += rounds[number].size();
        run_from(first, fmt::format("measuring bandwidth: rail {} of {}, round {} of {}", index + 1,
                                    rails_.size(), number + 1, rounds.size()));
      }
      std::map<std::string, size_t> on_host;
      for (size_t i = 0; i < ports.size(); i++) {
        coverage.possible +=
            i - (fabric_.host_count > 1 ? on_host[fabric_.ports[ports[i]].host]++ : 0);
      }
    }
    coverage.possible = std::max(coverage.possible, coverage.tried);
  }

  // Rails of one rate are judged together, so that a whole rail that is slow stands out too. The
  // 90th percentile holds even if most ports are slow, and one lucky port does not move it.
  void set_limits() {
    std::map<uint32_t, std::vector<size_t>> rails_by_rate;
    for (size_t index = 0; index < rails_.size(); index++) {
      std::vector<uint32_t> rates;
      for (const size_t port : rails_[index]) rates.push_back(fabric_.ports[port].facts.rate_mbps);
      rails_by_rate[most_common(rates)].push_back(index);
    }
    for (const auto& [rate, rails] : rails_by_rate) {
      std::vector<uint64_t> bests;
      bool emulated = false;
      for (const size_t index : rails) {
        for (const size_t port : rails_[index]) {
          if (fabric_.ports[port].kbps > 0) bests.push_back(fabric_.ports[port].kbps);
          emulated |= fabric_.ports[port].facts.emulated;
        }
      }
      if (bests.empty()) continue;
      std::ranges::sort(bests);
      const uint64_t usual = bests[bests.size() * 9 / 10];
      const uint32_t tolerance =
          plan_.tolerance.value_or(emulated ? kEmulatedTolerance : kHardwareTolerance);
      for (const size_t index : rails) {
        fabric_.rails[index].usual_kbps = usual;
        fabric_.rails[index].least_kbps = usual * (100 - tolerance) / 100;
      }
      if (emulated || 2 * usual >= uint64_t{rate} * 1000) continue;
      fabric_.notes.push_back(
          fmt::format("even the better ports reach only {} of their {}: look at the PCIe slots, "
                      "the ranks' CPU binding and flow control",
                      format_bandwidth(usual), verbs::format_rate(rate)));
    }
  }

  // A good port of its own rail if there is one. Otherwise it can only be cleared: by its first
  // partner, or by a good port of another rail on its fabric.
  std::optional<size_t> find_partner(size_t port, const std::set<size_t>& busy) {
    const auto next = [&](const std::vector<size_t>& ports, auto suits) -> std::optional<size_t> {
      for (size_t tries = 0; tries < ports.size(); tries++) {
        const size_t other = ports[turn_++ % ports.size()];
        if (is_good(other) && are_apart(port, other) && suits(other)) return other;
      }
      return std::nullopt;
    };
    const auto is_free = [&](size_t other) { return !busy.contains(other); };
    const std::vector<size_t>& own_rail = rails_[fabric_.rail_of(port)];
    if (next(own_rail, [](size_t) { return true; })) return next(own_rail, is_free);

    const Record& record = records_[port];
    if (record.retests >= kBlindRetests) return std::nullopt;
    const uint32_t own = fabric_.ports[port].facts.fabric;
    const auto across = next(ports_, [&](size_t other) {
      return is_free(other) && own != 0 && fabric_.ports[other].facts.fabric == own &&
             rail(other).usual_kbps >= rail(port).usual_kbps;
    });
    if (across) return across;
    return record.partner && is_free(*record.partner) ? record.partner : std::nullopt;
  }

  // Whether the fastest pair still is fast. If not, something else is slowing everything down.
  bool control_holds() {
    const size_t port =
        *std::ranges::max_element(ports_, {}, [&](size_t p) { return fabric_.ports[p].kbps; });
    const std::optional<size_t> partner = find_partner(port, {});
    if (!partner) return false;
    fabric_.add_retest(Kind::kSpeed, port, *partner);
    run_from(fabric_.trials.size() - 1, "measuring a good pair again, as a control");
    return fabric_.trials.back().kbps() >= rail(port).least_kbps;
  }

  // Returns whether there was anything to do.
  bool retest() {
    std::vector<size_t> waiting;
    for (const size_t port : ports_) {
      const Record& record = records_[port];
      if (!is_good(port) && record.strikes.size() < kStrikes && record.obstacle.empty())
        waiting.push_back(port);
    }
    std::ranges::stable_sort(waiting, {}, [&](size_t port) { return records_[port].retests; });
    const size_t start = fabric_.trials.size();
    std::vector<std::pair<size_t, size_t>> strikes;  // a port and a trial
    for (size_t round = 0; round < kMostRoundsInAPass && !waiting.empty(); round++) {
      const size_t first = fabric_.trials.size();
      const std::string progress =
          fmt::format("measuring slow ports again: {} to go", waiting.size());
      std::set<size_t> busy;
      std::erase_if(waiting, [&](size_t port) {
        if (is_good(port)) return true;
        if (busy.contains(port) || busy.size() / 2 > ports_.size() / kPortsForAPair) return false;
        const std::optional<size_t> partner = find_partner(port, busy);
        if (!partner) return busy.empty();
        if (is_good(*partner) && &rail(*partner) == &rail(port))
          strikes.emplace_back(port, fabric_.trials.size());
        fabric_.add_retest(Kind::kSpeed, port, *partner);
        busy.insert({port, *partner});
        records_[port].retests++;
        return true;
      });
      run_from(first, progress);
    }
    std::erase_if(strikes, [&](const auto& strike) {
      return is_good(strike.first) || !fabric_.trials[strike.second].is_conclusive();
    });
    if (!strikes.empty() && control_holds()) {
      for (const auto& [port, trial] : strikes) records_[port].strikes.push_back(trial);
    }
    return fabric_.trials.size() > start;
  }

  std::string advice(size_t index) const {
    const Port& port = fabric_.ports[index];
    if (uint64_t{port.facts.rate_mbps} * 1000 < rail(index).least_kbps &&
        port.facts.rate_mbps != 0) {
      return "Where a link came up at a lower rate: reseat or replace the cable, and check the "
             "switch's port";
    }
    if (!port.facts.near)
      return "Where a port is slow and far from its rank's CPUs: bind a rank to each socket, and "
             "run again";
    return "Where a port is slow at its full rate: look at its PCIe width and speed, rate limits, "
           "flow control and error counters";
  }

  void judge(size_t index) {
    if (is_good(index)) return;
    const Record& record = records_[index];
    Port& port = fabric_.ports[index];
    if (!record.obstacle.empty() || !record.partner) {
      port.verdict = record.obstacle.empty() ? Verdict::kUntested : Verdict::kSuspect;
      port.detail = "its bandwidth was not measured: " +
                    (record.obstacle.empty() ? "it had no partner" : record.obstacle);
      return;
    }
    port.blamed = record.strikes.size() >= kStrikes;
    port.verdict = port.blamed ? Verdict::kSlow : Verdict::kSuspect;
    port.advice = advice(index);
    const std::string usual = format_bandwidth(rail(index).usual_kbps);
    if (!port.blamed) {
      port.detail = fmt::format(
          "at best {} where {} is usual, but no known good partner confirmed it, so the fault may "
          "be elsewhere",
          format_bandwidth(port.kbps), usual);
      return;
    }
    const Trial& last = fabric_.trials[record.strikes.back()];
    port.detail =
        last.passed()
            ? fmt::format(
                  "with a known good partner it sends {} and receives {}, where {} is usual",
                  format_bandwidth(last.found[0].kbps), format_bandwidth(last.found[1].kbps), usual)
            : "under load it fails, also with a known good partner: " + last.finding().cause;
  }

  void note_slow_paths() {
    std::vector<std::string> paths;
    for (const Trial& trial : fabric_.trials) {
      const auto ports = fabric_.ports_tested(trial);
      if (trial.kind != Kind::kSpeed || trial.retest || !ports || !trial.passed()) continue;
      const auto [a, b] = *ports;
      if (!is_good(a) || !is_good(b) || trial.kbps() >= rail(a).least_kbps) continue;
      paths.push_back(fabric_.ports[a].label() + " with " + fabric_.ports[b].label());
    }
    if (paths.empty()) return;
    fabric_.notes.push_back(
        fmt::format("some pairs were slow though both of their ports can be fast, so look at the "
                    "switches between them, or for other traffic: {}",
                    some_of(paths, 2)));
  }

  Fabric& fabric_;
  const Plan& plan_;
  const Runner& run_;
  std::vector<Record> records_;             // by port
  std::vector<std::vector<size_t>> rails_;  // the ports to measure
  std::vector<size_t> ports_;               // all of those
  size_t turn_ = 0;
};

}  // namespace

void survey_speed(Fabric& fabric, const Plan& plan, const Runner& run) {
  Speed(fabric, plan, run).run();
}

}  // namespace rdzv::check
