#include "client/cli/data_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>

#include "client/cli/query.hpp"
#include "common/fd.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv::cli {
namespace {

// Up to here a file is cheap to read, so the daemon is not asked for its limit.
constexpr size_t kSmall = 1 << 20;

Error unreadable(const DataFile& file, std::string_view cause) {
  return {RDZV_INVALID_ARGUMENT, fmt::format("{}: {}", printable(file.name), cause)};
}

// Returns whether the input ended within the limit.
bool read_up_to(int fd, size_t limit, DataFile& file) {
  try {
    return read_more(fd, limit, file.bytes);
  } catch (const ParseError& cause) {
    throw unreadable(file, cause.what());
  }
}

}  // namespace

DataFile read_data_file(const std::string& path, const std::string& socket, unsigned slack) {
  DataFile file{.name = path == "-" ? "standard input" : path};
  const Fd input(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_NOCTTY));
  if (!input) throw unreadable(file, "cannot read it: " + errno_text(errno));
  if (read_up_to(input.get(), kSmall, file)) return file;

  const Status daemon = Query(socket, local::GetStatus{}).next<local::StatusReply>().status;
  if (read_up_to(input.get(), daemon.max_payload * slack, file)) return file;
  throw Error(RDZV_TOO_LARGE,
              fmt::format("{}: the payload is over the limit of {} (max-payload in the "
                          "configuration of the daemon on {})",
                          printable(file.name), format_size(daemon.max_payload), daemon.name));
}

}  // namespace rdzv::cli
