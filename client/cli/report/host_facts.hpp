#pragma once

#include <string>

namespace rdzv::cli {

// This host's software, PCI devices and RDMA settings, as lines of text. It opens no RDMA device,
// so it works where a driver does not, and it shows only the variables that it lists by name.
std::string host_facts();

}  // namespace rdzv::cli
