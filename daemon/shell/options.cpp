#include "daemon/shell/options.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <utility>

#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/config_file.hpp"

namespace rdzv {
namespace {

Error misuse(std::string_view cause) {
  return {RDZV_INVALID_ARGUMENT, fmt::format("{}; see rdma-rendezvousd --help", cause)};
}

// A file that may be there but is out of reach counts, so that reading it says what is wrong.
bool may_exist(const std::string& path) {
  struct stat file {};
  return lstat(path.c_str(), &file) == 0 || errno != ENOENT;
}

// CLI11 would take the next option for a value that is missing.
std::string require_value(const std::string& text) {
  return text.empty() || text.starts_with("--") ? "it needs a value" : "";
}

CLI::Option* takes_value(CLI::Option* option, const char* type) {
  return option->type_name(type)->check(require_value)->allow_extra_args(false);
}

// A flag that overrides the configuration's key of the same name.
void add_key(CLI::App& app, Options& options, const std::string& key, const char* type,
             const char* help) {
  const auto keep = [&options, key](const std::string& value) {
    try {
      Settings trial;
      set_config_key(trial, key, value);
    } catch (const ParseError& error) {
      throw Error(RDZV_INVALID_ARGUMENT, fmt::format("--{}: {}", key, error.what()));
    }
    options.keys.emplace(key, value);
  };
  takes_value(app.add_option("--" + key)->description(help), type)->take_all()->each(keep);
}

void add_task(CLI::App& app, Options& options, const char* flag, Options::Task task,
              const char* help) {
  app.add_flag_callback(
         flag, [&options, task] { options.task = task; }, help)
      ->disable_flag_override();
}

void declare(CLI::App& app, Options& options) {
  app.name("rdma-rendezvousd")
      ->description("Exchanges endpoints between the ranks of RDMA jobs. Run one on each host.")
      ->allow_extras();
  app.get_formatter()->column_width(27);
  app.set_help_flag("-h,--help", "print this text");
  app.option_defaults()->take_last();
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    takes_value(app.add_option(flag, path, help), "FILE");
  };
  add_file("--config", options.config,
           "default: /etc/rdma-rendezvous/rdma-rendezvous.conf, if it exists");
  add_key(app, options, "socket", "PATH", "for local ranks; default: /run/rdma-rendezvous/socket");
  add_key(app, options, "listen", "ADDRESS[:PORT]",
          "or a network or an interface; may be repeated; default: all, port 7477");
  add_file("--key-file", options.key_file, "the cluster key, from `rdma-rendezvous keygen`");
  add_file("--default-key-file", options.default_key_file,
           "the key if no other is configured, and if this file exists");
  takes_value(app.add_option("--journal", options.journal,
                             "what survives a restart; default: in /run, or else in /dev/shm"),
              "FOLDER");
  app.add_flag("--insecure", options.insecure,
               "talk to other daemons with no key; users are then not isolated")
      ->disable_flag_override();
  app.add_flag("--private", options.is_private,
               "serve one launch, and stop when the pipe on standard input closes")
      ->disable_flag_override();
  add_key(app, options, "name", "HOSTNAME", "this host's name in messages; default: the host name");
  add_key(app, options, "log-level", "LEVEL", "error, warning, info (the default) or debug");
  add_task(app, options, "--check-config", Options::Task::kCheck,
           "check what the service will read, and exit with 0 or 2");
  add_task(app, options, "--version", Options::Task::kVersion, "print the version");
}

}  // namespace

Security Configuration::security() const {
  if (!keys.empty()) return Security::kKeyed;
  return settings.insecure ? Security::kInsecure : Security::kClosed;
}

Options parse_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app;
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return {.task = Options::Task::kHelp};
  } catch (const CLI::ParseError& error) {
    throw misuse(printable(error.what()));
  }
  if (const auto unknown = app.remaining(); !unknown.empty()) {
    throw misuse("unknown option " + quote(unknown.front()));
  }
  if (options.insecure && !options.key_file.empty()) {
    throw misuse("--key-file and --insecure exclude each other");
  }
  if (options.is_private && !options.journal.empty()) {
    throw misuse("a private daemon keeps no journal");
  }
  return options;
}

// The closing text is not CLI11's footer, which later versions wrap in the middle of a command.
std::string usage() {
  Options unused;
  CLI::App app;
  declare(app, unused);
  return app.help() + R"(Options win over the configuration file.
With neither a key nor --insecure, the mesh port stays closed, and jobs on one host still work.
SIGHUP rereads the configuration and the keys. SIGTERM and SIGINT stop the daemon.

Examples:
  rdma-rendezvousd --key-file /etc/rdma-rendezvous/key
  rdma-rendezvousd --socket "$(mktemp -d)/socket" --listen 0.0.0.0:17477 --key-file ~/cluster.key
)";
}

Configuration load_configuration(const Options& options) {
  Settings settings;
  if (!options.config.empty()) {
    settings = load_config(options.config);
  } else if (may_exist(kDefaultConfig)) {
    settings = load_config(kDefaultConfig);
  }
  if (options.keys.contains("listen")) settings.listen.clear();
  for (const auto& [key, value] : options.keys) set_config_key(settings, key, value);
  if (settings.name.empty()) settings.name = local_hostname();
  if (options.insecure || !options.key_file.empty()) {
    settings.insecure = options.insecure;
    settings.key_file = options.key_file;
  }
  const bool key_is_configured = !settings.key_file.empty();
  if (!key_is_configured && !settings.insecure && may_exist(options.default_key_file)) {
    settings.key_file = options.default_key_file;
  }
  std::vector<ClusterKey> keys;
  if (!settings.key_file.empty()) keys = load_key_file(settings.key_file);
  return {std::move(settings), std::move(keys), key_is_configured};
}

}  // namespace rdzv
