// The messages for one peer, from being queued until it acknowledges them, each with its charge.
// Control messages go out at once. Bulk messages share a window: users take turns, and within a
// user its jobs do, so that a large transfer neither fills buffers nor holds up a small one.
#pragma once

#include <list>
#include <map>
#include <vector>

#include "daemon/core/net/pace.hpp"
#include "daemon/core/runtime/ledger.hpp"

namespace rdzv {

class Outbox {
 public:
  static constexpr size_t kWindow = 1 << 20;
  // In place of a job: messages that share the window, but end with their epoch like control ones.
  static constexpr mesh::JobId kStores = UINT64_MAX;

  struct Entry {
    Uid uid = 0;
    mesh::JobId job = 0;  // the id of the job's attempt, or 0 for a control message
    Rope message;
    Charge charge;
    Pace pace;
    mesh::JobId payloads_of = 0;  // if it is a control message with payloads in it
    uint64_t sequence = 0;
  };

  void push(Entry entry);
  // The next message to put on the link, or null.
  const Entry* next();
  // Returns the jobs whose bulk messages have now all been delivered.
  std::vector<mesh::JobId> acknowledge(uint64_t received);
  // For a new link: everything unacknowledged goes out again.
  void rewind() { unsent_ = numbered_.begin(); }
  // For a peer that has forgotten us: numbering restarts, and only bulk messages are kept.
  void restart();
  // Drops a job's messages. Those that have a number keep it, but say nothing if they are sent
  // again. Returns whether there were any of those.
  bool cancel(Uid uid, mesh::JobId job);
  // Likewise takes the payloads of that round, and of later ones, out of control messages.
  bool unload(Uid uid, mesh::JobId job, mesh::Round round);

  bool empty() const { return numbered_.empty() && waiting_.empty(); }
  size_t numbered_bytes() const { return numbered_bytes_; }

 private:
  struct User {
    std::map<mesh::JobId, std::list<Entry>> jobs;
    mesh::JobId last_served = 0;
  };

  void replace(Entry& entry, Rope message);
  void number_first_of(std::list<Entry>& entries);
  bool has_waiting(Uid uid, mesh::JobId job) const;

  std::list<Entry> numbered_;
  std::list<Entry>::iterator unsent_ = numbered_.end();
  std::map<Uid, User> waiting_;
  std::map<mesh::JobId, size_t> in_flight_;
  Uid last_served_ = 0;
  uint64_t sequence_ = 0;
  size_t numbered_bytes_ = 0;
};

}  // namespace rdzv
