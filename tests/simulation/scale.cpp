// One exchange on many hosts, first on new daemons and then on warm links. Each host has a CPU and
// a network port of its own: the core's measured CPU time and the shell's costs pass as its time.
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "common/text.hpp"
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
constexpr size_t kTargetHosts = 12288;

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
  Checker(const World& world, uint32_t size) : world_(world) {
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
  static Bytes payload(Rank rank) { return Bytes(fmt::format("{:>{}}", rank, kPayloadSize)); }

  const World& world_;
  std::string expected_;
  std::weak_ptr<const Rope> checked_;
};

double in_ms(Cost cost) { return cost.count() / 1000; }

void print_row(size_t hosts, const char* links, Cost time, const char* who, const Account& used) {
  fmt::print("| {} | {} | {:.1f} | {} | {} | {} | {} | {} | {:.1f} | {:.1f} |\n", hosts, links,
             in_ms(time), who, used.work.frames, used.work.bytes_sent / 1024, used.work.links,
             std::popcount(used.steps), in_ms(used.work.core_time), in_ms(used.cpu));
}

// Gives the time from the ranks' start to the last result, cold and warm.
std::vector<Cost> run_hosts(size_t hosts, uint32_t radix, const Costs& costs) {
  World world(hosts, false);
  Network network(world, hosts);
  network.weather.latency = kLatency;
  Accounts meter(world, costs, hosts);
  Settings settings{.radix = radix};
  settings.history_memory = 0;  // one machine cannot keep every host's last result
  std::deque<Node> nodes;
  for (HostId host = 0; host < hosts; host++) {
    nodes.emplace_back(world, network, host, settings, &meter).start();
  }
  const auto size = static_cast<uint32_t>(hosts * kRanksPerHost);
  Checker checker(world, size);
  std::deque<Process> ranks;
  std::vector<Cost> times;
  for (const char* links : {"cold", "warm"}) {
    meter.accounts.assign(hosts, {});
    const Time began = world.now();
    for (Rank rank = 0; rank < size; rank++) {
      const HostId host = rank / kRanksPerHost;
      const MeshRank member{links, rank, size, {Network::name_of(kRoot)}};
      const Script script{.member = member, .calls = {Operation::kExchange}};
      ranks.emplace_back(world, network, nodes[host], host, checker, script).start();
    }
    world.run_for(kDefaultTimeout / 2);  // so the warm job still knows which daemon the root is
    for (const Process& rank : ranks) {
      if (rank.completed() == 1) continue;
      throw Violation(rank.title() + ": " + rank.error().value_or(Error()).message);
    }
    times.emplace_back(checker.last_result - began);
    // The most of each figure, whichever daemon had it.
    Account most;
    for (HostId host = kRoot + 1; host < hosts; host++) {
      const Account& account = meter.accounts[host];
      for (const auto count : {&Work::links, &Work::frames, &Work::bytes_sent}) {
        most.work.*count = std::max(most.work.*count, account.work.*count);
      }
      most.work.core_time = std::max(most.work.core_time, account.work.core_time);
      most.cpu = std::max(most.cpu, account.cpu);
      most.steps |= account.steps;
    }
    print_row(hosts, links, times.back(), "root", meter.accounts[kRoot]);
    print_row(hosts, links, times.back(), "others", most);
    if (most.work.links > kMostLinks) throw Violation("a daemon made too many links");
  }
  return times;
}

void run(const std::vector<size_t>& sizes, uint32_t radix) {
  const Costs costs = measure_costs();
  fmt::print(
      "Costs: {:.0f} us to dial, {:.0f} us to accept, {:.1f} us a client, {:.1f} us a read or "
      "write, {:.2f} ns a byte on "
      "a link, {:.2f} ns a byte of result\n\n",
      costs.dial.count(), costs.accept.count(), costs.client.count(), costs.write.count(),
      1000 * costs.link_byte.count(), 1000 * costs.result_byte.count());
  fmt::print(
      "| Hosts | Links | Time, ms | Daemon | Messages sent | KiB sent | New links | Steps "
      "| Core CPU, ms | All CPU, ms |\n|---|---|---|---|---|---|---|---|---|---|\n");
  std::vector<Cost> times;
  for (const size_t hosts : sizes) times = run_hosts(hosts, radix, costs);
  const double factor = static_cast<double>(kTargetHosts) / sizes.back();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("\nEstimate for {} hosts, in proportion to the last: {:.0f} ms cold, {:.0f} ms warm\n",
             kTargetHosts, in_ms(factor * times[0]), in_ms(factor * times[1]));
  fmt::print("This run's peak memory: {} MiB\n", usage.ru_maxrss / 1024);
}

}  // namespace
}  // namespace rdzv::sim

int main(int argc, char** argv) {
  try {
    std::vector<size_t> sizes;
    const bool has_radix = argc > 2 && std::string_view(argv[1]) == "--radix";
    const uint32_t radix = has_radix ? rdzv::parse_number(argv[2], 64) : rdzv::Settings().radix;
    for (int i = has_radix ? 3 : 1; i < argc; i++)
      sizes.push_back(rdzv::parse_number(argv[i], UINT16_MAX));
    if (radix < 2 || sizes.empty() || std::count(sizes.begin(), sizes.end(), 0) != 0) {
      std::fputs("usage: rdzv-simulate-scale [--radix K] HOSTS...\n", stderr);
      return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    rdzv::sim::run(sizes, radix);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
