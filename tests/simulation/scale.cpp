// One exchange on many hosts, first on new daemons and then on warm links, or one that times out.
// Each host has a CPU and a network port of its own: the core's measured CPU time and the shell's
// costs pass as its time. Recoveries are only counted, and take no time, so that runs are alike.
#include <fmt/core.h>
#include <getopt.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>

#include "common/text.hpp"
#include "common/wire.hpp"
#include "proto/result_table.hpp"
#include "tests/simulation/costs.hpp"
#include "tests/simulation/process.hpp"
#include "tests/simulation/trace.hpp"
#include "tests/unit/encoded_table.hpp"

namespace rdzv::sim {
namespace {

constexpr uint32_t kRanksPerHost = 8;
constexpr size_t kPayloadSize = 240;
constexpr Duration kLatency = 100us;
constexpr double kBytesPerMicrosecond = 1250;  // 10 Gbit/s
constexpr HostId kRoot = 0;
constexpr size_t kMostLinks = 64;
constexpr double kMostGrowth = 1.25;  // of a daemon's work for each host
constexpr size_t kEstimatedHosts = 12288;
constexpr Duration kTimeout = 20s;

constexpr const char* kUsage = R"(usage: rdzv-simulate-scale [OPTION...] HOSTS...

  --host-list    the ranks know every host, and each rank's place
  --full-result  enlarge the values until the result is as large as on 12288 hosts
  --timeout      every host is short of one rank
  --successor    a rank dies, and the others shrink and make a call. It fails if the work
                 grows much faster than the hosts
  --restart      the root restarts. It fails if too many hosts then link to it
  --radix K      from 2 to 64
)";

struct Options {
  bool host_list = false;
  bool full_result = false;
  bool timeout = false;
  bool successor = false;
  bool restart = false;
  uint32_t radix = Settings().radix;
  std::vector<size_t> sizes;  // ascending
};

struct Account {
  Work work;
  Cost cpu{};
  uint64_t allocations = 0;
  uint64_t steps = 0;  // a bit for each in which it sent data
};

class Accounts : public Meter {
 public:
  // With no costs, work takes no time.
  Accounts(const World& world, const std::optional<Costs>& costs, size_t hosts)
      : accounts(hosts), world_(world), costs_(costs), cpu_free_(hosts), port_free_(hosts) {}

  // All hosts share one heap, and malloc sorts what was freed on its next large request. One is
  // made first, or a host would be charged for what a thousand others freed.
  void start_clock() override {
    for (int i = 0; i < 4; i++) {
      void* volatile block = std::malloc(100'000);
      std::free(block);
    }
    clock_started_ = thread_cpu_time();
    allocations_ = HeapAccount::allocations;
  }

  std::chrono::nanoseconds stop_clock() override { return thread_cpu_time() - clock_started_; }

  void note_frame(HostId host, const Rope& frame) override {
    const std::optional<mesh::Message> message = carried_by(frame);
    const auto* data = message ? std::get_if<mesh::Data>(&*message) : nullptr;
    if (data != nullptr) accounts[host].steps |= uint64_t{1} << data->step;
  }

  std::pair<Time, Time> charge(HostId host, const Work& work) override {
    Account& account = accounts[host];
    account.allocations +=
        HeapAccount::allocations - std::exchange(allocations_, HeapAccount::allocations);
    account.work.core_time += work.core_time;
    for (const auto count : {&Work::links, &Work::frames, &Work::bytes_sent}) {
      account.work.*count += work.*count;
    }
    if (!costs_) return {world_.now(), world_.now()};
    const Costs& costs = *costs_;
    const Cost cpu = work.core_time + work.dialled * costs.dial +
                     (work.links - work.dialled) * costs.accept + work.clients * costs.client +
                     work.reads * costs.read + work.writes * costs.write +
                     (work.bytes_sent + work.bytes_received) * costs.link_byte +
                     work.result_bytes * costs.result_byte;
    account.cpu += cpu;
    Cost& through = cpu_free_[host];
    through = std::max<Cost>(through, world_.now().time_since_epoch()) + cpu;
    // TLS takes a round trip of its own before the core's first word.
    const Cost handshake = work.dialled > 0 ? 2 * kLatency : 0us;
    if (work.bytes_sent == 0) return {as_time(through), as_time(through)};
    Cost& sent = port_free_[host];
    sent = std::max(sent, through) + Cost(work.bytes_sent / kBytesPerMicrosecond);
    return {as_time(through), as_time(sent + handshake)};
  }

  std::vector<Account> accounts;

 private:
  static Time as_time(Cost moment) { return Time(std::chrono::round<Duration>(moment)); }

  const World& world_;
  std::optional<Costs> costs_;
  uint64_t allocations_ = 0;
  std::chrono::nanoseconds clock_started_{};
  std::vector<Cost> cpu_free_;
  std::vector<Cost> port_free_;
};

class Checker : public Process::Observer {
 public:
  Checker(const World& world, uint32_t size, size_t payload_size)
      : world_(world), payload_size_(payload_size) {
    std::vector<Part> parts;
    parts.reserve(size);
    for (Rank rank = 0; rank < size; rank++) parts.push_back({rank, Kind::kBytes, payload(rank)});
    expected_ = encode_result_table(parts).flatten();
  }

