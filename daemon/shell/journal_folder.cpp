#include "daemon/shell/journal_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "common/text.hpp"

namespace rdzv {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostOpen = 4;
constexpr uint64_t kFreedAtOnce = 16 << 20;
constexpr uint64_t kCheckRoomEvery = 256 << 10;
constexpr std::string_view kDraftSuffix = ".new";

// Whether one instruction stores 16 bytes, so that a crash cannot come between their halves.
#if defined(__SSE2__) || defined(__aarch64__)
constexpr bool kHasWideStore = true;
#else
constexpr bool kHasWideStore = false;
#endif

std::string file_name(JournalFiles::Name name) {
  return fmt::format("{}{}", name.uid, name.draft ? kDraftSuffix : "");
}

fs::path resolved(const fs::path& path) {
  std::error_code failed;
  const fs::path absolute = fs::absolute(path, failed);
  const fs::path real = fs::weakly_canonical(absolute, failed);
  return failed ? absolute : real;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// The file system is also the host's /run. A file may take as much of it as then stays free.
bool has_room(int file, uint64_t offset, uint64_t size) {
  const uint64_t end = offset + size;
  struct statfs space {};
  if (offset / kCheckRoomEvery == end / kCheckRoomEvery || fstatfs(file, &space) != 0) return true;
  return space.f_blocks == 0 || end + size <= space.f_bavail * static_cast<uint64_t>(space.f_bsize);
}

}  // namespace

JournalFolder::JournalFolder(Loop& loop, std::string path, const std::string& socket)
    : path_(std::move(path)), shrinking_(loop, [this] { shrink_discarded(); }) {
  const bool made = mkdir(path_.c_str(), 0700) == 0;
  const auto require = [&](bool holds, std::string_view cause) {
    if (holds) return;
    if (made) rmdir(path_.c_str());
    throw std::runtime_error(
        fmt::format("cannot keep the journal in {}: {}", printable(path_), cause));
  };
  if (made || errno == EEXIST) {
    folder_.reset(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  }
  struct stat facts {};
  struct statfs system {};
  if (!folder_ || fstat(folder_.get(), &facts) != 0 || fstatfs(folder_.get(), &system) != 0) {
    require(false, errno_text(errno));
  }
  const auto type = static_cast<uint32_t>(system.f_type);
  require(type == TMPFS_MAGIC || type == RAMFS_MAGIC, "it is on a disk, and not on a tmpfs");
  require(facts.st_uid == geteuid() && (facts.st_mode & 077) == 0,
          "it must belong to the daemon's user, and have mode 700");
  require(!is_inside(resolved(path_), resolved(socket).parent_path()),
          "it is inside the socket's folder, which containers mount");
  require(flock(folder_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK,
          "another daemon is using it");
}

JournalFolder::~JournalFolder() { rmdir(path_.c_str()); }

// /dev/shm comes last, since some containers share the host's.
std::unique_ptr<JournalFolder> JournalFolder::by_default(Loop& loop, const Settings& settings) {
  journal::Checksum daemon;
  daemon.add(fmt::format("{} {}", settings.name, resolved(settings.socket).string()));
  const char* session = std::getenv("XDG_RUNTIME_DIR");
  std::string problem;
  for (const std::string& parent :
       {std::string("/run"), fmt::format("/run/user/{}", geteuid()),
        std::string(session != nullptr ? session : ""), std::string("/dev/shm")}) {
    if (!parent.starts_with('/')) continue;
    try {
      return std::make_unique<JournalFolder>(
          loop, fmt::format("{}/rdma-rendezvousd-{}-{:016x}", parent, geteuid(), daemon.value(0)),
          settings.socket);
    } catch (const std::runtime_error& error) {
      problem = error.what();
    }
  }
  throw std::runtime_error(problem);
}

// A file that cannot be read is given as empty, and so counts as damaged.
void JournalFolder::read_all(const std::function<void(Uid, std::string_view)>& take) {
  std::vector<Name> names;
  std::error_code failed;
  for (fs::directory_iterator at(path_, failed), end; !failed && at != end; at.increment(failed)) {
    const std::string text = at->path().filename();
    const Name name{static_cast<Uid>(std::strtoul(text.c_str(), nullptr, 10)),
                    text.ends_with(kDraftSuffix)};
    if (file_name(name) == text) names.push_back(name);
  }
  for (const Name name : names) {
    if (name.draft) {
      remove(name);
      continue;
    }
    const int file = descriptor_of(name, false);
    struct stat facts {};
    const size_t size = fstat(file, &facts) == 0 ? facts.st_size : 0;
    void* const bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
    take(name.uid, bytes == MAP_FAILED ? "" : std::string_view(static_cast<char*>(bytes), size));
    if (bytes != MAP_FAILED) munmap(bytes, size);
  }
}

std::string JournalFolder::write(Name name, uint64_t offset, const Rope& bytes) {
  const int file = descriptor_of(name, offset == 0);
  int error = file < 0 ? errno : has_room(file, offset, bytes.size()) ? 0 : ENOSPC;
  bytes.for_each([&](std::string_view piece) {
    while (error == 0 && !piece.empty()) {
      const ssize_t count = pwrite(file, piece.data(), piece.size(), static_cast<off_t>(offset));
      if (count < 0) {
        error = errno == EINTR ? 0 : errno;
        continue;
      }
      piece.remove_prefix(count);
      offset += count;
    }
  });
  return error == 0 ? "" : fmt::format("{}: {}", printable(path_), errno_text(error));
}

// A mapping saves a system call in every turn. It cannot fault: the header's page is in use
// already, and the write just before has shown that the file reaches past it.
std::string JournalFolder::commit(Name name, const std::string& header) {
  using Wide [[gnu::vector_size(16)]] = uint64_t;
  constexpr size_t kAt = journal::kHeaderSize - sizeof(Wide);
  OpenFile& file = open_.at(name);
  if (kHasWideStore && !file.header) {
    void* const start = mmap(nullptr, journal::kHeaderSize, PROT_READ | PROT_WRITE, MAP_SHARED,
                             file.descriptor.get(), 0);
    if (start != MAP_FAILED) file.header.reset(static_cast<char*>(start));
  }
  if (!file.header) return JournalFiles::commit(name, header);
  Wide words{};
  std::memcpy(&words, &header[kAt], sizeof words);
  *reinterpret_cast<volatile Wide*>(file.header.get() + kAt) = words;
  return "";
}

void JournalFolder::Unmap::operator()(char* header) const { munmap(header, journal::kHeaderSize); }

std::string JournalFolder::adopt_draft(Uid uid) {
  discard({uid, false});
  open_.erase({uid, true});
  if (renameat(folder_.get(), file_name({uid, true}).c_str(), folder_.get(),
               file_name({uid, false}).c_str()) == 0) {
    return "";
  }
  return fmt::format("{}: {}", printable(path_), errno_text(errno));
}

// A file that stayed as it is would give old values after a restart.
void JournalFolder::remove(Name name) {
  const int file = descriptor_of(name, false);
  if (unlinkat(folder_.get(), file_name(name).c_str(), 0) != 0 && file >= 0) {
    [[maybe_unused]] const int ignored = ftruncate(file, 0);
  }
  if (file >= 0) discard(name);
}

int JournalFolder::descriptor_of(Name name, bool create) {
  if (const auto found = open_.find(name); found != open_.end())
    return found->second.descriptor.get();
  if (open_.size() >= kMostOpen) open_.clear();
  const int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK | (create ? O_CREAT : 0);
  const int file = openat(folder_.get(), file_name(name).c_str(), flags, 0600);
  if (file >= 0) open_[name].descriptor.reset(file);
  return file;
}

// For a file that has lost its name, or will have by the next turn.
void JournalFolder::discard(Name name) {
  struct stat facts {};
  if (fstat(descriptor_of(name, false), &facts) == 0 &&
      static_cast<uint64_t>(facts.st_size) > kFreedAtOnce && discarded_.size() < kMostOpen) {
    discarded_.emplace_back(std::move(open_.at(name).descriptor), facts.st_size);
    shrinking_.set(1ms);
  }
  open_.erase(name);
}

void JournalFolder::shrink_discarded() {
  auto& [file, size] = discarded_.front();
  size -= std::min(size, kFreedAtOnce);
  if (size == 0 || ftruncate(file.get(), static_cast<off_t>(size)) != 0) discarded_.pop_front();
  if (!discarded_.empty()) shrinking_.set(1ms);
}

}  // namespace rdzv
