#include "daemon/shell/config_check.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <stdexcept>

#include "common/text.hpp"
#include "daemon/shell/listen_addresses.hpp"

namespace rdzv {
namespace {

namespace fs = std::filesystem;

// The one that the unit hands over.
constexpr const char* kServiceKey = "/etc/rdma-rendezvous/key";

void require_open_to_all(const fs::path& path, mode_t needed, const char* letter) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || (file.st_mode & needed) != 0) return;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("{0} has mode {1:04o}, so the service, which has no fixed user, cannot "
                          "read its configuration. Run: chmod a+{2} {0}",
                          printable(path.string()), file.st_mode & 07777, letter));
}

void require_readable_config() {
  std::error_code absent;
  const fs::path target = fs::canonical(kDefaultConfig, absent);
  for (const fs::path& file : {fs::path(kDefaultConfig), target}) {
    for (fs::path folder = file.parent_path(); folder.has_relative_path();
         folder = folder.parent_path()) {
      require_open_to_all(folder, S_IXOTH, "x");
    }
  }
  require_open_to_all(kDefaultConfig, S_IROTH, "r");
}

// A key is private, so only a credential of systemd's can be both root's and the service's.
void require_readable_key(const std::string& path) {
  struct stat file {};
  if (access("/run/systemd/system", F_OK) != 0 || path.starts_with("/run/credentials/") ||
      stat(path.c_str(), &file) != 0 || file.st_uid != 0) {
    return;
  }
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("key file {} is root's, so the service cannot read it. Remove key-file "
                          "from {}, and the unit hands over {}",
                          printable(path), kDefaultConfig, kServiceKey));
}

}  // namespace

std::string check_configuration(Options options) {
  const bool as_service = options.config.empty() && options.key_file.empty() &&
                          options.default_key_file.empty() && !options.insecure;
  const bool key_is_hidden = as_service && access(kServiceKey, R_OK) != 0 && errno == EACCES;
  if (as_service) require_readable_config();
  if (as_service && !key_is_hidden) options.default_key_file = kServiceKey;

  const Configuration configuration = load_configuration(options);
  const Settings& settings = configuration.settings;
  if (as_service && configuration.key_is_configured) require_readable_key(settings.key_file);
  const bool key_unchecked = key_is_hidden && configuration.security() == Security::kClosed;
  try {
    if (key_unchecked || configuration.security() != Security::kClosed) {
      listen_addresses(settings.listen);
    }
  } catch (const std::runtime_error& error) {
    throw Error(RDZV_INVALID_ARGUMENT, error.what());
  }
  return key_unchecked
             ? fmt::format("the configuration is valid, but only root can check {}", kServiceKey)
             : "the configuration is valid";
}

}  // namespace rdzv
