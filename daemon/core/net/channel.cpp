#include "daemon/core/net/channel.hpp"

#include <fmt/core.h>

#include "common/overloaded.hpp"

namespace rdzv {
namespace {

// Long enough for the next message to carry the acknowledgement instead.
constexpr Duration kAckDelay = 100ms;
// Links that come up this close together were dialled at once.
constexpr Duration kSameMoment = 2s;
// How long a port must refuse, after its link broke, for the daemon to count as gone.
constexpr Duration kRefusalProof = 600ms;
constexpr size_t kSmallPacket = 1200;
constexpr size_t kMostUnacknowledged = 256 << 20;

}  // namespace

Channel::Channel(const Surroundings& net, Owner& owner, mesh::Daemon peer)
    : net_(net),
      owner_(owner),
      peer_(std::move(peer)),
      epoch_(net.scheduler.next_serial()),
      heard_at_(net.scheduler.now()),
      used_at_(net.scheduler.now()),
      tick_(net.scheduler, [this] { tick(); }),
      ack_(net.scheduler, [this] { acknowledge(false, Pace::leisurely()); }),
      impatience_(net.scheduler, [this] { dial(0s); }) {
  tick_.start(beat());
}

void Channel::adopt_dialled(std::unique_ptr<Link> link) {
  if (take(std::move(link))) resume();
}

void Channel::adopt_accepted(std::unique_ptr<Link> link, const mesh::Resume& first) {
  if (first.epoch < peer_epoch_) {  // dialled before the peer last started afresh
    link->close();
    return net_.scheduler.retire(std::move(link));
  }
  if (!take(std::move(link))) return;
  const uint64_t before = epoch_;
  on_resume(first);
  if (epoch_ == before) resume();
}

bool Channel::take(std::unique_ptr<Link> link) {
  const auto by_smaller_id = [&](const Link& each) {
    return each.dialled() == (net_.self.id < peer_.id);
  };
  const bool crossed = link_ && net_.scheduler.now() - link_changed_at_ < kSameMoment &&
                       by_smaller_id(*link_) && !by_smaller_id(*link);
  const bool keep_old = link_ && (tunnelled() == link->tunnelled() ? crossed : link->tunnelled());
  // It answers a new link, though nothing has come over the old one.
  const bool half_works = had_link_ && needed() && silence() >= 2 * beat();
  net_.scheduler.retire(std::move(dialer_));
  if (keep_old) {
    link->close();
    net_.scheduler.retire(std::move(link));
    return false;
  }
  drop_link();
  link_ = std::move(link);
  link_->attach(*this);
  peer_ = link_->daemon();
  detour_ = link_->detour();
  if (half_works) check_path();
  link_changed_at_ = net_.scheduler.now();
  had_link_ = true;
  in_step_ = false;
  if (!tunnelled()) net_.io.metrics().links_made++;
  net_.io.log(LogLevel::kDebug, "link",
              fmt::format("link to {} ({}) is up", peer_.name, link_->address().text()));
  return true;
}

void Channel::drop_link() {
  if (!link_) return;
  const bool was_direct = !tunnelled();
  link_->close();
  net_.scheduler.retire(std::move(link_));
  impatience_.stop();
  if (was_direct) owner_.on_unlinked(*this);
}

void Channel::forward(mesh::Bundle bundle) {
  if (link_ && !tunnelled()) put(std::move(bundle));
}

void Channel::put(const mesh::LinkMessage& message, const Pace& pace) {
  messages_sent_ += tunnelled() ? 0 : 1;
  link_->send(message, pace);
}

// The origin of a tunnel watches it, since only that end knows how long its ranks can wait.
void Channel::await_answer(Duration hold) {
  if (!tunnelled() || !link_->dialled()) return;
  const Duration usual = link_->patience();
  impatience_.start_within(hold == 0s || hold > usual / 8 ? usual : 8 * hold);
}

void Channel::send(Outbox::Entry entry) {
  need();
  if (outbox_.empty()) progress_at_ = net_.scheduler.now();
  bytes_sent_ += entry.message.size();
  outbox_.push(std::move(entry));
  transmit();
}

void Channel::cancel(Uid uid, mesh::JobId job) {
  const bool stuck = stalled();
  if (outbox_.cancel(uid, job)) on_cancelled(stuck);
}

void Channel::unload(Uid uid, mesh::JobId job, mesh::Round round) {
  const bool stuck = stalled() && !tunnelled();  // which gives up by itself
  if (outbox_.unload(uid, job, round)) on_cancelled(stuck);
}

// What the link has taken cannot be called back. If that is stuck, only a new link gets past it.
void Channel::on_cancelled(bool was_stuck) {
  if (was_stuck && link_) return link_->fail({Fault::Cause::kSilent, "took none of a job's data"});
  transmit();
}

// The doubt outlasts the pin, so that many short waits find a dead peer as one long wait does.
void Channel::pin() {
  doubt();
  pins_++;
}

void Channel::unpin() {
  pins_--;
  used_at_ = net_.scheduler.now();
}

void Channel::release() {
  if (--holds_ == 0) in_doubt_ = false;
  used_at_ = net_.scheduler.now();
}

void Channel::ping() { acknowledge(true); }

void Channel::check_allowed() {
  if (!link_ || net_.self.allows(link_->address())) return;
  link_->fail({Fault::Cause::kNotAllowed, "is no longer in the networks that \"allow\" lists"});
}

std::string Channel::problem() const {
  const bool answers = link_ && (!needed() || silence() < 2 * beat());
  if (drops_large_ && (!answers || stalled())) {
    return PathCheck::problem(net_.self.name(), peer_.name);
  }
  if (answers) return "";
  if (!link_ && dialer_) return dialer_->problem();
  return fmt::format("{} has been silent for {}. Is the host up, and its daemon running?",
                     peer_.name, format_duration(silence()));
}

// Just after the link broke, the first dial has yet to tell.
bool Channel::refuses() const {
  if (link_ || !dialer_ || !had_link_) return false;
  return dialer_->was_refused() || net_.scheduler.now() - link_changed_at_ < kRefusalProof / 2;
}

LinkStatus Channel::status() const {
  return {peer_.name,     peer_.addresses.empty() ? "" : peer_.addresses[0].text(),
          up(),           static_cast<uint64_t>(to_ms(net_.scheduler.now() - used_at_)),
          bytes_sent_,    bytes_received_,
          problem(),      tunnelled(),
          messages_sent_, messages_received_};
}

void Channel::on_message(Link& link, mesh::LinkMessage&& message) {
  messages_received_ += link.tunnelled() ? 0 : 1;
  if (auto* bundle = std::get_if<mesh::Bundle>(&message)) {
    if (link.tunnelled()) throw ParseError("a tunnel cannot hold others");
    used_at_ = net_.scheduler.now();
    return owner_.on_bundle(*this, link.address(), std::move(*bundle));
  }
  if (const auto* resumed = std::get_if<mesh::Resume>(&message)) return on_resume(*resumed);
  if (!in_step_) return;
  hear();
  net_.scheduler.retire(std::move(dialer_));
  if (auto* carry = std::get_if<mesh::Carry>(&message)) return on_carry(std::move(*carry));
  if (const auto* ack = std::get_if<mesh::Ack>(&message)) {
    if (ack->ping) acknowledge(false, Pace::leisurely());
    acknowledged(ack->received);
  }
}

void Channel::on_resume(const mesh::Resume& resumed) {
  const bool forgotten = peer_epoch_ != 0 && resumed.epoch != peer_epoch_;
  if (forgotten) forget();
  // Out of step, the peer still talks to an epoch that we dropped. Our Resume will tell it so.
  in_step_ = resumed.peer_epoch == 0 || resumed.peer_epoch == epoch_;
  if (in_step_) {
    peer_epoch_ = resumed.epoch;
    hear();
  }
  if (!forgotten) return;
  resume();
  owner_.on_forgotten(*this);
}

void Channel::on_carry(mesh::Carry carry) {
  acknowledged(carry.received);
  if (carry.sequence > received_ + 1) throw ParseError("a message is missing");
  ack_.start_within(kAckDelay);
  if (carry.sequence <= received_) return;
  const size_t size = carry.message.size();
  received_++;
  used_at_ = net_.scheduler.now();
  bytes_received_ += size;
  unacknowledged_bytes_ += size;
  if (unacknowledged_bytes_ >= Outbox::kWindow / 4) acknowledge(false);
  owner_.on_carried(*this, std::move(carry.message).to_bytes());
}

void Channel::on_down(Link& /*link*/, const Fault& fault) {
  if (held()) doubt();
  drop_link();
  link_changed_at_ = net_.scheduler.now();
  const bool nonsense = fault.cause == Fault::Cause::kGarbage;
  const std::string what = fmt::format("{} {}", peer_.name, fault.text);
  net_.io.log(nonsense ? LogLevel::kWarning : LogLevel::kDebug, "link", "link is down: " + what);
  if (nonsense) return end(what);
  if (!needed()) return end("");
  // A hop may end a tunnel for what it carries, and would then end every other.
  if (detoured_at_ + net_.self.settings.peer_timeout > link_changed_at_) detour_ = nullptr;
  if (detour_) detoured_at_ = link_changed_at_;
  // A link that never worked is not redialled at once, or two daemons could spin.
  dial(in_step_ ? 0us : 5ms + Duration(net_.scheduler.random() % 50'000), detour_);
}

void Channel::on_dial_failed(const Address& address, const Fault& fault, const Link* link) {
  const bool other =
      fault.cause == Fault::Cause::kOtherDaemon || fault.cause == Fault::Cause::kVersion;
  if (!had_link_ || address != peer_.addresses[0]) return;
  if (other && link->peer().daemon.name == peer_.name && link->peer().daemon.id != net_.self.id) {
    return end(fmt::format("the daemon on {} restarted", peer_.name));
  }
  const bool gone = other || fault.cause == Fault::Cause::kRefused;
  if (gone && pins_ + holds_ > 0 && !link_ &&
      net_.scheduler.now() - link_changed_at_ >= kRefusalProof) {
    end(fmt::format("the daemon on {} stopped: {}", peer_.name, dialer_->problem()));
  }
}

void Channel::forget() {
  epoch_ = net_.scheduler.next_serial();
  peer_epoch_ = received_ = unacknowledged_bytes_ = 0;
  outbox_.restart();
  ack_.stop();
}

void Channel::resume() {
  put(mesh::Resume{epoch_, peer_epoch_});
  outbox_.rewind();
  transmit();
}

void Channel::transmit() {
  if (!link_) return;
  while (const Outbox::Entry* entry = outbox_.next()) {
    put(mesh::Carry{entry->sequence, received_, entry->message}, entry->pace);
    await_answer(entry->pace.hold);
    unacknowledged_bytes_ = 0;
    ack_.stop();
  }
}

void Channel::acknowledge(bool ping, const Pace& pace) {
  if (link_) put(mesh::Ack{received_, ping}, pace);
  unacknowledged_bytes_ = 0;
  ack_.stop();
}

void Channel::acknowledged(uint64_t received) {
  const size_t before = outbox_.numbered_bytes();
  for (const mesh::JobId job : outbox_.acknowledge(received)) owner_.on_delivered(*this, job);
  if (outbox_.numbered_bytes() < before) {
    progress_at_ = net_.scheduler.now();
    drops_large_ = false;
    impatience_.stop();
    if (!outbox_.empty()) await_answer(0s);
  }
  transmit();
}

void Channel::need() {
  used_at_ = net_.scheduler.now();
  if (needed()) return;
  heard_at_ = net_.scheduler.now();
  tick_.start_within(beat());
  if (!link_) dial(0s);
}

void Channel::doubt() {
  need();
  in_doubt_ = held();
}

void Channel::hear() {
  heard_at_ = net_.scheduler.now();
  in_doubt_ = false;
}

void Channel::dial(Duration delay, Link::Detour detour) {
  if (dialer_) return;
  Dialer::Callbacks callbacks{
      [this](const mesh::Daemon& answer) { return answer.id == peer_.id; },
      [this](std::unique_ptr<Link> link) { adopt_dialled(std::move(link)); },
      [this](const Address& address, const Fault& fault, const Link* link) {
        on_dial_failed(address, fault, link);
      }};
  dialer_ = std::make_unique<Dialer>(net_, peer_.name, peer_.addresses, callbacks, delay,
                                     std::move(detour));
}

bool Channel::stalled() const {
  return outbox_.numbered_bytes() > kSmallPacket &&
         net_.scheduler.now() - progress_at_ >= std::min<Duration>(beat() / 2, 500ms);
}

void Channel::check_path() {
  if (path_check_ || !link_ || tunnelled() || path_checked_at_ + 5 * beat() > net_.scheduler.now())
    return;
  if (peer_.addresses.empty() || !net_.self.allows(peer_.addresses[0])) return;
  path_checked_at_ = net_.scheduler.now();
  path_check_ = std::make_unique<PathCheck>(net_, peer_.addresses[0], [this](bool drops_large) {
    drops_large_ = drops_large;
    path_check_.reset();
    if (!drops_large) return;
    net_.io.log(LogLevel::kWarning, "mtu", PathCheck::problem(net_.self.name(), peer_.name));
  });
}

void Channel::tick() {
  const Settings& settings = net_.self.settings;
  // While this daemon stood still, the peer could not be heard.
  if (const Duration pause = tick_.lateness(); pause > beat()) {
    heard_at_ = std::min(heard_at_ + pause, net_.scheduler.now());
    progress_at_ = net_.scheduler.now();
  }
  if (!needed()) return rest();
  if (silence() >= settings.peer_timeout) return end(problem());
  if (outbox_.numbered_bytes() > kMostUnacknowledged) {
    return end(fmt::format("{} acknowledges nothing", peer_.name));
  }
  if (stalled()) check_path();
  if (silence() >= beat() / 2) acknowledge(true, Pace::leisurely());
  // The link may have died without a word. It stays until another is up, in case it has not.
  if (silence() >= 2 * beat()) dial(0s);
  tick_.start(std::min(beat(), settings.peer_timeout - silence()));
}

void Channel::rest() {
  const Duration idle_timeout = net_.self.settings.idle_timeout;
  if (link_) net_.scheduler.retire(std::move(dialer_));
  if (!held()) {
    if (!link_ || net_.scheduler.now() - used_at_ >= idle_timeout) return end("");
    return tick_.start_at(used_at_ + idle_timeout);
  }
  // Soon enough to keep the connections that a tunnel crosses from being closed as idle.
  if (link_ && silence() < idle_timeout / 2) return tick_.start_at(heard_at_ + idle_timeout / 2);
  doubt();
  acknowledge(true, Pace::leisurely());
}

void Channel::end(const std::string& reason) {
  link_changed_at_ = silent_since();
  drop_link();
  owner_.on_ended(*this, reason);
}

}  // namespace rdzv
