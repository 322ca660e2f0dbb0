#include "proto/key_file.hpp"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cerrno>
#include <charconv>
#include <filesystem>

#include "common/fd.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"
#include "proto/error.hpp"

namespace rdzv {
namespace {

constexpr std::string_view kAnyVersion = "rdzv-key-v";
constexpr std::string_view kPrefix = "rdzv-key-v1:";
constexpr size_t kMostKeys = 16;
constexpr size_t kLargestKeyFile = 64 << 10;

Error refusal(const std::string& path, std::string_view cause) {
  return {RDZV_INVALID_ARGUMENT, fmt::format("key file {} {}", printable(path), cause)};
}

// Strict, so that a damaged line of this version is not skipped as one of these.
bool is_later_key(std::string_view line) {
  if (!line.starts_with(kAnyVersion)) return false;
  line.remove_prefix(kAnyVersion.size());
  unsigned version = 0;
  const char* end = std::from_chars(line.data(), line.data() + line.size(), version).ptr;
  return version > 1 && line.substr(end - line.data()).starts_with(':');
}

ClusterKey parse_key(std::string_view line, const std::string& path, size_t number) {
  const auto bad = [&](std::string_view cause) {
    return refusal(path, fmt::format("has {} on line {}", cause, number));
  };
  if (!line.starts_with(kAnyVersion)) {
    throw bad("text that \"rdma-rendezvous keygen\" did not write");
  }

  ClusterKey key;
  bool whole = line.starts_with(kPrefix) && line.size() == kPrefix.size() + 2 * key.secret.size();
  for (size_t i = 0; whole && i < key.secret.size(); ++i) {
    const char* digits = line.data() + kPrefix.size() + 2 * i;
    whole = std::from_chars(digits, digits + 2, key.secret[i], 16).ptr == digits + 2;
  }
  if (!whole) throw bad("a damaged key (not 64 hexadecimal digits: copy the file again)");
  return key;
}

// systemd hands over a credential as root's file, with an access list that names the service's
// user. The mode's group bits then show that list's mask, and not what the group may do.
bool access_list_admits_only_us(int fd) {
  struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 16> entries;
  } list{};
  if (::fgetxattr(fd, "system.posix_acl_access", &list, sizeof list) <= 0) return false;
  for (const posix_acl_xattr_entry& entry : list.entries) {
    const unsigned tag = le16toh(entry.e_tag);
    const bool us = tag == ACL_USER && le32toh(entry.e_id) == ::geteuid();
    if (entry.e_perm != 0 && !us && tag != ACL_USER_OBJ && tag != ACL_MASK) return false;
  }
  return true;
}

void require_private(int fd, const std::string& path) {
  struct stat file {};
  if (::fstat(fd, &file) != 0) throw refusal(path, "cannot be read: " + errno_text(errno));
  if (!S_ISREG(file.st_mode)) throw refusal(path, "is not a regular file");
  if (file.st_uid != 0 && file.st_uid != ::geteuid()) {
    throw refusal(path, fmt::format("belongs to another user (uid {}). Run: chown {} {}",
                                    file.st_uid, ::geteuid(), printable(path)));
  }
  if ((file.st_mode & S_IRWXO) || ((file.st_mode & S_IRWXG) && !access_list_admits_only_us(fd))) {
    throw refusal(path, fmt::format("is open to other users (mode {:04o}). Run: chmod 600 {}",
                                    file.st_mode & 07777, printable(path)));
  }
}

std::string_view remedy_for_open(int error) {
  if (error == ENOENT) {
    return ". Copy it from another node, or make the first with \"rdma-rendezvous keygen\"";
  }
  if (error == EACCES) {
    return ". It must belong to the daemon's user. Under the systemd unit, leave key-file unset, "
           "and the unit hands the key over";
  }
  return "";
}

// The mode ignores the umask, since the daemon has no fixed user and reads its configuration there.
void make_folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code ignored;
  if (folder.empty() || std::filesystem::exists(folder, ignored)) return;
  if (::mkdir(folder.c_str(), 0755) == 0) {
    const Fd fd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (fd && ::fchmod(fd.get(), 0755) == 0) return;
  }
  const int error = errno;
  if (error == EEXIST) return;
  throw refusal(path, fmt::format("cannot be made, nor can its folder {}: {}",
                                  printable(folder.string()), errno_text(error)));
}

}  // namespace

ClusterKey ClusterKey::generate() {
  ClusterKey key;
  if (::getentropy(key.secret.data(), key.secret.size()) != 0) {
    throw Error(RDZV_IO, "the kernel gave no random bytes: " + errno_text(errno));
  }
  return key;
}

std::vector<ClusterKey> parse_key_file(std::string_view text, const std::string& path) {
  std::vector<ClusterKey> keys;
  size_t number = 0;
  bool has_later_key = false;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty() || line.front() == '#') continue;
    if (is_later_key(line)) {
      has_later_key = true;
      continue;
    }
    if (keys.size() == kMostKeys) {
      throw refusal(path, fmt::format("has more than {} keys. Remove the old ones", kMostKeys));
    }
    keys.push_back(parse_key(line, path, number));
  }
  if (keys.empty() && has_later_key) {
    throw refusal(path,
                  "has only keys for a later release of rdma-rendezvous. Upgrade this node, or put "
                  "the earlier key back beside them");
  }
  if (keys.empty()) throw refusal(path, "holds no key. Make one with \"rdma-rendezvous keygen\"");
  return keys;
}

std::vector<ClusterKey> load_key_file(const std::string& path) {
  // O_NONBLOCK, or a FIFO would hang the daemon before it could be refused.
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd) {
    const int error = errno;
    throw refusal(path,
                  fmt::format("cannot be read: {}{}", errno_text(error), remedy_for_open(error)));
  }
  require_private(fd.get(), path);

  std::string text;
  try {
    if (!read_more(fd.get(), kLargestKeyFile, text)) {
      throw refusal(path, "is over " + format_size(kLargestKeyFile) + ", so it is not a key file");
    }
  } catch (const ParseError& cause) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("key file {}: {}", printable(path), cause.what()));
  }
  return parse_key_file(text, path);
}

void create_key_file(const std::string& path, const ClusterKey& key) {
  std::string line(kPrefix);
  for (const uint8_t byte : key.secret) line += fmt::format("{:02x}", byte);
  line += '\n';

  make_folder_of(path);
  const Fd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd && errno == EEXIST) {
    throw refusal(path, "already exists, and is left as it is. Name a new file");
  }
  if (!fd) throw refusal(path, "cannot be made: " + errno_text(errno));

  errno = ENOSPC;  // what a short write means
  if (::fchmod(fd.get(), 0600) != 0 ||
      ::write(fd.get(), line.data(), line.size()) != std::ssize(line) || ::fsync(fd.get()) != 0) {
    const int error = errno;
    ::unlink(path.c_str());
    throw Error(RDZV_IO, fmt::format("key file {} cannot be written: {}", printable(path),
                                     errno_text(error)));
  }
}

}  // namespace rdzv
