#include "daemon/core/pairwise/outgoing_call.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {
namespace {
// Between the kernel's retransmissions at 1 s and 3 s, when a connection is least likely to succeed
// just as it is given up.
constexpr Duration kConnectTime = 1500ms;
constexpr Duration kHangUpTime = 1s;
}  // namespace

OutgoingCall::OutgoingCall(const Surroundings& net, Ledger& ledger, Uid uid, const HostPort& host,
                           const Rope& frame, Duration retry_delay,
                           std::map<std::string, std::vector<Address>>& known, Callbacks callbacks)
    : net_(net),
      ledger_(ledger),
      uid_(uid),
      host_(host),
      frame_(frame),
      callbacks_(std::move(callbacks)),
      backoff_(net.scheduler, retry_delay),
      timer_(net.scheduler, uid, [this] { on_timer(); }) {
  std::vector<Address>& addresses = known[host.host];
  if (!addresses.empty()) {
    use(addresses);
    return;
  }
  lookup_ = std::make_unique<Lookup>(net, uid, host, [this, &addresses](const auto& found) {
    if (!found.empty()) use(addresses = found);
  });
}

std::string OutgoingCall::problem() const {
  return addresses_.empty() ? lookup_->problem() : fmt::format("{} {}", host_.text(), trouble_);
}

void OutgoingCall::use(std::vector<Address> addresses) {
  // An address that this host has too, such as a container bridge's, is the least likely.
  std::stable_partition(addresses.begin(), addresses.end(),
                        [&](const Address& address) { return !net_.self.is_local(address); });
  addresses_ = std::move(addresses);
  timer_.start(0s);
}

void OutgoingCall::on_timer() {
  if (conversation_ && conversation_->spoken) return callbacks_.done();
  conversation_.reset();
  std::erase_if(addresses_, [&](const Address& address) { return !net_.self.allows(address); });
  if (addresses_.empty()) {
    return callbacks_.failed(
        {RDZV_DENIED, fmt::format("{} is outside the networks that \"allow\" lists in the "
                                  "daemon's configuration",
                                  host_.text())});
  }
  const Address address = addresses_[attempts_++ % addresses_.size()].with_port(host_.port);
  const Handle handle = net_.io.new_handle();
  Conversation::Owner& owner = *this;
  conversation_ = std::make_unique<Conversation>(net_, ledger_, owner, uid_, handle, address);
  net_.io.perform(action::Dial{handle, address, false});
  timer_.start(kConnectTime);
}

void OutgoingCall::on_connected(Conversation& /*conversation*/) {
  trouble_ = "took the connection, but has sent no frame. Does something else own that port?";
  timer_.stop();
}

void OutgoingCall::on_frame(Conversation& conversation) {
  if (const auto error = callbacks_.heard(*conversation.frame)) return callbacks_.failed(*error);
  conversation.speak(frame_);
  timer_.start(kHangUpTime);
}

void OutgoingCall::on_end(Conversation& conversation, const Fault& fault,
                          const std::optional<Error>& error) {
  if (conversation.spoken) return callbacks_.done();
  if (error) {
    return callbacks_.failed({error->code, fmt::format("{} {}", host_.text(), error->message)});
  }
  trouble_ = fault.text;
  if (fault.cause == Fault::Cause::kRefused) trouble_ += ". Has that rank been started?";
  net_.scheduler.retire(std::move(conversation_));
  timer_.start(attempts_ % addresses_.size() != 0 ? 0s : backoff_.next());
}

}  // namespace rdzv
