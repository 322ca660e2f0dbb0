// What an admin says must hold, and what does not matter: doctor's --require and --ignore.
#pragma once

#include <set>
#include <string>

#include "client/cli/doctor_checks.hpp"
#include "client/cli/parser.hpp"

namespace rdzv::cli {

struct DoctorPolicy {
  // Drops what is ignored, and fails what is required but is in doubt or was not checked.
  void apply(Diagnoses& report) const;

  std::set<std::string> required;
  std::set<std::string> ignored;
};

void declare_policy_options(Parser& parser, DoctorPolicy& policy);

}  // namespace rdzv::cli
