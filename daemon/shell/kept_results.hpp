// Results that have gone to clients as files. Their pages stay the daemon's, to the kernel, for as
// long as any process has one open or mapped. So each is charged until inotify says that it is
// gone.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "common/bytes.hpp"
#include "common/fd.hpp"
#include "daemon/shell/log.hpp"

namespace rdzv {

class KeptResults {
 public:
  KeptResults(Loop& loop, Log& log) : loop_(loop), log_(log) {}

  // If the file cannot be watched, this logs why and drops the charge.
  void add(const Fd& file, std::shared_ptr<Lease> charge);

 private:
  void release();
  void release_unwatched();

  Loop& loop_;
  Log& log_;
  Fd inotify_;  // from the first file on, since a user may have only a few
  std::optional<Watch> watch_;
  std::unordered_map<int, std::shared_ptr<Lease>> charges_;  // by the number of the file's watch
};

}  // namespace rdzv
