// The host files of Open MPI, MPICH, DeepSpeed and PBS. docs/reference/files.md gives the forms.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"

namespace rdzv {

// A host and a number of consecutive ranks on it.
struct HostSlots {
  HostPort host;
  uint32_t slots = 1;

  bool operator==(const HostSlots&) const = default;
};

// One entry for each host that has slots, in order, so a host can repeat. Never empty. `warning`
// tells of the first word that was ignored but may have been meant as a host. These throw Error.
std::vector<HostSlots> parse_host_file(std::string_view bytes, const std::string& file_name,
                                       std::string* warning = nullptr);
std::vector<HostSlots> load_host_file(const std::string& path, std::string* warning = nullptr);

}  // namespace rdzv
