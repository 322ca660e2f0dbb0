// The local connections that wait to hear of one job's losses. Each is answered once, and then told
// whenever more is known. For a time that it chooses, it counts as waiting on the job's hosts.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "daemon/core/local/request.hpp"
#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv {

class LossWatchers {
 public:
  // `lapsed` is called once none counts as waiting any more.
  LossWatchers(Scheduler& scheduler, Uid uid, const Losses& losses, std::function<void()> lapsed);

  // Replaces that connection's last. Unless the losses are `current`, the answer waits a moment.
  void add(const SharedRequest& request, Duration wait, bool current);
  bool remove(Handle connection);
  void fail_all(const Error& why);
  void tell() { tell_.start_within(0s); }

  bool empty() const { return watchers_.empty(); }
  size_t size() const { return watchers_.size(); }
  const std::optional<Time>& waiting_since() const { return waiting_since_; }

 private:
  struct Watcher {
    SharedRequest request;
    Time until;
    bool awaits_answer = false;
    uint64_t told = 0;  // how many losses
  };

  void reply(Watcher& watcher, uint64_t count);
  void tell_all();
  void check_wait();

  Scheduler& scheduler_;
  const Losses& losses_;
  std::function<void()> lapsed_;
  std::map<Handle, Watcher> watchers_;
  std::optional<Time> waiting_since_;
  Task tell_;
  Task lapse_;
};

}  // namespace rdzv
