#include "client/library/loss_tracker.hpp"

#include <algorithm>

namespace rdzv {
namespace {
// Even a poll waits this long for a daemon that is there, or it would tell yesterday's news.
constexpr Duration kAnswerTime = 450ms;
constexpr Duration kRedialPause = 100ms;
}  // namespace

void LossTracker::start(Time until, Duration patience) {
  until_ = until;
  patience_ = patience;
  must_ask_ = must_ask_ || !always_;
}

std::optional<Time> LossTracker::advance(Time now) {
  if (link_.is_open()) read();
  if (link_.is_open() || connect(now)) {
    if (!asked_at_ && (must_ask_ || !link_.has_spoken())) ask(now);
    link_.flush();
  }
  Time end = losses_.empty() ? until_ : Time();
  if (asked_at_) end = std::max(end, *asked_at_ + kAnswerTime);
  if (now >= end) return std::nullopt;
  return link_.is_open() ? end : std::min(end, redial_);
}

void LossTracker::read() {
  while (link_.read()) {
    while (const std::optional<local::Reply> reply = link_.next()) {
      if (const auto* failure = std::get_if<local::Failure>(&*reply))
        throw link_.error_of(*failure);
      const auto* lost = std::get_if<local::Lost>(&*reply);
      if (lost == nullptr) continue;
      if (!lost->losses.is_within(place_->roster().size)) throw link_.malformed("no such rank");
      losses_.merge(lost->losses);
      if (lost->answers) asked_at_.reset();
    }
  }
  if (link_.lost()) give_up();
}

bool LossTracker::connect(Time now) {
  if (now < redial_) return false;
  redial_ = now + kRedialPause;
  const int cause = link_.try_connect();
  if (cause == 0) {
    unreachable_since_.reset();
    return true;
  }
  if (!unreachable_since_) unreachable_since_ = now;
  if (losses_.empty() && now - *unreachable_since_ >= patience_) throw link_.unreachable(cause);
  return false;
}

void LossTracker::ask(Time now) {
  const Duration span = always_ ? kLongestDuration : std::max<Duration>(until_ - now, 0s);
  local::Watch request{.rank = place_->rank(), .wait_ms = static_cast<uint64_t>(to_ms(span))};
  if (!link_.has_spoken()) request.roster = place_->roster();
  link_.queue(std::move(request));
  must_ask_ = false;
  asked_at_ = now;
}

void LossTracker::give_up() {
  link_.close();
  asked_at_.reset();
}

}  // namespace rdzv
