#include "client/library/loss_watch.hpp"

#include <algorithm>
#include <cerrno>

#include "common/text.hpp"

namespace rdzv {
namespace {
// Even a poll waits this long for a daemon that is there, or it would tell yesterday's news.
constexpr Duration kAnswerTime = 450ms;
constexpr Duration kRedialPause = 100ms;
}  // namespace

const std::vector<rdzv_loss>& LossWatch::wait(Duration timeout, Duration patience) {
  watch(timeout, patience);
  if (listed_ != losses_) {
    list_.clear();
    for (const Rank rank : losses_.died.list()) list_.push_back({rank, RDZV_DIED});
    for (const Rank rank : losses_.left.list()) list_.push_back({rank, RDZV_LEFT});
    for (const Rank rank : losses_.host_lost.list()) list_.push_back({rank, RDZV_HOST_LOST});
    std::ranges::sort(list_, {}, &rdzv_loss::rank);
    listed_ = losses_;
  }
  update_descriptor();
  return list_;
}

int LossWatch::descriptor() {
  const int fd = wakeup_.descriptor();
  if (fd < 0) throw Error(RDZV_IO, "cannot make a descriptor: " + errno_text(errno));
  if (!std::exchange(always_, true)) {
    must_ask_ = true;
    watch(0s, kLongestDuration);
  }
  update_descriptor();
  return fd;
}

void LossWatch::watch(Duration timeout, Duration patience) try {
  const Time until = monotonic_now() + timeout;
  must_ask_ = must_ask_ || !always_;
  wakeup_.acknowledge();
  while (true) {
    if (wakeup_.take_cancel()) throw Error(RDZV_CANCELLED, "the wait for a loss was cancelled");
    advance(until, patience);
    Time end = losses_.empty() ? until : Time();
    if (asked_at_) end = std::max(end, *asked_at_ + kAnswerTime);
    if (monotonic_now() >= end) return;
    wakeup_.wait({link_.fd(), link_.events(), link_.is_open() ? end : std::min(end, redial_)});
  }
} catch (const std::exception&) {
  disconnect();  // so that the daemon no longer counts this as waiting
  update_descriptor();
  throw;
}

void LossWatch::advance(Time until, Duration patience) {
  if (link_.is_open()) {
    while (link_.read()) {
      while (const auto reply = link_.next()) take(*reply);
    }
    if (link_.lost()) disconnect();
  }
  const Time now = monotonic_now();
  if (!link_.is_open()) {
    if (now < redial_) return;
    redial_ = now + kRedialPause;
    const int cause = link_.try_connect();
    if (cause != 0) {
      if (!unreachable_since_) unreachable_since_ = now;
      if (losses_.empty() && now - *unreachable_since_ >= patience) throw link_.unreachable(cause);
      return;
    }
    unreachable_since_.reset();
  }
  if (!asked_at_ && (must_ask_ || !link_.has_spoken())) {
    const Duration span = always_ ? kLongestDuration : std::max<Duration>(until - now, 0s);
    local::Watch request{.rank = place_->rank(), .wait_ms = static_cast<uint64_t>(to_ms(span))};
    if (!link_.has_spoken()) request.roster = place_->roster();
    link_.queue(std::move(request));
    must_ask_ = false;
    asked_at_ = now;
  }
  link_.flush();
}

void LossWatch::take(const local::Reply& reply) {
  if (const auto* failure = std::get_if<local::Failure>(&reply)) throw link_.error_of(*failure);
  const auto* lost = std::get_if<local::Lost>(&reply);
  if (lost == nullptr) return;
  if (!lost->losses.is_within(place_->roster().size)) throw link_.malformed("no such rank");
  losses_.merge(lost->losses);
  if (lost->answers) asked_at_.reset();
}

void LossWatch::disconnect() {
  wakeup_.watch({});
  link_.close();
  asked_at_.reset();
}

void LossWatch::update_descriptor() {
  Interest interest{link_.fd(), link_.events()};
  if (!link_.is_open()) interest.time = std::max(redial_, Time(1us));
  if (listed_ != losses_) interest.time = Time(1us);
  if (always_ && !wakeup_.watch(interest)) {
    throw Error(RDZV_IO, "cannot watch the daemon's socket: " + errno_text(errno));
  }
}

}  // namespace rdzv
