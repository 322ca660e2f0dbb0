#include "daemon/shell/memory.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/text.hpp"
#include "daemon/shell/kernel_file.hpp"

namespace rdzv {
namespace {

// A container sees its own cgroup as the top one, so the lower folders may not exist.
uint64_t least_along(const std::string& mount, std::string path, const char* file) {
  uint64_t least = UINT64_MAX;
  for (;;) {
    least = std::min(least, kernel_number(mount + path + file).value_or(UINT64_MAX));
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return least;
    path.resize(slash);
  }
}

}  // namespace

void tune_allocator() {
#ifdef __GLIBC__
  // Left alone, glibc raises both thresholds to the largest buffer that it has seen.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  mallopt(M_ARENA_MAX, 2);  // not 64 MiB of address space for each look-up thread
#endif
}

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

uint64_t resident_memory() {
  const std::string text = kernel_file("/proc/self/statm");
  const size_t space = text.find(' ');
  if (space == std::string::npos) return 0;
  return std::strtoull(&text[space], nullptr, 10) * sysconf(_SC_PAGESIZE);
}

uint64_t memory_limit() {
  uint64_t least = cgroup_memory_limit(kernel_file("/proc/self/cgroup"), "/sys/fs/cgroup");
  least = std::min<uint64_t>(least, uint64_t{1} * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      least = std::min<uint64_t>(least, limit.rlim_cur);
    }
  }
  return least;
}

uint64_t cgroup_memory_limit(std::string_view membership, const std::string& mount) {
  uint64_t least = UINT64_MAX;
  for (const std::string_view line : split(membership, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');  // number, controllers, path
    if (fields.size() < 3) continue;
    const std::string path(line.substr(fields[2].data() - line.data()));
    const std::vector<std::string_view> controllers = split(fields[1], ',');
    if (fields[1].empty()) {
      // Past memory.high a process is not killed, but it is slowed to a crawl.
      least = std::min({least, least_along(mount, path, "/memory.max"),
                        least_along(mount, path, "/memory.high")});
    } else if (std::find(controllers.begin(), controllers.end(), "memory") != controllers.end()) {
      least = std::min(least, least_along(mount + "/memory", path, "/memory.limit_in_bytes"));
    }
  }
  return least;
}

}  // namespace rdzv
