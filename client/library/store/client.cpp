#include "client/library/store/client.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <cerrno>

#include "common/text.hpp"

namespace rdzv::store {
namespace {

constexpr Duration kLongestPause = 100ms;
// Bounds one step, so that a stream of replies cannot hold off a deadline.
constexpr int kReadsPerStep = 64;
constexpr size_t kRestoredAtOnce = 64;
constexpr Duration kFarewellPatience = 2s;
// The daemon may have been there between two attempts that are further apart.
constexpr Duration kLongestUnwatched = 1s;

// The store's own reply in an answer. A refusal by the daemon counts as Failed.
std::optional<Reply> reply_in(const local::Reply& answer, const DaemonLink& link) {
  std::optional<Reply> reply;
  if (const auto* failure = std::get_if<local::Failure>(&answer)) reply = Failed{failure->error};
  if (const auto* inner = std::get_if<local::StoreReply>(&answer)) {
    reply = decode_reply(Rope(inner->message).to_bytes());
  }
  if (auto* failed = reply ? std::get_if<Failed>(&*reply) : nullptr) {
    failed->error = link.error_of({failed->error});
  }
  return reply;
}

}  // namespace

Client::Lock::Lock(Client& client) : client_(client) {
  if (client.is_inherited()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                client.title() + " belongs to the process that opened it. Open it again here");
  }
  held_ = std::unique_lock(client.mutex_);
}

Client::Client(Open open, const std::string& socket, Duration timeout, StoreId known)
    : open_(std::move(open)), timeout_(timeout), link_(socket), store_(known) {
  if (getentropy(&open_.token, sizeof open_.token) != 0) {
    throw Error(RDZV_IO, "cannot get random bytes: " + errno_text(errno));
  }
  open_.lasting = true;
  link_.connect();
}

std::string Client::title() const {
  return of_job() ? "the store of job " + quote(open_.job) : "store " + quote(name());
}

std::string Client::root_note() const {
  if (root_.empty() || of_job()) return "";
  return fmt::format(" (root {}{}){}{}", printable(root_),
                     open_.root.host.empty() ? ", by default" : "", has_namesake_ ? ". " : "",
                     hint());
}

const char* Client::hint() const {
  return has_namesake_ ? "Its root has another store of this name and user, with another secret "
                         "or none. Do all give the same RDMA_RENDEZVOUS_SECRET?"
                       : "";
}

bool Client::wait(Lock& lock, Time until, const std::function<bool()>& done) {
  while (!done()) {
    if (monotonic_now() >= until) {
      catch_up();
      return done();
    }
    settle();
    if (reading_) {
      changed_.wait_until(lock.held_, until);
      continue;
    }
    Interest wanted = reading_.emplace(interest());
    wanted.time = std::min(wanted.time.value_or(until), until);
    {
      const auto relock = [](Lock* unlocked) {
        unlocked->held_.lock();
        unlocked->client_.reading_.reset();
        unlocked->client_.news_ = true;  // so that another thread takes over
      };
      const std::unique_ptr<Lock, decltype(relock)> guard(&lock, relock);
      lock.held_.unlock();
      reader_.wait(wanted);
    }
    // If it was this process that stood still, an answer may be far down the socket.
    advance(monotonic_now() >= *wanted.time ? kReadsPerStep : 1);
  }
  return true;
}

void Client::catch_up() { advance(kReadsPerStep); }

bool Client::poll(Lock& lock, Time until) {
  start_polling();
  if (descriptor_) {
    descriptor_->take_cancel();
    descriptor_->acknowledge();
  }
  catch_up();
  wait(lock, until, [&] { return !unseen_.empty() || trouble_ || ended_; });
  if (ended_) throw Error(*ended_);
  if (trouble_) throw Error(*std::exchange(trouble_, std::nullopt));
  return !std::exchange(unseen_, {}).empty();
}

int Client::descriptor() {
  start_polling();
  if (!descriptor_) descriptor_.emplace();
  return descriptor_->descriptor();
}

void Client::start_polling() {
  if (!std::exchange(polled_, true)) for_each([](Activity& each) { each.start(); });
}

