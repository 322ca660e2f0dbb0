// `env`: the job that the options, the variables and the launchers describe. It needs no daemon.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/launch/job_plan.hpp"
#include "common/json.hpp"

namespace rdzv::cli {
namespace {

struct Setting {
  const char* key;    // in JSON; in capitals it ends the variable's name
  std::string value;  // empty if it is not known
  bool is_number = false;
};

Setting number(const char* key, std::optional<uint32_t> value) {
  return {key, value ? std::to_string(*value) : "", true};
}

// With no root of its own, a job that may span hosts has whichever the daemon is configured with.
std::string root_of(const MeshRank& member) {
  if (!member.root.host.empty()) return member.root.text();
  return member.fallback == RootFallback::kLocal ? "localhost" : "";
}

std::vector<Setting> list_settings(const JobPlan& plan) {
  const auto* mesh = std::get_if<MeshRank>(&plan.member);
  return {{"job", mesh != nullptr ? mesh->job : ""},
          number("rank", plan.rank()),
          number("size", plan.size()),
          {"root", mesh != nullptr ? root_of(*mesh) : ""},
          number("local_rank", plan.local_rank),
          number("local_size", plan.local_size),
          {"step", plan.step},
          {"launcher", plan.launcher},
          {"protocol", mesh != nullptr ? "mesh" : "pairwise"}};
}

std::string shell_word(const std::string& text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789@%+:,./_-";
  if (lower(text).find_first_not_of(kPlain) == std::string::npos) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

void print_assignments(const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    std::string name = setting.key;
    std::ranges::transform(name, name.begin(), ::toupper);
    print(fmt::format("RDMA_RENDEZVOUS_{}={}\n", name, shell_word(setting.value)));
  }
}

void print_settings_json(const std::vector<Setting>& settings) {
  std::vector<std::pair<std::string_view, std::string>> members;
  for (const auto& [key, value, is_number] : settings) {
    const std::string text = is_number ? value : json::string(value);
    members.emplace_back(key, value.empty() ? "null" : text);
  }
  print(json::object(members) + '\n');
}

int env(const JobOptions& arguments) {
  const JobPlan plan = plan_job(library_options(arguments).to_c(), ::getenv);
  for (const std::string& warning : plan.warnings) say("warning: " + warning);
  (arguments.json ? print_settings_json : print_assignments)(list_settings(plan));
  return 0;
}

void declare_env(Parser& parser, JobOptions& arguments) {
  parser.describe("Print this process's job, rank and size, as shell assignments",
                  "  srun rdma-rendezvous env --json\n"
                  R"(  job=$(rdma-rendezvous env) && eval "$job" && echo "$RDMA_RENDEZVOUS_RANK")");
  declare_job_options(parser, arguments);
}

const Registration kEnv("env", declare_env, env);

}  // namespace
}  // namespace rdzv::cli
