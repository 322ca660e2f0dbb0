#include "daemon/core/pairwise/port.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {
namespace {

constexpr Duration kShortSilence = 1s;
// The port's last user may be just closing it.
constexpr Duration kBindPatience = 500ms;
constexpr Duration kListenAnswer = 50ms;
constexpr Duration kLinger = 60s;

}  // namespace

Port::Port(const Surroundings& net, Ledger& ledger, Uid uid, std::function<void()> expired)
    : net_(net),
      ledger_(ledger),
      uid_(uid),
      charge_(ledger, uid, 2 * sizeof(Port)),
      listener_(net.io, *this),
      relisten_(net.scheduler, uid, [this] { listen(); }),
      answer_(net.scheduler, uid, [this] { answer(); }),
      expire_(net.scheduler, uid, [this, expired = std::move(expired)] {
        if (callers_.empty() || net_.scheduler.now() >= released_at_ + kLinger) return expired();
        expire_.start(kShortSilence);
      }) {}

void Port::serve(std::vector<Address> addresses, std::vector<Address> if_possible,
                 Service service) {
  addresses_ = std::move(addresses);
  if_possible_ = std::move(if_possible);
  service_ = std::move(service);
  serving_since_ = net_.scheduler.now();
  listen();
  answer_.start(0s);
}

void Port::stop_serving() {
  service_.reset();
  blocked_.reset();
  listener_.close_listener();
  relisten_.stop();
  answer_.stop();
  for (auto& caller : callers_) {
    if (caller->spoken) net_.scheduler.retire(std::move(caller));
  }
  callers_.remove(nullptr);
}

void Port::hold(uint32_t pid) {
  holder_ = pid;
  expire_.stop();
}

void Port::release(bool timed_out) {
  stop_serving();
  holder_.reset();
  timed_out_ = timed_out;
  released_at_ = net_.scheduler.now();
  expire_.start(std::clamp(net_.self.settings.history_time, kShortSilence, kLinger));
}

// Only a failure is reported, so a deadline just after a retry must not take it for a success.
void Port::listen() {
  blocked_until_ = net_.scheduler.now() + kListenAnswer;
  net_.io.perform(action::Listen{listener_.open(net_.io.new_handle()), addresses_, if_possible_});
}

void Port::on_closed(const Fault& fault) {
  listener_.close();
  if (!service_) return;
  if (fault.cause == Fault::Cause::kInUse &&
      net_.scheduler.now() - serving_since_ < kBindPatience) {
    blocked_ = fault;
    blocked_until_ = Time::max();
    return relisten_.start(10ms);
  }
  const auto report = service_->cannot_listen;  // a copy, since it ends the service
  report(fault);
}

void Port::on_accepted(Handle handle, const Address& from) {
  Conversation::Owner& owner = *this;
  callers_.push_back(std::make_unique<Conversation>(net_, ledger_, owner, uid_, handle, from));
  const bool crowded =
      callers_.size() > 1024 ||
      (callers_.size() > 2 && ledger_.sockets(uid_) > net_.self.machine.descriptor_limit / 8);
  if (!net_.self.allows(from)) {
    on_end(*callers_.back(),
           {Fault::Cause::kNotAllowed, "is outside the networks that \"allow\" lists"}, {});
  } else if (crowded) {
    on_end(*callers_.front(), {Fault::Cause::kOverload, "made way for newer connections"}, {});
  }
  answer();
}

// A silent caller is a stranger, or a rank whose frame the network is holding up. Taking the second
// for the first mixes rounds, so it is done quickly only where no packet can be lost, or where
// there are more callers than the ranks could account for.
Duration Port::patience_with(const Conversation& caller) const {
  if (net_.self.is_local(caller.peer) || callers_.size() > 2 * service_->unheard() + 1) {
    return kShortSilence;
  }
  return std::max(kShortSilence, std::min(net_.self.settings.peer_timeout, service_->timeout / 3));
}

void Port::answer() {
  if (!service_) return;
  size_t plausible = 0;
  for (const auto& caller : callers_) {
    if (!caller->spoken) continue;
    if (caller->decoding()) {
      plausible++;
      continue;
    }
    const Duration left = caller->active_at + patience_with(*caller) - net_.scheduler.now();
    if (left <= 0s) continue;
    plausible++;
    answer_.start_within(left);
  }
  if (plausible >= service_->unheard()) return;
  // All of these connected while some lower rank had not been spoken to, so all are of this round.
  std::vector<Conversation*> early;
  for (const auto& caller : callers_) {
    if (caller->spoken) continue;
    service_->speaking();
    caller->speak(service_->frame);
    if (caller->frame) early.push_back(caller.get());
  }
  for (Conversation* caller : early) on_frame(*caller);
}

void Port::on_frame(Conversation& caller) {
  if (!service_ || !caller.spoken) return;
  const auto heard = service_->heard;  // a copy, since it may end the service
  drop(caller);
  heard(caller.peer, *caller.frame);
  if (service_) answer_.start(0s);
}

void Port::on_end(Conversation& caller, const Fault& fault, const std::optional<Error>& /*error*/) {
  net_.io.count_refusal(cause_name(fault.cause));
  drop(caller);
  if (!service_) return;
  if (fault.cause != Fault::Cause::kClosed) {
    service_->stranger(fmt::format("{} {}", caller.peer.host(), fault.text));
  }
  answer_.start(0s);
}

void Port::drop(Conversation& caller) {
  const auto found = std::find_if(callers_.begin(), callers_.end(),
                                  [&](const auto& each) { return each.get() == &caller; });
  net_.scheduler.retire(std::move(*found));
  callers_.erase(found);
}

}  // namespace rdzv
