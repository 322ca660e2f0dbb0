#include "daemon/core/net/peers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace rdzv {

namespace {
// An entry, and the copy of its small parts that waits for the socket.
constexpr size_t kEntryBytes = 384;
// A link that is newer than this may be about to be used.
constexpr Duration kShortestIdle = 500ms;
}  // namespace

void Peers::accept(Handle handle, const Address& from) {
  Link::Owner& owner = *this;
  newcomers_.push_back(std::make_unique<Link>(net_, owner, handle, from));
  const uint64_t room = std::clamp<uint64_t>(net_.self.machine.descriptor_limit / 8, 4, 4096);
  if (admit(*newcomers_.back()) && newcomers_.size() > room) {
    // The oldest goes, so that silent strangers cannot keep a real peer out.
    newcomers_.front()->fail({Fault::Cause::kOverload, "made way for newer connections"});
  }
}

void Peers::accept(std::shared_ptr<Link::Carrier> carrier, const Address& from, Duration patience) {
  Link::Owner& owner = *this;
  admit(*tunnelled_newcomers_.emplace_back(
      std::make_unique<Link>(net_, owner, std::move(carrier), from, patience)));
}

bool Peers::admit(Link& newcomer) {
  if (net_.self.allows(newcomer.address())) return true;
  newcomer.fail({Fault::Cause::kNotAllowed, "is outside the networks that \"allow\" lists"});
  return false;
}

void Peers::adopt(std::unique_ptr<Link> link) {
  Channel& channel = channel_to(link->daemon());
  if (!channel.up() || !channel.problem().empty()) return channel.adopt_dialled(std::move(link));
  link->close();
  net_.scheduler.retire(std::move(link));
}

void Peers::send(mesh::DaemonId to, Uid uid, mesh::Message message, const Pace& pace) {
  if (to == net_.self.id) return post(to, std::move(message));
  if (Channel* channel = find(to)) queue(*channel, uid, 0, message, pace);
}

void Peers::forward(mesh::DaemonId to, mesh::Bundle bundle) {
  if (Channel* channel = find(to)) channel->forward(std::move(bundle));
}

void Peers::send_data(const mesh::Daemon& to, mesh::Data data) {
  const Uid uid = data.uid;
  const mesh::AttemptId attempt = data.attempt;
  queue(channel_to(to), uid, attempt, std::move(data));
}

void Peers::send_in_turn(mesh::DaemonId to, mesh::StoreData data) {
  const Uid uid = data.uid;
  if (to == net_.self.id) return post(to, std::move(data));
  if (Channel* channel = find(to)) queue(*channel, uid, Outbox::kStores, std::move(data));
}

void Peers::queue(Channel& channel, Uid uid, mesh::JobId job, const mesh::Message& message,
                  const Pace& pace) {
  Rope bytes = mesh::encode_carried(message);
  if (bytes.own_footprint() >= Rope::kWorthSharing) bytes.seal_tail();
  for (const Bytes& piece : bytes.shared()) ledger_.charge(uid, piece);
  Charge charge(ledger_, uid, kEntryBytes + 2 * bytes.own_footprint());
  channel.send({uid, job, std::move(bytes), std::move(charge), pace, mesh::payloads_in(message)});
}

void Peers::cancel_data(mesh::DaemonId to, Uid uid, mesh::AttemptId attempt) {
  if (Channel* channel = find(to)) channel->cancel(uid, attempt);
}

void Peers::cancel_payloads(mesh::DaemonId to, Uid uid, mesh::JobId job, mesh::Round round) {
  if (Channel* channel = find(to)) channel->unload(uid, job, round);
}

Peers::Pin Peers::pin(mesh::DaemonId id) { return keep(id, &Channel::pin, &Channel::unpin); }

Peers::Pin Peers::hold(mesh::DaemonId id) { return keep(id, &Channel::hold, &Channel::release); }

Peers::Pin Peers::keep(mesh::DaemonId id, void (Channel::*begin)(), void (Channel::*end)()) {
  const auto found = channels_.find(id);
  if (found == channels_.end()) return nullptr;
  std::invoke(begin, *found->second);
  return {found->second.get(), [channel = std::weak_ptr(found->second), end](void* /*kept*/) {
            if (const auto alive = channel.lock()) std::invoke(end, *alive);
          }};
}

void Peers::ping_all() {
  for (const auto& [id, channel] : channels_) channel->ping();
}

void Peers::check_allowed() {
  for (auto at = channels_.begin(); at != channels_.end();) (at++)->second->check_allowed();
}

void Peers::make_room() { close_idle(channels_.size() / 4 + 1); }

void Peers::close_idle(size_t count) {
  std::vector<Channel*> idle;
  for (const auto& [id, channel] : channels_) {
    if (channel->needed() || channel->held()) continue;
    if (net_.scheduler.now() - channel->used_at() >= kShortestIdle) idle.push_back(channel.get());
  }
  std::stable_sort(idle.begin(), idle.end(),
                   [](const Channel* a, const Channel* b) { return a->used_at() < b->used_at(); });
  idle.resize(std::min(count, idle.size()));
  for (Channel* channel : idle) channel->close();
}

mesh::Daemon Peers::daemon(mesh::DaemonId id) const {
  if (id == net_.self.id) return {id, net_.self.settings.name, {}, net_.self.machine.boot};
  const Channel* channel = find(id);
  return channel != nullptr ? channel->peer() : mesh::Daemon{id, "a lost host"};
}

