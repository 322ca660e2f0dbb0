#include "client/cli/command_counts.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "client/launch/environment.hpp"
#include "common/address.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

struct RankCount {
  uint64_t key = 0;
  int64_t used = 0;
  CommandCounts::Count count;
};

// A key belongs in one bucket, which is a page of the file.
using Bucket = std::array<RankCount, 128>;
constexpr uint64_t kBuckets = 128;

Error cannot_count(const std::string& cause) {
  return {RDZV_IO,
          fmt::format("the commands of this script cannot be counted, and so could be taken "
                      "for each other: {}. Give each a --step",
                      cause)};
}

off_t offset_of(uint64_t key) { return static_cast<off_t>((key >> 8) % kBuckets * sizeof(Bucket)); }

// The lock lasts until it is changed, or the process ends.
void lock(const Fd& file, uint64_t key, int16_t type) {
  struct flock range {};
  range.l_type = type;
  range.l_start = offset_of(key);
  range.l_len = sizeof(Bucket);
  if (TEMP_FAILURE_RETRY(fcntl(file.get(), F_SETLKW, &range)) != 0)
    throw cannot_count(errno_text(errno));
}

// What lies past the end of the file is empty.
Bucket read_bucket(const Fd& file, uint64_t key) {
  Bucket bucket{};
  if (pread(file.get(), bucket.data(), sizeof bucket, offset_of(key)) < 0)
    throw cannot_count(errno_text(errno));
  return bucket;
}

// Anybody can take a name in the shared folders, so a file that is not the user's own is passed
// over.
Fd open_counts() {
  const std::string name = fmt::format("/.rdma-rendezvous-commands-{}", geteuid());
  std::vector<std::string> paths{"/dev/shm" + name, "/tmp" + name};
  if (const Given home = variable(::getenv, "HOME"))
    paths.push_back(home.value + name + "-" + local_hostname());
  for (const std::string& path : paths) {
    Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    struct stat facts {};
    if (file && fstat(file.get(), &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_nlink == 1 &&
        facts.st_uid == geteuid()) {
      return file;
    }
  }
  throw cannot_count("it has no file of its own in /dev/shm, /tmp or the home folder");
}

}  // namespace

CommandCounts::CommandCounts(uint64_t key) : key_(key), file_(open_counts()) {}

// Only this rank writes its own entry, so reading needs no lock.
CommandCounts::Count CommandCounts::read() const {
  const Bucket bucket = read_bucket(file_, key_);
  const auto* found = std::ranges::find(bucket, key_, &RankCount::key);
  return found == bucket.end() ? Count{} : found->count;
}

void CommandCounts::write(const Count& count) const {
  lock(file_, key_, F_WRLCK);
  const Bucket bucket = read_bucket(file_, key_);
  const auto* place = std::ranges::find(bucket, key_, &RankCount::key);
  if (place == bucket.end()) place = std::ranges::min_element(bucket, {}, &RankCount::used);
  const RankCount entry{key_, std::time(nullptr), count};
  const off_t offset =
      offset_of(key_) + (place - bucket.begin()) * static_cast<off_t>(sizeof entry);
  if (pwrite(file_.get(), &entry, sizeof entry, offset) != sizeof entry)
    throw cannot_count(errno_text(errno));
  lock(file_, key_, F_UNLCK);
}

}  // namespace rdzv::cli
