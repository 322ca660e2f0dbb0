// Runs seeds, and prints how to replay each one that fails.
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "tests/simulation/scenarios.hpp"
#include "tests/simulation/world.hpp"

#ifdef RDZV_SANITIZED
#include <sanitizer/common_interface_defs.h>
#endif

namespace rdzv::sim {
namespace {

constexpr const char* kUsage =
    "usage: rdzv-simulate COUNT [FIRST [WORDS]]   run COUNT seeds, or those whose scenario has "
    "WORDS\n"
    "       rdzv-simulate --trace SEED            replay one, and print every step\n";
constexpr unsigned kSecondsPerSeed = 300;
constexpr uint64_t kMostFailures = 20;
constexpr uint64_t kReplayEvery = 47;

// Made before each seed, since a signal handler cannot.
std::string last_words;

void say_last_words() {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, last_words.data(), last_words.size());
}

void report_crashes() {
#ifdef RDZV_SANITIZED
  __sanitizer_set_death_callback(say_last_words);
  const auto signals = {SIGABRT, SIGALRM};
#else
  const auto signals = {SIGABRT, SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
#endif
  for (const int signal : signals) {
    std::signal(signal, [](int /*caught*/) {
      say_last_words();
      _exit(1);
    });
  }
}

int run(const char* program, uint64_t first, uint64_t count, bool tracing,
        std::string_view words = "") {
  Outcome total;
  uint64_t failures = 0;
  uint64_t played = 0;
  for (uint64_t seed = first; seed < first + count && failures < kMostFailures; seed++) {
    if (std::string_view(scenario_name(seed)).find(words) == std::string_view::npos) continue;
    played++;
    const std::string replay = fmt::format("replay it with: {} --trace {}", program, seed);
    last_words = fmt::format("seed {} crashed or hung; {}\n", seed, replay);
    alarm(kSecondsPerSeed);
    try {
      const Outcome outcome = run_seed(seed, tracing);
      if (seed % kReplayEvery == 0 && run_seed(seed, false) != outcome) {
        throw Violation("a second run went differently");
      }
      total.steps += outcome.steps;
      total.results += outcome.results;
      total.errors += outcome.errors;
    } catch (const std::exception& error) {
      failures++;
      fmt::print("seed {} ({}) failed: {}\n  {}\n", seed, scenario_name(seed), error.what(),
                 replay);
    }
  }
  fmt::print("{} of {} seeds failed; the others took {} steps, and gave {} results and {} errors\n",
             failures, played, total.steps, total.results, total.errors);
  return failures == 0 && played != 0 ? 0 : 1;
}

}  // namespace
}  // namespace rdzv::sim

int main(int argc, char** argv) {
  using namespace rdzv;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  sim::report_crashes();
  try {
    if (argc == 3 && std::string_view(argv[1]) == "--trace") {
      return sim::run(argv[0], parse_number(argv[2]), 1, true);
    }
    if (argc >= 2 && argc <= 4) {
      return sim::run(argv[0], argc >= 3 ? parse_number(argv[2]) : 1, parse_number(argv[1]), false,
                      argc == 4 ? argv[3] : "");
    }
  } catch (const ParseError& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  std::fputs(sim::kUsage, stderr);
  return 2;
}
