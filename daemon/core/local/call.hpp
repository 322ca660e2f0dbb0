// One call of one rank, with its payload and its deadline. The connection hands it down to a
// service, which owns it from then on and ends it with one outcome. Destroying it without one is
// for a rank that has gone.
#pragma once

#include <functional>
#include <memory>

#include "daemon/core/local/request.hpp"
#include "daemon/core/runtime/scheduler.hpp"

namespace rdzv {

// A rank that has joined through a connection to this daemon. It is never used twice.
using MemberId = uint64_t;

struct Member {
  MemberId id = 0;
  Rank rank = 0;
  uint32_t pid = 0;
  bool has_called = false;  // before this call
};

class Call {
 public:
  // `message` has been checked, and the buffer of its parts is charged.
  Call(Scheduler& scheduler, Io& io, Ledger& ledger, SharedRequest request, Member member,
       local::PackedCall message);

  Uid uid() const { return request_->uid(); }
  const Member& member() const { return member_; }
  Operation operation() const { return message_.operation; }
  const std::string& step() const { return message_.step; }
  const wire::Packed<Part>& parts() const { return message_.parts; }
  const std::optional<local::Commitment>& commitment() const { return message_.commitment; }
  Time began() const { return began_; }
  Duration timeout() const { return from_ms(message_.timeout_ms); }
  uint64_t elapsed_ms() const { return message_.elapsed_ms; }
  bool wants_progress() const { return message_.wants_progress; }
  mesh::Arrival arrival() const;
  // The same with the payload, if that can ride with it in a job of this size.
  mesh::Arrival arrival_with_payload(uint32_t size) const;
  // "timed out after 60s"
  std::string timed_out() const;

  // Once its parts have been checked, and found to have this many bytes of payload.
  void accept(uint64_t payload_bytes);
  // Replaces the function before. It may end the call.
  void at_deadline(std::function<void()> ring);
  void move_deadline(Duration from_now);
  // Moves it only once in the call's life, whoever owns the call, and tells whether it did.
  bool grant_grace(Duration from_now);
  // For a call whose outcome is known, and only waits to be sent.
  void decide();

  void commit() { request_->commit(); }
  void warn(const std::string& text) { request_->reply(local::Notice{false, text}); }
  void tell(const local::Reply& reply) { request_->reply(reply); }
  void tell(const Rope& frame) { request_->reply(frame); }
  void show_progress(const std::string& text);

  // The outcomes. After succeed(), the caller sends the result to the request. A call that is no
  // round ends with what it is told.
  SharedRequest succeed();
  void fail(const Error& error);
  // Leaves the rank in its job, which is as it was.
  void decline(const Error& error);

 private:
  Scheduler& scheduler_;
  Io& io_;
  SharedRequest request_;
  Member member_;
  local::PackedCall message_;
  uint64_t payload_bytes_ = 0;
  Time began_;
  Time deadline_;
  bool had_grace_ = false;
  size_t progress_shown_ = 0;  // a hash
  Charge charge_;
  std::function<void()> ring_;
  Task alarm_;
};

using OwnedCall = std::unique_ptr<Call>;

inline std::vector<OwnedCall> alone(OwnedCall call) {
  std::vector<OwnedCall> calls;
  calls.push_back(std::move(call));
  return calls;
}

}  // namespace rdzv
