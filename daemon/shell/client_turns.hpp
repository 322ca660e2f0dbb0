// Shares each turn of the loop among the users whose clients have sent something. A client whose
// user has had its share waits in that user's line, unwatched, and is served in a later turn.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "daemon/core/runtime/events.hpp"

namespace rdzv {

class ClientTurns {
 public:
  // Runs `work` now and returns true, or puts the client in line.
  bool serve_or_queue(Uid uid, Handle client, const std::function<void()>& work) {
    User& user = users_[uid];
    if (user.taken < kShare && user.line.empty()) {
      timed(user, work);
      return true;
    }
    user.line.push_back(client);
    return false;
  }

  // Serves those in line, as far as their users' shares reach.
  void end_turn(const std::function<void(Handle)>& serve) {
    for (auto& entry : users_) {
      User& user = entry.second;
      for (; !user.line.empty() && user.taken < kShare; user.line.pop_front()) {
        timed(user, [&] { serve(user.line.front()); });
      }
      user.taken = 0s;
    }
    std::erase_if(users_, [](const auto& entry) { return entry.second.line.empty(); });
  }

  // After end_turn(): whether any client is still in line.
  bool busy() const { return !users_.empty(); }

 private:
  static constexpr Duration kShare = 2ms;

  struct User {
    Duration taken{};
    std::list<Handle> line;
  };

  static void timed(User& user, const std::function<void()>& work) {
    const Time began = monotonic_now();
    work();
    user.taken += monotonic_now() - began;
  }

  std::map<Uid, User> users_;
};

}  // namespace rdzv