int Client::news_descriptor() {
  if (!news_descriptor_) {
    news_descriptor_.emplace();
    for_each([this](Activity& each) { stirred_.insert(&each); });
    is_stirred_ = true;
  }
  return news_descriptor_->descriptor();
}

size_t Client::take_news(const void* self, std::span<const void*> objects) {
  if (news_descriptor() < 0) throw Error(RDZV_IO, "cannot make a descriptor: " + errno_text(errno));
  news_descriptor_->take_cancel();
  news_descriptor_->acknowledge();
  catch_up();
  if (std::exchange(news_, false)) {
    is_stirred_ = true;
    changed_.notify_all();
    if (reading_) reader_.cancel();
  }
  size_t count = 0;
  if (!objects.empty() && std::exchange(is_stirred_, false)) objects[count++] = self;
  while (count < objects.size() && !stirred_.empty()) {
    objects[count++] = stirred_.extract(stirred_.begin()).value()->handle_;
  }
  return count;
}

void Client::release(const std::string& key) {
  owned_.forget(key);
  releasing_[is_linked() ? send(Write{Edit::kRelease, {{key}}}) : ++last_id_] = key;
}

void Client::hurry() noexcept try {
  if (ended_) return;
  redial_ = {};
  catch_up();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call tries again
}

void Client::close(Lock& lock) {
  if (ended_ || closing_) return;
  const Error closed(RDZV_CANCELLED, title() + " has been closed");
  bool is_missed = !owned_.empty() || !releasing_.empty();
  for_each([&](Activity& each) {
    is_missed |= each.side() != 0 && !each.ended();
    each.end(closed);
  });
  hurry();
  closing_ = true;
  if (state_ != State::kAway && !ended_) farewell_ = send(Close{});
  try {
    if (is_missed)
      wait(lock, monotonic_now() + kFarewellPatience, [&] { return ended_.has_value(); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends all the same
  }
  if (!ended_ && !root_.empty() && (is_missed || state_ == State::kAway)) {
    DaemonLink later(link_.path());
    later.queue(local::tag(local::StoreRequest{encode(open_)}, 1));
    later.queue(local::tag(local::StoreRequest{encode(Close{})}, 2));
    later.postpone_output();
  }
  if (link_.is_open()) link_.flush();
  end(closed);
}

Error Client::unanswered(Duration waited, const std::string& problem) const {
  const std::string after = fmt::format("{} timed out after {}", title(), format_duration(waited));
  if (state_ == State::kAway && dial_error_ != 0) {
    const Error error = link_.unreachable(dial_error_);
    return {error.code, after + ": " + error.message};
  }
  const std::string& cause = problem.empty() ? problem_ : problem;
  if (!cause.empty()) return {RDZV_TIMEOUT, after + ": its root is out of reach: " + cause};
  return {RDZV_TIMEOUT, fmt::format("{}: there was no answer through the local daemon at {}. Is "
                                    "it, or the root's, stopped or overloaded?",
                                    after, printable(link_.path()))};
}

void Client::on_told(const std::shared_ptr<const Error>& loss) {
  if (loss == loss_) loss_.reset();
}

RequestId Client::send(const Request& request) {
  link_.queue(local::tag(local::StoreRequest{encode(request)}, ++last_id_));
  return last_id_;
}

void Client::advance(int reads) {
  if (link_.is_open()) link_.flush();
  try {
    for (bool more = true; more && reads > 0 && link_.is_open(); reads--) {
      more = link_.read();
      while (const std::optional<local::Reply> frame = link_.next_as_sent()) dispatch(*frame);
    }
  } catch (const ParseError& cause) {
    on_refused(link_.malformed(cause.what()));
  } catch (const Error& error) {
    on_refused(error);
  }
  if (link_.lost()) {
    disconnect({RDZV_NO_DAEMON,
                fmt::format("{}: lost the local daemon at {}", title(), printable(link_.path()))});
  }
  const Time now = monotonic_now();
  if (state_ == State::kAway && now >= redial_) {
    send_open();
    note_absence(now);
  }
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Activity& activity = *activities_.at(deadlines_.begin()->second);
    activity.set_deadline(std::nullopt);
    activity.on_deadline();
  }
  if (!is_open() && !ended_ && now >= away_since_ + timeout_) report_outage();
}

void Client::send_open() {
  const int before = std::exchange(dial_error_, link_.is_open() ? 0 : link_.try_connect());
  redial_ = monotonic_now() + pause_;
  pause_ = std::min(2 * pause_, kLongestPause);
  if (dial_error_ != 0) return;
  if (before != 0) away_since_ = monotonic_now();
  Rope sides;
  for_each([&](const Activity& each) {
    if (each.side() != 0 && !each.ended()) wire::Writer<Rope>{sides}(each.side());
  });
  open_.attempt++;
  Open open = open_;
  open.sides = std::move(sides).to_bytes();
  opening_ = send(open);
  state_ = State::kOpening;
  if (closing_) {
    farewell_ = send(Close{});
    return;
  }
  for (const auto& [id, key] : std::exchange(releasing_, {})) release(key);
  for_each([](Activity& each) { each.start(); });
}

void Client::note_absence(Time now) {
  const Duration since = std::min(now - std::exchange(dialled_at_, now), kLongestUnwatched);
  daemon_absence_ = dial_error_ == 0 ? 0s : daemon_absence_ + since;
  if (daemon_absence_ < peer_timeout_ + kLongestUnwatched) return;
  const Error error = link_.unreachable(dial_error_);
  for_each([&](Activity& each) { each.on_daemon_lost(error); });
}

void Client::dispatch(const local::Reply& frame) {
  if (const auto* failure = std::get_if<local::Failure>(&frame)) throw link_.error_of(*failure);
  const auto* answer = std::get_if<local::Answer>(&frame);
  const std::optional<local::Reply> inner = answer != nullptr ? unwrap(*answer) : std::nullopt;
  if (!inner) return;
  if (const auto* notice = std::get_if<local::Notice>(&*inner)) problem_ = notice->text;
  std::optional<Reply> reply = reply_in(*inner, link_);
  if (!reply) return;
  if (const auto* found = std::get_if<Entries>(&*reply)) {
    for (const Entry& entry : found->entries) open_.seen = std::max(open_.seen, entry.revision);
  }
  releasing_.erase(answer->id);
  if (answer->id == farewell_) {
    end({RDZV_CANCELLED, title() + " has been closed"});
  } else if (const auto found = requests_.find(answer->id); found != requests_.end()) {
    found->second->on_reply(answer->id, *reply);
  } else if (const auto restored = restoring_.extract(answer->id)) {
    on_restored(restored.mapped(), *reply);
  } else if (answer->id == opening_ && !closing_) {
    if (const auto* opened = std::get_if<Opened>(&*reply)) on_opened(*opened);
    if (const auto* failed = std::get_if<Failed>(&*reply)) {
      if (failed->error.code != RDZV_STORE_LOST) throw Error(failed->error);
      interrupt(failed->error, false);
      problem_ = failed->error.message;
      open_.attempt++;
      opening_ = send(open_);
      state_ = State::kOpening;
    }
    if (const auto* namesake = std::get_if<Namesake>(&*reply)) has_namesake_ = namesake->exists;
  }
}

void Client::on_opened(const Opened& opened) {
  if (state_ != State::kOpening) return;
  if ((store_ != 0 && store_ != opened.store) || opened.replaces_lost) {
    const std::string text = fmt::format(
        "{} has lost its keys: it was dropped, or its root, {}, has lost its journal or was out of "
        "reach for longer than history-time",
        title(), printable(opened.root));
    if (of_job()) return end({RDZV_STORE_LOST, text});
    loss_ = std::make_shared<Error>(
        RDZV_STORE_LOST, text + ". Only owned keys come back, and later calls use the new store");
  }
  store_ = opened.store;
  claims_anew_ |= std::exchange(owner_id_, opened.owner) != opened.owner;
  open_.seen = std::max<Revision>(open_.seen, 1);
  has_namesake_ = false;
  if (opened.peer_timeout_ms != 0) peer_timeout_ = from_ms(opened.peer_timeout_ms);
  root_ = opened.root;
  max_json_depth_ = opened.max_json_depth;
  problem_.clear();
  trouble_.reset();
  state_ = State::kRestoring;
  to_restore_ = owned_.keys();
  restore_more();
}

void Client::on_restored(const std::string& key, const Reply& reply) {
  if (const auto* failed = std::get_if<Failed>(&reply)) {
    owned_.forget(key);
    trouble_.emplace(failed->error.code,
                     fmt::format("{} cannot take back key {} after it lost contact: {}", title(),
                                 quote(key), failed->error.message));
    if (!loss_) loss_ = std::make_shared<Error>(*trouble_);
    news_ = true;
  }
  restore_more();
}

void Client::restore_more() {
  away_since_ = monotonic_now();
  for (; !to_restore_.empty() && restoring_.size() < kRestoredAtOnce; to_restore_.pop_back()) {
    const std::string& key = to_restore_.back();
    if (std::optional<Write> write = owned_.claim(key, claims_anew_))
      restoring_[send(*write)] = key;
  }
  if (!restoring_.empty()) return;
  state_ = State::kOpen;
  claims_anew_ = false;
  pause_ = 1ms;
  for_each([](Activity& each) { each.start(); });
}

// The handle stays usable, and tries again.
void Client::on_refused(const Error& error) {
  disconnect(error);
  trouble_ = error;
  for_each([&](Activity& each) { each.end(error); });
}

void Client::report_outage() {
  away_since_ = monotonic_now();
  trouble_ = unanswered(timeout_);
  for_each([&](Activity& each) { each.on_outage(*trouble_); });
  news_ = true;
}

void Client::interrupt(const Error& why, bool all) {
  if (is_open()) away_since_ = monotonic_now();
  state_ = State::kAway;
  news_ = true;
  restoring_.clear();
  for_each([&](Activity& each) {
    if (!all && !each.needs_root()) return;
    for (const RequestId id : std::exchange(each.requests_, {})) requests_.erase(id);
    if (!each.ended()) each.on_interrupted(why);
  });
}

void Client::disconnect(const Error& why) {
  if (descriptor_) descriptor_->watch({});
  if (news_descriptor_) news_descriptor_->watch({});
  for (Activity* each : with_descriptor_) each->descriptor_->watch({});
  link_.close();
  interrupt(why, true);
}

void Client::end(const Error& error) {
  if (ended_) return;
  ended_ = error;
  if (is_linked() && !closing_) {
    send(Close{});
    link_.flush();
  }
  state_ = State::kAway;  // so that nothing more is sent
  for_each([&](Activity& each) { each.end(error); });
  disconnect(error);
  state_ = State::kClosed;
  owned_ = {};
}

// A visit may destroy activities.
void Client::for_each(const std::function<void(Activity&)>& visit) {
  for (auto at = activities_.begin(); at != activities_.end();) {
    const uint64_t id = at->first;
    visit(*at->second);
    at = activities_.upper_bound(id);
  }
}

Interest Client::interest(std::optional<Time> deadline) const {
  if (ended_) return {};
  if (!is_open()) {
    const Time next = state_ == State::kAway ? redial_ : away_since_ + timeout_;
    deadline = std::min(deadline.value_or(next), std::max(next, Time(1us)));
  }
  return {link_.fd(), link_.events(), deadline};
}

Interest Client::interest() const {
  return interest(deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first));
}

void Client::settle() noexcept {
  if (link_.is_open()) link_.flush();
  const Interest all = interest();
  for (Activity* each : with_descriptor_) {
    each->descriptor_->watch(each->ended() ? Interest() : interest(each->deadline_));
  }
  if (descriptor_) {
    descriptor_->watch(all);
    const bool due = !unseen_.empty() || trouble_ || ended_;
    if (due && !descriptor_->is_cancelled()) descriptor_->cancel();
  }
  if (news_descriptor_) {
    news_descriptor_->watch(all);
    is_stirred_ |= news_;
    if ((is_stirred_ || !stirred_.empty()) && !news_descriptor_->is_cancelled()) {
      news_descriptor_->cancel();
    }
  }
  if (reading_ && (news_ || all.socket != reading_->socket || all.events != reading_->events ||
                   all.time.value_or(Time::max()) < reading_->time.value_or(Time::max()))) {
    reader_.cancel();
  }
  if (std::exchange(news_, false)) changed_.notify_all();
}

}  // namespace rdzv::store
