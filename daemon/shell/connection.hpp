// What the connections to clients and to other hosts have in common.
//
// A connection is open until the core closes it, or until it fails and tells the core. After
// either, the core hears no more of it. A closed one lingers while its peer takes what was sent.
// Then it is finished, and its owner destroys it.
#pragma once

#include <optional>
#include <span>

#include "common/send_queue.hpp"
#include "daemon/core/runtime/events.hpp"
#include "daemon/shell/descriptors.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class Connection {
 public:
  class Owner {
   public:
    virtual void deliver(const Event& event) = 0;
    // Asks for write() and then settle(), at the end of this turn of the loop.
    virtual void attend(Connection& connection) = 0;
    // Shared by all connections.
    virtual std::span<char> read_buffer() = 0;

   protected:
    ~Owner() = default;
  };

  struct Setup {
    Loop& loop;
    Owner& owner;
    Handle handle;
    Fd socket;
    Descriptors::Slot slot;
  };

  explicit Connection(Setup setup);
  virtual ~Connection() = default;

  Handle handle() const { return handle_; }
  bool open() const { return state_ == State::kOpen; }
  bool finished() const { return state_ == State::kFinished; }
  virtual bool is_client() const = 0;
  // Bytes that the kernel has not taken yet.
  virtual size_t backlog() const { return queue_.size(); }
  bool flushed() const { return open() ? backlog() == 0 : state_ != State::kClosing; }

  void send(Rope bytes, SharedFile file = nullptr);
  void close();
  void fail(Fault fault);
  // Reads once. False if nothing came.
  bool read();

  void write();
  void settle();

 protected:
  virtual void on_ready(Readiness ready);
  virtual void on_bytes(std::string_view bytes) = 0;
  // Gives 0, or the errno value of a failure.
  virtual int write_queued() { return queue_.write_to(socket()); }
  virtual Readiness interest() const { return {.read = true, .write = backlog() > 0}; }
  // Whether closing the socket now would lose what the kernel holds for the peer.
  virtual bool must_linger() const = 0;
  // Whether the socket has to stay however the connection ends, and however long that takes.
  virtual bool pinned() const { return false; }

  // Delivers what the peer had sent, and then fails.
  void end(Fault fault);
  void attend();
  int socket() const { return socket_.get(); }
  // What the kernel holds for the peer.
  size_t unreceived() const;

  Loop& loop_;
  Owner& owner_;
  SendQueue queue_;

 private:
  enum class State { kOpen, kClosing, kFailed, kFinished };

  void linger();

  Handle handle_;
  Descriptors::Slot slot_;
  WatchedSocket socket_;
  State state_ = State::kOpen;
  bool attended_ = false;
  bool heard_end_ = false;
  bool sent_end_ = false;
  std::optional<LoopTimer> linger_timer_;
  size_t left_at_progress_ = SIZE_MAX;
  Time progress_time_;
};

}  // namespace rdzv