  std::vector<Part> on_call(const Process& process) override {
    if (process.operation() == Operation::kBarrier) return {};
    return {{0, Kind::kBytes, payload(process.rank())}};
  }

  void on_result(const Process& process, const SharedTable& table) override {
    if (table && checked_.lock() != table && table->flatten() != expected_) {
      throw Violation(process.title() + " got a wrong vector");
    }
    checked_ = table;
    last_result = world_.now();
  }

  Time last_result;

 private:
  Bytes payload(Rank rank) const { return Bytes(fmt::format("{:>{}}", rank, payload_size_)); }

  const World& world_;
  size_t payload_size_;
  std::string expected_;
  std::weak_ptr<const Rope> checked_;
};

// The daemons, and one job after another on them.
class Site {
 public:
  Site(size_t hosts, const Options& options, const std::optional<Costs>& costs)
      : size_(hosts * kRanksPerHost),
        world_(hosts, false),
        network_(world_, hosts),
        meter_(world_, costs, hosts),
        checker_(world_, size_,
                 kPayloadSize * (options.full_result ? kEstimatedHosts : hosts) / hosts) {
    network_.weather.latency = kLatency;
    Settings settings{.radix = options.radix};
    settings.history_memory = 0;  // one machine cannot keep every host's last result
    for (HostId host = 0; host < hosts; host++) {
      nodes_.emplace_back(world_, network_, host, settings, &meter_).start();
      if (!options.host_list) continue;
      placement_.hosts.push_back({Network::name_of(host)});
      placement_.host_of.insert(placement_.host_of.end(), kRanksPerHost, host);
    }
  }

  // Gives the time from the ranks' start to the last result.
  Cost exchange(const char* name) {
    const Time began = world_.now();
    for (const Process& rank : run_job(script_for(name))) require_completed(rank, 1);
    return checker_.last_result - began;
  }

  // Gives the time from the ranks' deadline to the last error.
  Cost time_out(const RankSet& absent) {
    const Time deadline = world_.now() + kTimeout;
    Time last = deadline;
    for (const Process& rank : run_job(script_for("short"), absent)) {
      const Error error = rank.error().value_or(Error());
      if (error.code != RDZV_TIMEOUT || error.ranks != absent) {
        throw Violation(rank.title() + " was not told exactly who is missing: " + error.message);
      }
      last = std::max(last, rank.ended_at());
    }
    return last - deadline;
  }

  // The last rank dies. The others shrink, and pass a barrier in the successor.
  void shrink() {
    Script script = long_job();
    script.recovery = Operation::kShrink;
    script.revise_for_successor = [](Script& next) { next.calls = {Operation::kBarrier}; };
    run_job(script);
    clear_accounts();
    ranks_.back().kill();
    resume_job();
    for (Rank rank = 0; rank + 1 < size_; rank++) {
      const Process* next = ranks_[rank].next;
      if (next == nullptr) throw Violation(ranks_[rank].title() + " got no successor");
      require_completed(*next, 1);
    }
  }

