#include "client/library/store/connections.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <cerrno>

#include "client/library/store/calls.hpp"
#include "common/text.hpp"

namespace rdzv::store {

Connection::Connection(std::shared_ptr<Client> client, Connect connect, Duration timeout)
    : Activity(std::move(client)),
      name_(connect.name),
      connect_(std::move(connect)),
      connects_(true),
      timeout_(timeout) {
  if (auto error = check_request(*connect_, kLargestValues, "")) throw Error(*error);
  if (getentropy(&side_, sizeof side_) != 0) {
    throw Error(RDZV_IO, "cannot get random bytes: " + errno_text(errno));
  }
  connect_->side = side_ |= 1;
  set_deadline(monotonic_now() + timeout);
}

Connection::Connection(std::shared_ptr<Client> client, const std::string& name, const Offer& offer)
    : Activity(std::move(client)), name_(name), connects_(false), side_(offer.side) {
  take(offer);
}

bool Connection::wait(Client::Lock& lock, rdzv_stage stage, Time until) {
  client()->wait(lock, until, [&] { return stage_ >= stage || ended(); });
  acknowledge();
  if (stage_ >= stage || (stage == RDZV_GONE && ended())) return true;
  if (error()) throw Error(*error());
  return false;
}

void Connection::reply(Client::Lock& lock, Value value) {
  if (connects_ || responded_) {
    throw Error(RDZV_INVALID_ARGUMENT, "only the side that accepted can reply, and only once");
  }
  respond(lock, std::move(value), RDZV_REPLIED);
}

void Connection::confirm(Client::Lock& lock) {
  if (!connects_ || responded_ || (stage_ != RDZV_REPLIED && !ended())) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "only the side that connected can confirm, once, after it has had the reply");
  }
  respond(lock, {}, RDZV_CONFIRMED);
}

void Connection::respond(Client::Lock& lock, Value value, rdzv_stage next) {
  if (error()) throw Error(*error());
  const RequestId request = requests().empty() ? 0 : *requests().begin();
  Writing call(client(), client()->timeout(), Respond{request, std::move(value), side_});
  if (error()) throw Error(*error());
  responded_ = true;
  try {
    call.run(lock);
  } catch (const Error& failure) {
    if (error()) throw Error(*error());  // which says who has gone
    responded_ = failure.code == RDZV_TIMEOUT;
    throw;
  }
  stage_ = std::max<int>(stage_, next);
}

void Connection::close(const std::string& reason) {
  end(Error(RDZV_CANCELLED, "this side has closed the connection of " + quote(name_)), reason);
}

rdzv_value Connection::value() const {
  if (!theirs_) return {};
  return {kind_ == Kind::kJson ? RDZV_JSON : RDZV_BYTES, theirs_->data(), theirs_->size()};
}

Cause Connection::cause() const {
  return cause_ == Cause::kNone && ended() ? Cause::kClosed : cause_;
}

void Connection::resume() {
  if (requests().empty()) send(connect_ ? Request(*connect_) : Follow{side_});
}

// The end cancels its request, which lets the daemon forget the side.
void Connection::on_reply(RequestId /*id*/, Reply& reply) {
  if (const auto* failed = std::get_if<Failed>(&reply)) {
    cause_ = std::min(failed->cause, Cause::kHostLost);
    end(failed->error);
  } else if (const auto* queued = std::get_if<Queued>(&reply)) {
    queued_ = *queued;
  } else if (const auto* offer = std::get_if<Offer>(&reply); offer != nullptr && connect_) {
    take(*offer);
    connect_.reset();
    set_deadline(std::nullopt);
    stage_ = RDZV_REPLIED;
    signal();
  } else if (std::holds_alternative<Confirmed>(reply)) {
    stage_ = RDZV_CONFIRMED;
    signal();
  }
}

void Connection::on_interrupted(const Error& /*why*/) { queued_.reset(); }

void Connection::on_daemon_lost(const Error& error) {
  if (connect_ || ended()) return;
  cause_ = Cause::kHostLost;
  end(Error(RDZV_PEER_FAILED, fmt::format("lost contact with {}, the other side of {}: {}", peer_,
                                          quote(name_), error.message)));
}

void Connection::on_deadline() {
  if (!queued_ || (queued_->listener.empty() && !client()->is_open())) {
    return end(client()->unanswered(timeout_));
  }
  std::string state = "nobody listens under that name";
  if (!queued_->listener.empty()) {
    state = queued_->listener + " listens, but " +
            (queued_->problem.empty() ? "has not replied"
                                      : "its host is out of reach: " + queued_->problem);
  }
  end(Error(RDZV_TIMEOUT,
            fmt::format("{} timed out after {} connecting to {}: {}{}", client()->title(),
                        format_duration(timeout_), quote(name_), state, client()->root_note())),
      "it timed out");
}

void Connection::take(const Offer& offer) {
  theirs_ = offer.value.data.view();
  kind_ = offer.value.kind;
  peer_ = offer.peer;
}

void Listener::listen(Client::Lock& lock, Value value, uint32_t backlog) {
  if (client()->owned().listens(name_)) {
    throw Error(RDZV_KEY_OWNED, "this handle already listens under " + quote(name_));
  }
  try {
    const Write write{Edit::kSet, {{name_, std::move(value)}}, true, backlog};
    Writing(client(), client()->timeout(), write).run(lock);
  } catch (const Error& error) {
    if (error.code == RDZV_TIMEOUT) client()->release(name_);
    throw;
  }
  listening_ = true;
  start();
}

std::unique_ptr<rdzv_connection> Listener::accept(Client::Lock& lock, Time until) {
  client()->wait(lock, until, [&] {
    if (next_ && next_->ended()) next_.reset();
    wanted_ = !next_;
    start();
    return next_ || outage_ || ended();
  });
  acknowledge();
  if (error()) throw Error(*error());
  if (outage_) throw Error(*std::exchange(outage_, std::nullopt));
  std::unique_ptr<rdzv_connection> accepted = std::move(next_);
  start();
  return accepted;
}

void Listener::close() {
  if (std::exchange(listening_, false) && !ended() && client()->owned().listens(name_)) {
    client()->release(name_);
  }
  end(Error(RDZV_CANCELLED, "the listener " + quote(name_) + " has been closed"));
  next_.reset();
}

void Listener::resume() {
  outage_.reset();
  if (!listening_ || !requests().empty()) return;
  if (!client()->owned().listens(name_)) {
    return end(Error(RDZV_NOT_FOUND, fmt::format("this handle no longer listens under {}: it has "
                                                 "deleted the key, or another took it while "
                                                 "contact was lost",
                                                 quote(name_))));
  }
  if (!next_ && (wanted_ || has_descriptor() || client()->is_polled())) send(Accept{name_});
}

void Listener::on_reply(RequestId id, Reply& reply) {
  if (const auto* failed = std::get_if<Failed>(&reply)) {
    forget(id);
    if (client()->owned().listens(name_)) client()->release(name_);
    end(failed->error);
  } else if (const auto* offer = std::get_if<Offer>(&reply)) {
    next_ = std::make_unique<rdzv_connection>(client(), name_, *offer);
    hand_over(id, *next_);
    signal();
  }
}

void Listener::on_outage(const Error& error) {
  outage_ = error;
  signal();
}

}  // namespace rdzv::store
