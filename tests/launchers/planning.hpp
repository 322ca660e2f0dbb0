// Plans jobs from variables that are written as a shell would take them: "A=1 B=2".
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <string>

#include "client/launch/job_plan.hpp"
#include "common/fd.hpp"
#include "common/text.hpp"
#include "tests/launchers/site.hpp"

namespace rdzv::test {

// Changes the options.
using Flags = std::function<void(rdzv_options&)>;

// A later setting replaces an earlier one. No process shows in /proc.
inline JobPlan plan(const std::string& settings, const Flags& flags = {}) {
  Variables variables;
  for (const std::string_view setting : split(settings, ' ')) {
    const size_t equals = setting.find('=');
    variables[std::string(setting.substr(0, equals))] = setting.substr(equals + 1);
  }
  rdzv_options options = RDZV_OPTIONS_INIT;
  options.caller = RDZV_CALLER_COMMAND_LINE;
  if (flags) flags(options);
  return plan_job(options, environment_of(variables), [](pid_t) { return std::nullopt; });
}

inline MeshRank mesh(const std::string& settings, const Flags& flags = {}) {
  return std::get<MeshRank>(plan(settings, flags).member);
}

// "JOB RANK/SIZE at ROOT", or "CODE: MESSAGE".
inline std::string outcome(const std::string& settings, const Flags& flags = {}) {
  try {
    const MeshRank member = mesh(settings, flags);
    const char* fallback = member.fallback == RootFallback::kLocal         ? "(local)"
                           : member.fallback == RootFallback::kDefaultOnly ? "(default)"
                                                                           : "(default or local)";
    return member.job + " " + std::to_string(member.rank) + "/" + std::to_string(member.size) +
           " at " + (member.root.host.empty() ? fallback : member.root.text());
  } catch (const Error& error) {
    return code_name(error.code) + (": " + error.message);
  }
}

// The first clue in which they differ; "name" if that does; empty if the two would meet.
inline std::string what_parts(const std::string& one, const std::string& other) {
  const MeshRank first = mesh(one);
  const MeshRank second = mesh(other);
  if (first.job != second.job) return "name";
  const Clues these = read_evidence(first.evidence);
  const Clues those = read_evidence(second.evidence);
  return std::string(first_difference(these, those).value_or(Difference()).what);
}

// Each rank's expected host; empty if the placement is not certain.
inline std::string hosts_by_rank(const std::string& settings, const Flags& flags = {}) {
  const Placement placement = mesh(settings, flags).placement;
  std::string names;
  for (const uint32_t host : placement.host_of) names += placement.hosts.at(host).text() + " ";
  return std::string(trim(names));
}

inline bool says(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view text) {
    if (write(file_.get(), text.data(), text.size()) != std::ssize(text)) std::abort();
  }
  const char* path() const { return path_.c_str(); }

 private:
  Fd file_{memfd_create("test", MFD_CLOEXEC)};
  std::string path_ = "/dev/fd/" + std::to_string(file_.get());
};

}  // namespace rdzv::test
