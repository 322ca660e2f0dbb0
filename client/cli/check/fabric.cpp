#include "client/cli/check/fabric.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rdzv::check {

std::string PortFacts::name() const {
  return address.port == 0 ? address.device : fmt::format("{}:{}", address.device, address.port);
}

const char* verdict_name(Verdict verdict) {
  constexpr std::array kNames{"ok",          "untested", "down", "absent",  "unusable", "mismatch",
                              "unreachable", "corrupt",  "slow", "cut_off", "suspect"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string Port::label() const { return facts.name().empty() ? host : host + " " + facts.name(); }

bool Port::is_faulty() const { return blamed || verdict >= Verdict::kMismatch; }

size_t Trial::witness() const {
  if (found[0].step != found[1].step) return found[1].step < found[0].step ? 1 : 0;
  return !found[0].passed() && found[1].fault > found[0].fault ? 1 : 0;
}

bool Trial::is_conclusive() const {
  const Fault fault = finding().fault;
  return passed() ||
         (fault != Fault::kUntried && fault != Fault::kMismatch && fault != Fault::kLocal);
}

bool Fabric::can_run(const Trial& trial) const {
  return std::ranges::all_of(trial.testers,
                             [&](size_t tester) { return testers[tester].problem.empty(); });
}

std::optional<std::array<size_t, 2>> Fabric::ports_tested(const Trial& trial) const {
  const Tester& a = testers[trial.testers[0]];
  const Tester& b = testers[trial.testers[1]];
  if (!a.port || !b.port || !trial.is_conclusive() || (a.host == b.host && host_count > 1))
    return std::nullopt;
  return std::array{*a.port, *b.port};
}

Trial Fabric::trial_between(size_t port, size_t partner, Kind kind) const {
  const auto tester = [&](size_t index) {
    return static_cast<uint32_t>(ports[index].tester.value_or(0));
  };
  return {{tester(port), tester(partner)}, kind};
}

void Fabric::add_retest(Kind kind, size_t port, size_t partner) {
  trials.emplace_back(trial_between(port, partner, kind)).retest = true;
}

std::string format_bandwidth(uint64_t kbps) {
  const auto value = static_cast<double>(kbps);
  return kbps < 999'500 ? fmt::format("{:.3g} Mb/s", value / 1e3)
                        : fmt::format("{:.4g} Gb/s", value / 1e6);
}

std::string some_of(const std::vector<std::string>& names, size_t most) {
  if (names.size() <= most) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + most, ", "),
                     names.size() - most);
}

}  // namespace rdzv::check
