#include "client/cli/replace_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "common/fd.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

void replace_file(const std::string& path, std::string_view contents) {
  struct stat old {};
  if (lstat(path.c_str(), &old) == 0 && !S_ISREG(old.st_mode)) {
    throw Error(RDZV_INVALID_ARGUMENT, fmt::format("{} is not a regular file", printable(path)));
  }
  std::string draft = path + ".XXXXXX";
  const Fd file(mkstemp(draft.data()));
  if (file && write_all(file.get(), contents) && fchmod(file.get(), 0644) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  if (file) unlink(draft.c_str());
  throw Error(RDZV_IO, fmt::format("cannot write {}: {}", printable(path), errno_text(cause)));
}

}  // namespace rdzv::cli
