// The command line, and the configuration that it leads to. Everything here throws Error.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/key_file.hpp"
#include "proto/settings.hpp"
#include "proto/status.hpp"

namespace rdzv {

constexpr const char* kDefaultConfig = "/etc/rdma-rendezvous/rdma-rendezvous.conf";

struct Options {
  enum class Task { kServe, kCheck, kHelp, kVersion };

  Task task = Task::kServe;
  std::string config;
  std::string key_file;
  std::string default_key_file;
  std::string journal;
  bool insecure = false;
  bool is_private = false;
  std::multimap<std::string, std::string> keys;  // of the configuration, which flags override
};

struct Configuration {
  Settings settings;
  std::vector<ClusterKey> keys;
  bool key_is_configured = false;  // and not just the default key file

  Security security() const;
};

Options parse_options(int argc, const char* const* argv);
std::string usage();

// Reads the configuration file and the keys, as they are now.
Configuration load_configuration(const Options& options);

}  // namespace rdzv
