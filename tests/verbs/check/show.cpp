// Prints the report of a made-up cluster with eight ports a host and faults of each kind, and on
// standard error what that took: check-made-up HOSTS RANKS-ON-EACH text|json|html [NAME-OF-HOST-7]
#include <sys/resource.h>

#include <cstdio>
#include <ctime>

#include "client/cli/check/report.hpp"
#include "common/text.hpp"
#include "tests/verbs/check/made_up.hpp"

using namespace rdzv;
using namespace rdzv::check;

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const unsigned hosts = parse_number(words.at(0));
  MadeUp cluster(hosts, 8, parse_number(words.at(1)));
  cluster.broken = {{{7, 3}, Fault::kSilent}, {{hosts / 2, 5}, Fault::kLargeLost}};
  cluster.speeds = {{{hosts / 3, 3}, 0.45}, {{hosts - 2, 3}, 0.8}, {{hosts / 4, 0}, 0.5}};
  cluster.edit({hosts / 4, 0}, [](PortFacts& port) { port.rate_mbps = 200'000; });
  cluster.edit({hosts / 5, 1}, [](PortFacts& port) { port.firmware = "28.35.3006"; });
  cluster.take_down({hosts / 6, 2});
  cluster.remove_last_port(hosts - 5);
  for (auto& entry : cluster.inventories) {
    if (words.size() > 3 && entry.second.host == "n7") entry.second.host = words[3];
  }

  const Fabric fabric = cluster.run({.bandwidth = true});
  const Report report(fabric);
  const std::string& form = words.at(2);
  std::puts((form == "html"   ? report.html("made-up")
             : form == "json" ? report.json(true)
                              : report.text())
                .c_str());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print(stderr,
             "{} trials in {} sets, at most {} tasks for a rank and {} KiB of orders; {:.1f} s of "
             "CPU, {} MiB\n",
             fabric.trials.size(), cluster.sets, cluster.most_tasks, cluster.most_bytes >> 10,
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC, usage.ru_maxrss >> 10);
}
