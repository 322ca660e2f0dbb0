// What "doctor" looks at. Each check appends what it found, and none of them throws.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/status.hpp"

namespace rdzv::cli {

enum class Verdict { kOk, kWarning, kFailed };

struct Diagnosis {
  std::string check;  // a stable word for scripts, such as "memlock"
  Verdict verdict = Verdict::kOk;
  std::string message;
  std::string remedy;     // unless it is ok
  std::string host;       // if it is about another host: as the user named it
  bool harmless = false;  // a warning that leaves the check met, even if it is required
};

using Diagnoses = std::vector<Diagnosis>;

void check_key(const Status& daemon, bool needs_other_hosts, Diagnoses& report);
void check_name(const std::string& name, Duration patience, Diagnoses& report);
void check_descriptors(const std::optional<Status>& daemon, Diagnoses& report);
// The ports, and the limit on locked memory, which matters only where there are some.
void check_rdma(Diagnoses& report);
void check_launcher(const std::optional<Status>& daemon, Diagnoses& report);

}  // namespace rdzv::cli
