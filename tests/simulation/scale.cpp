// One exchange on many hosts, first on new daemons and then on warm links, or one that times out.
// Each host has a CPU and a network port of its own: the core's measured CPU time and the shell's
// costs pass as its time.
#include <fmt/core.h>
#include <getopt.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "common/text.hpp"
#include "common/wire.hpp"
#include "proto/result_table.hpp"
#include "tests/simulation/costs.hpp"
#include "tests/simulation/process.hpp"
#include "tests/simulation/trace.hpp"

namespace rdzv::sim {
namespace {

constexpr uint32_t kRanksPerHost = 8;
constexpr size_t kPayloadSize = 64;
constexpr Duration kLatency = 100us;
constexpr double kBytesPerMicrosecond = 1250;  // 10 Gbit/s
constexpr HostId kRoot = 0;
constexpr size_t kMostLinks = 64;
constexpr size_t kEstimatedHosts = 12288;
constexpr Duration kTimeout = 20s;

constexpr const char* kUsage = R"(usage: rdzv-simulate-scale [OPTION...] HOSTS...

  --host-list    the ranks know every host, and each rank's place
  --full-result  enlarge the values until the result is as large as on 12288 hosts
  --timeout      every host is short of one rank
  --radix K      from 2 to 64
)";

struct Options {
  bool host_list = false;
  bool full_result = false;
  bool timeout = false;
  uint32_t radix = Settings().radix;
  std::vector<size_t> sizes;  // ascending
};

struct Account {
  Work work;
  Cost cpu{};
  uint64_t steps = 0;  // a bit for each in which it sent data
};

class Accounts : public Meter {
 public:
  Accounts(const World& world, const Costs& costs, size_t hosts)
      : accounts(hosts), world_(world), costs_(costs), cpu_free_(hosts), port_free_(hosts) {}

  // All hosts share one heap, and malloc sorts what was freed on its next large request. One is
  // made first, or a host would be charged for what a thousand others freed.
  void start_clock() override {
    for (int i = 0; i < 4; i++) {
      void* volatile block = std::malloc(100'000);
      std::free(block);
    }
    clock_started_ = thread_cpu_time();
  }

  std::chrono::nanoseconds stop_clock() override { return thread_cpu_time() - clock_started_; }

  void note_frame(HostId host, const Rope& frame) override {
    const std::optional<mesh::Message> message = carried_by(frame);
    const auto* data = message ? std::get_if<mesh::Data>(&*message) : nullptr;
    if (data != nullptr) accounts[host].steps |= uint64_t{1} << data->step;
  }

  std::pair<Time, Time> charge(HostId host, const Work& work) override {
    const Cost cpu = work.core_time + work.dialled * costs_.dial +
                     (work.links - work.dialled) * costs_.accept + work.clients * costs_.client +
                     work.reads * costs_.read + work.writes * costs_.write +
                     (work.bytes_sent + work.bytes_received) * costs_.link_byte +
                     work.result_bytes * costs_.result_byte;
    Account& account = accounts[host];
    account.cpu += cpu;
    account.work.core_time += work.core_time;
    for (const auto count : {&Work::links, &Work::frames, &Work::bytes_sent}) {
      account.work.*count += work.*count;
    }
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
  Costs costs_;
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
    return {{0, Kind::kBytes, payload(process.rank())}};
  }

  void on_result(const Process& process, const SharedTable& table) override {
    if (checked_.lock() != table && table->flatten() != expected_) {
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
  Site(size_t hosts, const Options& options, const Costs& costs)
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
    for (const Process& rank : run_job(name, {})) {
      if (rank.completed() == 1) continue;
      throw Violation(rank.title() + ": " + rank.error().value_or(Error()).message);
    }
    return checker_.last_result - began;
  }

  // Gives the time from the ranks' deadline to the last error.
  Cost time_out(const RankSet& absent) {
    const Time deadline = world_.now() + kTimeout;
    Time last = deadline;
    for (const Process& rank : run_job("short", absent)) {
      const Error error = rank.error().value_or(Error());
      if (error.code != RDZV_TIMEOUT || error.ranks != absent) {
        throw Violation(rank.title() + " was not told exactly who is missing: " + error.message);
      }
      last = std::max(last, rank.ended_at());
    }
    return last - deadline;
  }

  // Of the last job, by host.
  const std::vector<Account>& accounts() const { return meter_.accounts; }

 private:
  const std::deque<Process>& run_job(const char* name, const RankSet& absent) {
    meter_.accounts.assign(nodes_.size(), {});
    ranks_.clear();
    Script script{.member = MeshRank{.job = name,
                                     .size = size_,
                                     .root = {Network::name_of(kRoot)},
                                     .placement = placement_},
                  .calls = {Operation::kExchange},
                  .timeout = kTimeout,
                  .local_size = kRanksPerHost};
    for (Rank rank = 0; rank < size_; rank++) {
      if (absent.has(rank)) continue;
      std::get<MeshRank>(script.member).rank = rank;
      const HostId host = rank / kRanksPerHost;
      ranks_.emplace_back(world_, network_, nodes_[host], host, checker_, script).start();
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

void run(const Options& options) {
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
  constexpr std::array<option, 5> kKnown{{{"host-list", no_argument, nullptr, 'l'},
                                          {"full-result", no_argument, nullptr, 'f'},
                                          {"timeout", no_argument, nullptr, 't'},
                                          {"radix", required_argument, nullptr, 'r'}}};
  Options options;
  for (int found; (found = getopt_long(argc, argv, "", kKnown.data(), nullptr)) != -1;) {
    if (found == '?') return std::nullopt;
    options.host_list |= found == 'l';
    options.full_result |= found == 'f';
    options.timeout |= found == 't';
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
