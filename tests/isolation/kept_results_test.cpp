#include "daemon/shell/kept_results.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include "daemon/shell/kernel_file.hpp"

namespace rdzv {
namespace {

TEST_CASE("more results may go at once than the kernel queues events for") {
  Loop loop;
  Log log(loop, LogLevel::kWarning);
  KeptResults results(loop, log);
  const auto gone = std::make_shared<Lease>();
  const auto kept = std::make_shared<Lease>();
  const Fd kept_file(memfd_create("kept", MFD_CLOEXEC));
  const uint64_t room = kernel_number("/proc/sys/fs/inotify/max_queued_events").value_or(0);
  for (uint64_t i = 0; i < room + 100; i++) {
    if (i == room / 2) results.add(kept_file, kept);
    results.add(Fd(memfd_create("gone", MFD_CLOEXEC)), gone);
  }
  REQUIRE(gone.use_count() == room + 101);

  LoopTimer patience(loop, [&] { loop.stop(); });
  patience.set(60s);
  loop.run([&] {
    if (gone.use_count() == 1) loop.stop();
  });
  CHECK(gone.use_count() == 1);
  CHECK(kept.use_count() == 2);
}

}  // namespace
}  // namespace rdzv
