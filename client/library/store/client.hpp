// A handle on a store: one connection to the daemon, shared by all that is under way on it.
//
// It connects, opens the store, makes sure of its owned keys, and only then lets its activities
// send. When the daemon or the root is lost, it tells them and does all of that again, while the
// daemons keep what it has. If it then finds another store under the name, or a key has been taken,
// the calls fail until the program has been given that error; a job's store fails for good.
//
// There is no thread here. Whoever waits does the reading, and other threads wait for that one.
// Everything but name() and is_inherited() needs a Lock.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "client/library/store/activity.hpp"
#include "client/library/store/owned_keys.hpp"
#include "client/link/daemon_link.hpp"

namespace rdzv::store {

class Client {
 public:
  // Sends what was queued meanwhile when it ends. Throws Error in a forked child.
  class Lock {
   public:
    explicit Lock(Client& client);
    Lock(const Lock&) = delete;
    ~Lock() { client_.settle(); }

   private:
    friend class Client;
    Client& client_;
    std::unique_lock<std::mutex> held_;
  };

  // Connects to the daemon. `known` is the store that it must find, or 0. Throws Error.
  Client(Open open, const std::string& socket, Duration timeout, StoreId known);

  const std::string& name() const { return name_; }
  bool is_inherited() const { return getpid() != owner_; }
  bool of_job() const { return open_.of_job; }
  // `store "cache"`
  std::string title() const;
  // ` (root node1)` and hint(), to end a message. Peers that name different roots, or give
  // different secrets, wait in different stores.
  std::string root_note() const;
  // See rdzv_store_hint.
  const char* hint() const;
  Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }
  StoreId store() const { return store_; }
  size_t max_json_depth() const { return max_json_depth_; }
  bool is_open() const { return state_ == State::kOpen; }
  // Whether the local daemon has the handle, whatever the root does.
  bool is_linked() const { return link_.is_open() && state_ != State::kAway && !root_.empty(); }
  // While it stays the same and is not 0, a write can be repeated safely.
  OwnerId owner() const { return owner_id_; }
  // Whether the program waits for all of the activities at once.
  bool is_polled() const { return polled_; }
  OwnedKeys& owned() { return owned_; }

  // Reads until `done`, and tells whether that was in time. Throws Error.
  bool wait(Lock& lock, Time until, const std::function<bool()>& done);
  // Takes what has come, without blocking. Throws Error.
  void catch_up();
  // See rdzv_store_poll. Throws Error.
  bool poll(Lock& lock, Time until);
  int descriptor();
  // See rdzv_store_news. These throw Error.
  int news_descriptor();
  size_t take_news(const void* self, std::span<const void*> objects);
  // Gives up an owned key without waiting.
  void release(const std::string& key);
  // Lets a daemon that has restarted know of what has just been given up.
  void hurry() noexcept;
  // If others would miss its going, it waits a moment for a daemon that is away.
  void close(Lock& lock);

  // For a write: notes that it may be repeated, and gives the lowest serial that still may be.
  uint64_t unsettle(uint64_t serial) { return unsettled_.insert(serial), *unsettled_.begin(); }

  // Why something that has waited for so long has had no answer. `problem` is the daemon's word.
  Error unanswered(Duration waited, const std::string& problem = {}) const;
  // What the program must be told before it reads or writes again, if anything.
  std::shared_ptr<const Error> loss() const { return loss_; }
  void on_told(const std::shared_ptr<const Error>& loss);

 private:
  friend class Activity;
  enum class State : uint8_t { kAway, kOpening, kRestoring, kOpen, kClosed };

  RequestId send(const Request& request);
  void advance(int reads);
  void send_open();
  void dispatch(const local::Reply& frame);
  void on_opened(const Opened& opened);
  void on_restored(const std::string& key, const Reply& reply);
  void restore_more();
  void on_refused(const Error& error);
  void report_outage();
  void interrupt(const Error& why, bool all);
  void disconnect(const Error& why);
  void note_absence(Time now);
  void end(const Error& error);
  void start_polling();
  void for_each(const std::function<void(Activity&)>& visit);
  Interest interest(std::optional<Time> deadline) const;
  Interest interest() const;
  void settle() noexcept;

  const pid_t owner_ = getpid();
  Open open_;
  const std::string name_{public_name(open_.name)};
  Duration timeout_;
  DaemonLink link_;
  State state_ = State::kAway;
  StoreId store_;
  OwnerId owner_id_ = 0;
  bool has_namesake_ = false;
  std::string root_;  // its daemon's name, once it has answered
  size_t max_json_depth_ = 128;
  RequestId last_id_ = 0;
  RequestId opening_ = 0;
  bool closing_ = false;
  RequestId farewell_ = 0;

  Time redial_;
  Duration pause_ = 1ms;
  int dial_error_ = 0;
  Time dialled_at_;
  Duration daemon_absence_{};  // as far as it has been seen
  Duration peer_timeout_ = 10s;
  Time away_since_ = monotonic_now();  // or since it last got further
  std::string problem_;                // with reaching the root

  OwnedKeys owned_;
  std::map<RequestId, std::string> releasing_;
  bool claims_anew_ = false;  // since the root had forgotten this handle
  std::vector<std::string> to_restore_;
  std::map<RequestId, std::string> restoring_;
  std::shared_ptr<const Error> loss_;
  std::optional<Error> trouble_;  // for poll()
  std::optional<Error> ended_;

  uint64_t last_activity_ = 0;
  std::map<uint64_t, Activity*> activities_;  // oldest first
  std::map<RequestId, Activity*> requests_;
  std::set<std::pair<Time, uint64_t>> deadlines_;
  std::set<uint64_t> unsettled_;
  std::set<Activity*> with_descriptor_;
  std::set<Activity*> unseen_;  // have news that poll() has yet to report
  bool polled_ = false;
  std::optional<Wakeup> descriptor_;
  std::optional<Wakeup> news_descriptor_;
  std::set<Activity*> stirred_;  // have news that take_news() has yet to report
  bool is_stirred_ = false;      // and so has the handle itself

  std::mutex mutex_;
  std::condition_variable changed_;
  bool news_ = false;                // for the threads that wait
  std::optional<Interest> reading_;  // while a thread waits for the socket
  Wakeup reader_;
};

}  // namespace rdzv::store
