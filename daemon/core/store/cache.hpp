// A host's copy of the keys that its clients have read, absences included, and the reads that wait.
//
// A read may use the cache if it began within the lease that the root last gave. Otherwise it waits
// for a renewal, which comes after every Drop that was due. A key is asked for once, however many
// wait for it. What the cache holds at one time is what the store held at one moment, so a read of
// several keys, some of which have been dropped since it took them, asks the root about them all.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "daemon/core/local/request.hpp"
#include "daemon/core/store/parts.hpp"

namespace rdzv::store {

// False if the user's quota has no room for it, and the request has been refused instead.
inline bool answer(rdzv::Request& request, const Reply& reply) {
  return request.reply(local::StoreReply{encode(reply)});
}

class Cache {
 public:
  // The connection, and the request's id.
  using ReadId = std::pair<Handle, RequestId>;

  Cache(const Parts& parts, Uid uid, std::function<void(Message)> send);

  void read(SharedRequest request, Read read);
  // Answers it with the keys that it lacks, if it is under way.
  void cancel(ReadId id, const std::string& problem);
  void drop_reads_of(Handle connection);
  void handle(const Fetched& fetched);
  void handle(const Drop& drop);
  void handle(const Peeked& peeked);
  // The next read waits for a renewal.
  void end_lease() { lease_until_ = {}; }
  // Frees as much as the user's share of the turn allows, and tells whether any is left.
  bool free_some();

  size_t size() const { return slots_.size(); }

 private:
  struct Slot {
    bool known = false;  // otherwise it has been asked for
    Value value;
    Revision revision = 0;
    Revision owned_since = 0;
    std::set<std::pair<ReadId, size_t>> waiters;  // with the key's place in the read
  };
  using Slots = std::map<std::string, Slot>;
  struct Reading {
    SharedRequest request;
    Read read;
    Time began;
    Charge charge;
    std::vector<std::optional<Entry>> found;  // empty until it has had a lease
    size_t left = 0;
    bool peeks = false;
  };

  static bool satisfies(const Slot& slot, const Read& read) {
    return slot.known && (slot.revision != 0 || !read.wait);
  }
  static Entry entry_for(const Slots::value_type& slot, const Read& read);
  bool answer_at_once(rdzv::Request& request, const Read& read);
  void start(ReadId id, Reading& reading);
  bool is_one_moment(const Reading& reading) const;
  void complete(ReadId id, Reading& reading);
  void finish(rdzv::Request& request, std::vector<Entry> entries) const;
  void remove(ReadId id);
  void run();
  void fetch(std::vector<std::string> keys);
  void learn(Slots::iterator at, const Entry& entry);
  void refuse(Slots::iterator at, const Error& error);
  std::pair<Slots::iterator, bool> add(const std::string& key);
  void forget_value(Slot& slot);
  Slots::iterator erase(Slots::iterator at);
  bool too_large() const;
  void evict(size_t most);

  const Parts parts_;
  const Uid uid_;
  const std::function<void(Message)> send_;
  Charge charge_;
  Slots slots_;
  size_t value_bytes_ = 0;
  std::string hand_;  // where eviction goes on
  Time lease_until_;
  size_t renewals_ = 0;  // under way
  std::map<ReadId, Reading> readings_;
  std::set<ReadId> without_lease_;
  std::set<ReadId> ready_;
  Task task_;
};

}  // namespace rdzv::store
