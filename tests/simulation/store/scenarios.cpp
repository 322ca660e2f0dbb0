// The runs of rdzv-simulate-store: users come, work and die, in one of five kinds of weather.
#include "tests/simulation/scenarios.hpp"

#include <array>

#include "tests/simulation/cluster.hpp"
#include "tests/simulation/store/stranger.hpp"
#include "tests/simulation/store/user.hpp"

namespace rdzv::sim {
namespace {

enum Scenario : uint8_t { kCalm, kHiccups, kRestarts, kFaults, kTightQuota };
constexpr std::array kNames{"calm", "hiccups", "restarts", "faults", "a tight quota"};

class Trial {
 public:
  Trial(uint64_t seed, bool tracing)
      : scenario_(static_cast<Scenario>(seed % kNames.size())),
        cluster_(seed, {}, tracing),
        world_(cluster_.world),
        run_{world_, cluster_.network, cluster_.any_host()} {
    Settings settings;
    settings.peer_timeout = scenario_ == kFaults ? world_.one_of<Duration>({2s, 10s}) : 10s;
    if (scenario_ == kRestarts) settings.peer_timeout = 30s;  // however they follow one another
    run_.only_restarts = scenario_ == kRestarts;
    run_.loses_hosts = scenario_ == kFaults;
    run_.largest_value = world_.one_of({100, 100, 5000, 150'000});
    if (scenario_ == kTightQuota) {
      settings.max_user_memory = world_.one_of<uint64_t>({100'000, 200'000});
      run_.largest_value = 40'000;
    }
    for (Node& node : cluster_.nodes) node.kill();
    cluster_.nodes.clear();
    for (HostId host = 0; host < cluster_.hosts; host++) {
      cluster_.nodes.emplace_back(world_, cluster_.network, host, settings).start();
      if (scenario_ == kFaults && world_.chance(10)) {
        cluster_.nodes.back().journal.largest_file = world_.one_of({500, 20'000});
      }
    }
  }

  Outcome run() {
    StoreUser& watcher = add_user(run_.root, true);
    world_.run_for(1s);
    for (uint64_t count = 2 + world_.below(5); count > 0; count--) add_user(cluster_.any_host());
    for (int count = world_.chance(30) ? 3 : 0; count > 0; count--) {
      Node& node = cluster_.nodes[cluster_.any_host()];
      strangers_.emplace_back(world_, cluster_.network, node, run_.root).start(100);
    }
    const Duration span = world_.one_of<Duration>({2s, 15s});
    for (uint64_t count = world_.below(12); count > 0; count--) {
      world_.after(Duration(world_.below(span.count())), [this] { disturb(); });
    }
    world_.run_for(span);
    run_.busy = false;
    world_.run_for(scenario_ == kCalm ? 22s : 60s);
    check_at_rest(watcher);

    Outcome outcome{.errors = run_.losses + run_.refusals};
    for (const auto& [id, model] : run_.models) outcome.results += model.check();
    check_that_revisions_rise();
    for (StoreUser& user : users_) user.kill();
    cluster_.await_rest();
    outcome.steps = world_.steps();
    return outcome;
  }

 private:
  StoreUser& add_user(HostId host, bool only_watches = false) {
    users_.emplace_back(run_, cluster_.nodes[host], only_watches).start();
    return users_.back();
  }

  void disturb() {
    const HostId host = world_.chance(20) ? run_.root : cluster_.any_host();
    const Duration span =
        world_.chance(50) ? world_.up_to(15s) : Duration(world_.below(15'000'000));
    if (scenario_ == kCalm || world_.chance(30)) return replace_user();
    if (scenario_ == kRestarts) {
      return cluster_.restart_daemon(world_.chance(40) ? run_.root : host, world_.up_to(1s));
    }
    if (scenario_ != kFaults) return cluster_.cause_hiccup();
    switch (world_.below(5)) {
      case 0: return cluster_.restart_daemon(host, span);
      case 1: return cluster_.cut_power(host, span);
      case 2: return cluster_.nodes[host].pause(span);
      case 3: return cluster_.partition({host}, span);
      default: return cluster_.cause_hiccup();
    }
  }

  void replace_user() {
    StoreUser& user = users_[1 + world_.below(users_.size() - 1)];
    if (scenario_ == kCalm && user.store() != 0) {
      world_.after(1s, [this, store = user.store(), writer = user.writer()] {
        run_.models[store].require_no_key_of({writer});
      });
    }
    user.kill();
    add_user(cluster_.any_host());
  }

  void check_that_revisions_rise() const {
    std::map<store::Revision, store::Revision> spans;
    for (const auto& [id, model] : run_.models) {
      if (const auto span = model.span(); span && !spans.insert(*span).second) {
        throw Violation("two stores of one name begin with the same revision");
      }
    }
    const auto overlap = [](const auto& one, const auto& next) { return one.second >= next.first; };
    if (std::ranges::adjacent_find(spans, overlap) != spans.end()) {
      throw Violation("a store repeats the revisions of the one before");
    }
  }

  // A last write bounds when the reads before it took effect.
  void check_at_rest(const StoreUser& watcher) {
    if (scenario_ < kFaults && (run_.losses != 0 || run_.models.size() != 1)) {
      throw Violation("a store, a handle or a connection was lost, though no host was");
    }
    if (scenario_ == kTightQuota) return;  // which may refuse anything, a reply included
    for (const auto& [payload, pairing] : run_.pairings) {
      if (pairing.sides == 1) throw Violation("one side of a connection outlives the other");
    }
    for (StoreUser& user : users_) {
      if (!user.alive()) continue;
      if (user.store() == 0 || user.store() != watcher.store()) {
        throw Violation("a live user has not come back to the store");
      }
      user.write_once();
    }
    const auto written = [&] { return std::ranges::none_of(users_, &StoreUser::is_writing); };
    if (!world_.run_until(written, 30s)) throw Violation("a write never ends");
    world_.run_for(1s);
    const StoreModel& model = run_.models[watcher.store()];
    model.require_no_key_of(model.ended());
  }

  const Scenario scenario_;
  Cluster cluster_;
  World& world_;
  StoreRun run_;
  std::deque<StoreUser> users_;
  std::deque<Stranger> strangers_;
};

}  // namespace

const char* scenario_name(uint64_t seed) { return kNames[seed % kNames.size()]; }

Outcome run_seed(uint64_t seed, bool tracing) { return Trial(seed, tracing).run(); }

}  // namespace rdzv::sim