  // The root's daemon is down for that long, and the ranks make their next call meanwhile.
  void restart_root(Duration downtime) {
    run_job(long_job());
    clear_accounts();
    nodes_[kRoot].kill();
    world_.after(downtime, [this] { nodes_[kRoot].start(); });
    resume_job();
    for (const Process& rank : ranks_) require_completed(rank, 2);
  }

  // Of the last job or recovery, by host.
  const std::vector<Account>& accounts() const { return meter_.accounts; }

 private:
  static void require_completed(const Process& rank, size_t calls) {
    if (rank.completed() == calls) return;
    throw Violation(rank.title() + ": " + rank.error().value_or(Error()).message);
  }

  Script script_for(const char* name) const {
    return {.member = MeshRank{.job = name,
                               .size = size_,
                               .root = {Network::name_of(kRoot)},
                               .placement = placement_},
            .calls = {Operation::kExchange},
            .timeout = kTimeout,
            .local_size = kRanksPerHost};
  }

  // It waits for resume_job() between its two calls.
  Script long_job() const {
    Script script = script_for("long");
    script.calls = {Operation::kBarrier, Operation::kBarrier};
    script.held_before = 1;
    script.stays = true;
    return script;
  }

  void resume_job() {
    for (Process& rank : ranks_) rank.release();
    world_.run_for(kTimeout);
  }

  void clear_accounts() { meter_.accounts.assign(nodes_.size(), {}); }

  Process& launch(HostId host, Script script, const Process* parent = nullptr,
                  std::shared_ptr<const Place> place = {}) {
    Process& rank = ranks_.emplace_back(world_, network_, nodes_[host], host, checker_,
                                        std::move(script), parent, std::move(place));
    rank.offspring = [this, host](Script next, const Process& from,
                                  std::shared_ptr<const Place> given) -> Process& {
      return launch(host, std::move(next), &from, std::move(given));
    };
    rank.start();
    return rank;
  }

  const std::deque<Process>& run_job(Script script, const RankSet& absent = {}) {
    clear_accounts();
    ranks_.clear();
    for (Rank rank = 0; rank < size_; rank++) {
      if (absent.has(rank)) continue;
      std::get<MeshRank>(script.member).rank = rank;
      launch(rank / kRanksPerHost, script);
    }
    // Past the ranks' last timers, but the next job still knows which daemon the root is.
    world_.run_for(kTimeout + 10s);
    return ranks_;
  }

