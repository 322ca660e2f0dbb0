#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "daemon/shell/memory.hpp"

using namespace rdzv;
namespace fs = std::filesystem;

namespace {

// Stands for /sys/fs/cgroup.
struct Mount {
  Mount() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~Mount() { fs::remove_all(path); }

  void put(const std::string& file, const char* text) const {
    fs::create_directories(fs::path(path + file).parent_path());
    std::ofstream(path + file) << text << '\n';
  }
  uint64_t limit(const char* membership) const { return cgroup_memory_limit(membership, path); }

  std::string path = fs::temp_directory_path() / "cgroup-XXXXXX";
};

}  // namespace

TEST_CASE_FIXTURE(Mount, "the least limit of a v2 cgroup and its ancestors counts") {
  CHECK(limit("0::/a:b.slice/c\n") == UINT64_MAX);
  put("/a:b.slice/c/memory.max", "max");
  put("/a:b.slice/other/memory.max", "1");
  CHECK(limit("0::/a:b.slice/c\n") == UINT64_MAX);
  put("/a:b.slice/memory.max", "900");
  CHECK(limit("0::/a:b.slice/c\n") == 900);
  put("/a:b.slice/c/memory.high", "800");
  CHECK(limit("0::/a:b.slice/c\n") == 800);
}

TEST_CASE_FIXTURE(Mount, "under v1, only the memory controller's cgroup counts") {
  put("/memory/memory.limit_in_bytes", "9223372036854771712");
  put("/memory/a/memory.limit_in_bytes", "700");
  put("/memory/b/memory.limit_in_bytes", "1");
  CHECK(limit("5:pids:/b\n4:cpu,memory:/a\n1:name=systemd:/b\n0::/b\n") == 700);
}

TEST_CASE_FIXTURE(Mount, "a container's limit is found at the top of its mount") {
  put("/memory.max", "600");
  put("/memory/memory.limit_in_bytes", "500");
  CHECK(limit("0::/\n") == 600);
  CHECK(limit("4:memory:/docker/0123\n") == 500);
  CHECK(limit("") == UINT64_MAX);
}

TEST_CASE("the process's limit is within the machine's memory and its resource limits") {
  const uint64_t usual = memory_limit();
  CHECK(usual > resident_memory());
  CHECK(usual / sysconf(_SC_PAGESIZE) <= static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)));
#ifndef RDZV_SANITIZED  // the sanitizers reserve terabytes
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit before{};
    REQUIRE(getrlimit(resource, &before) == 0);
    const rlimit lower{usual / 2, before.rlim_max};
    REQUIRE(setrlimit(resource, &lower) == 0);
    const uint64_t found = memory_limit();
    REQUIRE(setrlimit(resource, &before) == 0);
    CHECK(found == usual / 2);
  }
#endif
}
