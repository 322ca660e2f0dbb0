#include "client/cli/doctor_policy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "common/parse_error.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// Each check, and what to do if it is required but was not made. Null for one that is always made,
// or that speaks only when something is wrong.
const std::map<std::string_view, const char*>& all_checks() {
  static const std::map<std::string_view, const char*> checks{
      {"daemon", nullptr},
      {"descriptors", nullptr},
      {"drain", nullptr},
      {"host", "Name the hosts that must answer."},
      {"key", "Only the local daemon can tell, so start it first."},
      {"launcher", nullptr},
      {"memlock", nullptr},
      {"name", nullptr},
      {"nccl", nullptr},
      {"port", "The daemon opens its port once it runs with a cluster key."},
      {"rdma", nullptr},
      {"restart", nullptr}};
  return checks;
}

void add_checks(const std::string& list, std::set<std::string>& chosen,
                const std::set<std::string>& others) {
  for (const std::string_view item : split(list, ',')) {
    const std::string name(trim(item));
    if (!all_checks().contains(name)) {
      std::vector<std::string_view> names;
      for (const auto& check : all_checks()) names.push_back(check.first);
      throw ParseError(
          fmt::format("{} is not a check; they are {}", quote(name), fmt::join(names, ", ")));
    }
    if (others.contains(name)) throw ParseError(quote(name) + " is both required and ignored");
    chosen.insert(name);
  }
}

}  // namespace

void DoctorPolicy::apply(Diagnoses& report) const {
  std::erase_if(report, [&](const Diagnosis& each) { return ignored.contains(each.check); });
  for (Diagnosis& each : report) {
    if (each.verdict == Verdict::kWarning && !each.harmless && required.contains(each.check)) {
      each.verdict = Verdict::kFailed;
    }
  }
  for (const std::string& check : required) {
    const char* remedy = all_checks().at(check);
    if (remedy != nullptr && std::ranges::find(report, check, &Diagnosis::check) == report.end()) {
      report.push_back({check, Verdict::kFailed, "it is required, but was not checked", remedy});
    }
  }
}

void declare_policy_options(Parser& parser, DoctorPolicy& policy) {
  parser.custom(
      {"--require", "CHECKS", "Fail if one of these only warns, as in key,rdma"},
      [&policy](const std::string& list) { add_checks(list, policy.required, policy.ignored); });
  parser.custom(
      {"--ignore", "CHECKS", "Leave these out, as in name,memlock"},
      [&policy](const std::string& list) { add_checks(list, policy.ignored, policy.required); });
}

}  // namespace rdzv::cli