  uint32_t size_;
  World world_;
  Network network_;
  Accounts meter_;
  Checker checker_;
  Placement placement_;
  std::deque<Node> nodes_;
  std::deque<Process> ranks_;
};

// Folds each figure apart, so the most of two may come from different daemons.
Account combine(std::span<const Account> accounts, const auto& fold) {
  Account all;
  for (const Account& account : accounts) {
    for (const auto count : {&Work::links, &Work::frames, &Work::bytes_sent}) {
      all.work.*count = fold(all.work.*count, account.work.*count);
    }
    all.work.core_time = fold(all.work.core_time, account.work.core_time);
    all.allocations = fold(all.allocations, account.allocations);
    all.cpu = fold(all.cpu, account.cpu);
    all.steps |= account.steps;
  }
  return all;
}

Account most_of(std::span<const Account> accounts) { return combine(accounts, std::ranges::max); }

double in_ms(Cost cost) { return cost.count() / 1000; }

void print_row(size_t hosts, const char* links, Cost time, const char* who, const Account& used) {
  fmt::print("| {} | {} | {:.1f} | {} | {} | {} | {} | {} | {:.1f} | {:.1f} |\n", hosts, links,
             in_ms(time), who, used.work.frames, used.work.bytes_sent / 1024, used.work.links,
             std::popcount(used.steps), in_ms(used.work.core_time), in_ms(used.cpu));
}

// Gives the times, cold and warm.
std::array<Cost, 2> run_exchanges(size_t hosts, const Options& options, const Costs& costs) {
  Site site(hosts, options, costs);
  const auto run_job = [&](const char* links) {
    const Cost time = site.exchange(links);
    const Account others = most_of(std::span(site.accounts()).subspan(kRoot + 1));
    print_row(hosts, links, time, "root", site.accounts()[kRoot]);
    print_row(hosts, links, time, "others", others);
    if (others.work.links > kMostLinks) throw Violation("a daemon made too many links");
    return time;
  };
  return {run_job("cold"), run_job("warm")};
}

void report_exchanges(const Options& options, const Costs& costs) {
  fmt::print(
      "| Hosts | Links | Time, ms | Daemon | Messages sent | KiB sent | New links | Steps "
      "| Core CPU, ms | All CPU, ms |\n|---|---|---|---|---|---|---|---|---|---|\n");
  std::array<Cost, 2> previous{};
  std::array<Cost, 2> last{};
  for (const size_t hosts : options.sizes) {
    previous = std::exchange(last, run_exchanges(hosts, options, costs));
  }
  if (options.sizes.size() < 2) return;
  const auto smaller = static_cast<double>(options.sizes.end()[-2]);
  const auto larger = static_cast<double>(options.sizes.back());
  const auto estimate = [&](const char* how, double further) {
    const auto at = [&](size_t i) {
      return in_ms(last.at(i) + further * std::max(last.at(i) - previous.at(i), Cost()));
    };
    fmt::print("  {}: {:.0f} ms cold, {:.0f} ms warm\n", how, at(0), at(1));
  };
  fmt::print("\nEstimate for {} hosts, if the growth between the last two sizes goes on\n",
             kEstimatedHosts);
  estimate("with each host", (kEstimatedHosts - larger) / (larger - smaller));
  estimate("with each doubling", std::log(kEstimatedHosts / larger) / std::log(larger / smaller));
}

// Every host must get the list of missing ranks once, to give it to its own.
void report_timeouts(const Options& options, const Costs& costs) {
  fmt::print(
      "| Hosts | Last error, ms after the deadline | Messages | KiB sent | KiB of one list a host "
      "| Other bytes / (hosts × log2 hosts) | Core CPU, ms | Core CPU, µs / (hosts × log2 hosts) "
      "| Most KiB of a daemon | Most core CPU of a daemon, ms |\n"
      "|---|---|---|---|---|---|---|---|---|---|\n");
  for (const size_t hosts : options.sizes) {
    RankSet absent;
    for (HostId host = 1; host <= hosts; host++) absent.append(host * kRanksPerHost - 1);
    Site site(hosts, options, costs);
    const Cost overdue = site.time_out(absent);
    const Work all = combine(site.accounts(), std::plus()).work;
    const Work most = most_of(site.accounts()).work;
    Rope list;
    wire::Writer{list}(absent);
    const uint64_t lists = (hosts - 1) * list.size();
    const double scale = static_cast<double>(hosts) * std::log2(hosts);
    const double other_bytes = static_cast<double>(all.bytes_sent) - static_cast<double>(lists);
    fmt::print("| {} | {:.1f} | {} | {} | {} | {:.0f} | {:.1f} | {:.1f} | {} | {:.1f} |\n", hosts,
               in_ms(overdue), all.frames, all.bytes_sent / 1024, lists / 1024, other_bytes / scale,
               in_ms(all.core_time), Cost(all.core_time).count() / scale, most.bytes_sent / 1024,
               in_ms(most.core_time));
  }
}

// Every rank hands its daemon a roster of all hosts, so the work of each daemon is what should be
// in proportion to them.
void report_successors(const Options& options) {
  fmt::print(
      "| Hosts | Daemon | Messages sent | KiB sent | New links | Allocations | Core CPU, ms |\n"
      "|---|---|---|---|---|---|---|\n");
  std::map<std::string_view, std::array<double, 3>> first;
  for (const size_t hosts : options.sizes) {
    Site site(hosts, options, std::nullopt);
    site.shrink();
    const Account others = most_of(std::span(site.accounts()).subspan(kRoot + 1));
    for (const auto& [who, used] :
         {std::pair{"root", site.accounts()[kRoot]}, {"others", others}}) {
      fmt::print("| {} | {} | {} | {} | {} | {} | {:.1f} |\n", hosts, who, used.work.frames,
                 used.work.bytes_sent / 1024, used.work.links, used.allocations,
                 in_ms(used.work.core_time));
      const auto each = [&](uint64_t count) { return 1.0 * count / hosts; };
      const std::array per_host{each(used.work.frames), each(used.work.links),
                                each(used.allocations)};
      const auto& before = first.try_emplace(who, per_host).first->second;
      const auto keeps_pace = [](double now, double then) { return now <= kMostGrowth * then; };
      if (std::ranges::equal(per_host, before, keeps_pace)) continue;
      throw Violation(fmt::format("the work of the {} grows faster than the hosts", who));
    }
  }
}

void report_restarts(const Options& options) {
  fmt::print("| Hosts | Downtime, ms | The root's new links |\n|---|---|---|\n");
  for (const size_t hosts : options.sizes) {
    for (const Duration downtime : {Duration(50ms), Duration(2s)}) {
      Site site(hosts, options, std::nullopt);
      site.restart_root(downtime);
      const uint64_t links = site.accounts()[kRoot].work.links;
      fmt::print("| {} | {} | {} |\n", hosts, to_ms(downtime), links);
      // Each of its children finds the old daemon gone, and then dials for itself and for others.
      if (links > 3 * uint64_t{Self().fan_out}) throw Violation("the root made too many links");
    }
  }
}

void run(const Options& options) {
  if (options.successor) return report_successors(options);
  if (options.restart) return report_restarts(options);
  const Costs costs = measure_costs();
  fmt::print(
      "Costs: {:.0f} us to dial, {:.0f} us to accept, {:.1f} us a client, {:.1f} us a read or "
      "write, {:.2f} ns a byte on a link, {:.2f} ns a byte of result\n\n",
      costs.dial.count(), costs.accept.count(), costs.client.count(), costs.write.count(),
      1000 * costs.link_byte.count(), 1000 * costs.result_byte.count());
  options.timeout ? report_timeouts(options, costs) : report_exchanges(options, costs);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("\nThis run's peak memory: {} MiB\n", usage.ru_maxrss / 1024);
}

std::optional<Options> parse_options(int argc, char** argv) {
  constexpr std::array<option, 7> kKnown{{{"host-list", no_argument, nullptr, 'l'},
                                          {"full-result", no_argument, nullptr, 'f'},
                                          {"timeout", no_argument, nullptr, 't'},
                                          {"successor", no_argument, nullptr, 's'},
                                          {"restart", no_argument, nullptr, 'a'},
                                          {"radix", required_argument, nullptr, 'r'}}};
  Options options;
  for (int found; (found = getopt_long(argc, argv, "", kKnown.data(), nullptr)) != -1;) {
    if (found == '?') return std::nullopt;
    options.host_list |= found == 'l';
    options.full_result |= found == 'f';
    options.timeout |= found == 't';
    options.successor |= found == 's';
    options.restart |= found == 'a';
    if (found == 'r') options.radix = parse_number(optarg, 64);
  }
  std::set<size_t> sizes;
  for (int i = optind; i < argc; i++) sizes.insert(parse_number(argv[i], kEstimatedHosts));
  if (options.radix < 2 || sizes.empty() || *sizes.begin() < 2) return std::nullopt;
  options.sizes.assign(sizes.begin(), sizes.end());
  return options;
}

}  // namespace
}  // namespace rdzv::sim

int main(int argc, char** argv) {
  try {
    const auto options = rdzv::sim::parse_options(argc, argv);
    if (!options) {
      std::fputs(rdzv::sim::kUsage, stderr);
      return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    rdzv::sim::run(*options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