std::string Peers::name_of(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr ? channel->peer().name : daemon(id).name;
}

bool Peers::is_tunnelled(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr && channel->tunnelled();
}

bool Peers::can_forward(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr && channel->up() && !channel->tunnelled() && channel->problem().empty();
}

bool Peers::refuses(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr && channel->refuses();
}

std::string Peers::problem(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr ? channel->problem() : "";
}

bool Peers::congested(mesh::DaemonId id) const {
  const Channel* channel = find(id);
  return channel != nullptr && channel->congested();
}

bool Peers::drained() const {
  return std::all_of(channels_.begin(), channels_.end(), [](const auto& entry) {
    return entry.second->drained() || !entry.second->up();
  });
}

std::vector<LinkStatus> Peers::status() const {
  std::vector<LinkStatus> links;
  links.reserve(channels_.size());
  for (const auto& [id, channel] : channels_) links.push_back(channel->status());
  std::sort(links.begin(), links.end(),
            [](const LinkStatus& a, const LinkStatus& b) { return a.peer < b.peer; });
  return links;
}

// A dialler sends Resume only once it is sure that it wants this daemon.
void Peers::on_message(Link& link, mesh::LinkMessage&& message) {
  const auto* resume = std::get_if<mesh::Resume>(&message);
  if (resume == nullptr || link.peer().daemon.id == net_.self.id) {
    throw ParseError("it did not open with Resume");
  }
  channel_to(link.daemon(), !link.tunnelled()).adopt_accepted(release(link), *resume);
}

void Peers::on_down(Link& link, const Fault& fault) {
  net_.scheduler.retire(release(link));
  if (link.greeted() && fault.cause == Fault::Cause::kClosed) return;  // it only asked who we are
  net_.io.count_refusal(cause_name(fault.cause));
  const std::string text = fmt::format("{} {}", link.address().host(), fault.text);
  const bool misconfigured =
      fault.cause == Fault::Cause::kWrongKey || fault.cause == Fault::Cause::kPlainText ||
      fault.cause == Fault::Cause::kVersion || fault.cause == Fault::Cause::kNotAllowed;
  if (misconfigured) {
    refusal_ = text;
    refused_at_ = net_.scheduler.now();
  }
  net_.io.log(misconfigured ? LogLevel::kWarning : LogLevel::kDebug, cause_name(fault.cause),
              "refused a connection: " + text);
}

void Peers::on_carried(Channel& channel, const Bytes& message) {
  if (auto decoded = mesh::decode_carried(message)) post(channel.peer().id, std::move(*decoded));
}

void Peers::on_delivered(Channel& channel, mesh::JobId job) {
  net_.scheduler.post([this, to = channel.peer().id, job] { listener_.on_delivered(to, job); });
}

void Peers::on_bundle(Channel& channel, const Address& from, mesh::Bundle&& bundle) {
  if (forwarder_ != nullptr) forwarder_->on_bundle(channel.peer().id, from, std::move(bundle));
}

void Peers::on_unlinked(Channel& channel) {
  if (forwarder_ != nullptr) forwarder_->on_unlinked(channel.peer().id);
}

void Peers::on_forgotten(Channel& channel) {
  post({channel.peer().id, PeerLoss::Kind::kGaveUp,
        fmt::format("{} lost contact with {}, and gave up on it", channel.peer().name,
                    net_.self.name()),
        net_.scheduler.now()});
}

void Peers::on_ended(Channel& channel, const std::string& reason) {
  const mesh::DaemonId id = channel.peer().id;
  net_.scheduler.retire(std::move(channels_.extract(id).mapped()));
  if (reason.empty()) return;
  net_.io.log(LogLevel::kWarning, "lost", "lost a peer: " + reason);
  post({id, PeerLoss::Kind::kGone, reason, channel.silent_since(), channel.detour()});
}

void Peers::post(mesh::DaemonId from, mesh::Message message) {
  net_.scheduler.post(
      [this, from, message = std::move(message)] { listener_.on_message(from, message); });
}

void Peers::post(PeerLoss loss) {
  net_.scheduler.post([this, loss = std::move(loss)] { listener_.on_lost(loss); });
}

Channel* Peers::find(mesh::DaemonId id) const {
  const auto found = channels_.find(id);
  return found == channels_.end() ? nullptr : found->second.get();
}

Channel& Peers::channel_to(const mesh::Daemon& daemon, bool needs_descriptor) {
  if (Channel* known = find(daemon.id)) return *known;
  // Links that nobody uses leave most descriptors to clients and to new hosts.
  if (needs_descriptor && channels_.size() >= net_.self.machine.descriptor_limit / 8) make_room();
  Channel::Owner& owner = *this;
  return *(channels_[daemon.id] = std::make_shared<Channel>(net_, owner, daemon));
}

std::unique_ptr<Link> Peers::release(Link& newcomer) {
  auto& links = newcomer.tunnelled() ? tunnelled_newcomers_ : newcomers_;
  const auto found = std::find_if(links.begin(), links.end(),
                                  [&](const auto& each) { return each.get() == &newcomer; });
  std::unique_ptr<Link> link = std::move(*found);
  links.erase(found);
  return link;
}

}  // namespace rdzv
