#include "daemon/core/net/link.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "proto/version.hpp"

namespace rdzv {
namespace {

constexpr Duration kHandshakeTime = 5s;
constexpr size_t kLargestHello = 4096;
constexpr size_t kLargestFrame = 64 << 20;
constexpr uint32_t kPadding = 12000;

Fault stranger() { return {Fault::Cause::kGarbage, "does not speak the mesh protocol"}; }

}  // namespace

Link::Link(const Surroundings& net, Owner& owner, const Address& address, Padding padding)
    : Link(net, owner, net.io.new_handle(), address) {
  dialled_ = true;
  padding_ = padding;
  net_.io.perform(action::Dial{socket_.handle(), address, true});
}

Link::Link(const Surroundings& net, Owner& owner, Handle handle, const Address& from)
    : net_(net),
      owner_(&owner),
      address_(from),
      socket_(net.io, *this),
      handshake_(net.scheduler, [this] {
        fail({Fault::Cause::kSilent, kSilent});
      }) {
  if (handle != 0) socket_.open(handle);
  handshake_.start(kHandshakeTime);
}

Link::Link(const Surroundings& net, Owner& owner, std::shared_ptr<Carrier> carrier,
           const Address& peer, Duration patience)
    : Link(net, owner, 0, peer) {
  tunnelled_ = true;
  patience_ = patience;
  carrier_ = std::move(carrier);
  carrier_->link = this;
}

void Link::greet(Detour again) {
  detour_ = std::move(again);
  dialled_ = true;
  handshake_.start(patience_);
  say_hello();
}

void Link::attach(Owner& channel) {
  owner_ = &channel;
  handshake_.stop();
}

void Link::send(const mesh::LinkMessage& message, Pace pace) {
  if (carrier_) {
    // Pings and their answers are held too, and a peer must not seem silent for that.
    pace.hold = std::min({pace.hold, patience_ / 8, net_.self.settings.peer_timeout / 50});
    return carrier_->send(mesh::encode_unframed(message), pace);
  }
  Rope frame = mesh::encode(message);
  net_.io.metrics().mesh_bytes_sent += frame.size();
  socket_.send(std::move(frame));
}

void Link::close() {
  socket_.close();
  if (const std::shared_ptr<Carrier> carrier = std::move(carrier_)) carrier->close();
  handshake_.stop();
}

void Link::fail(const Fault& fault) {
  close();
  owner_->on_down(*this, fault);
}

mesh::Daemon Link::daemon() const {
  mesh::Daemon daemon = peer_.daemon;
  auto& addresses = daemon.addresses;
  const auto listed = std::find_if(addresses.begin(), addresses.end(),
                                   [&](const Address& each) { return each.ip == address_.ip; });
  Address seen = address_;
  if (!dialled_) seen.port = listed != addresses.end() ? listed->port : peer_.wildcard_port;
  if (seen.port == 0) return daemon;
  std::erase(addresses, seen);
  addresses.insert(addresses.begin(), seen);
  return daemon;
}

void Link::on_connected() { say_hello(); }

void Link::on_bytes(std::string_view bytes) {
  net_.io.metrics().mesh_bytes_received += bytes.size();
  try {
    while (socket_.is_open()) {
      const auto body = frames_.read(bytes, greeted_ ? kLargestFrame : kLargestHello);
      if (!body) return;
      receive(*body);
    }
  } catch (const ParseError& error) {
    on_garbage(error);
  }
}

void Link::receive(const Bytes& message) try {
  auto decoded = mesh::decode_link_message(message);
  if (greeted_) {
    if (!decoded || std::holds_alternative<mesh::Padding>(*decoded)) return;
    owner_->on_message(*this, std::move(*decoded));
  } else if (decoded && std::holds_alternative<mesh::Hello>(*decoded)) {
    on_hello(std::get<mesh::Hello>(std::move(*decoded)));
  } else {
    fail(stranger());
  }
} catch (const ParseError& error) {
  on_garbage(error);
}

void Link::on_garbage(const ParseError& error) {
  fail(greeted_ ? Fault{Fault::Cause::kGarbage, fmt::format("sent nonsense: {}", error.what())}
                : stranger());
}

void Link::on_hello(mesh::Hello hello) {
  if (hello.magic != mesh::kMagic || hello.daemon.id == 0) return fail(stranger());
  peer_ = std::move(hello);
  peer_.daemon.name = printable(peer_.daemon.name.substr(0, 255));
  peer_.release = printable(peer_.release.substr(0, 64));
  peer_.daemon.addresses.resize(std::min(peer_.daemon.addresses.size(), mesh::kMostAddresses));
  if (!dialled_ && peer_.padding != 0) padding_ = Padding::kFull;
  if (!dialled_) say_hello();
  if (peer_.oldest_version > mesh::kVersion || peer_.newest_version < mesh::kVersion) {
    return fail({Fault::Cause::kVersion,
                 fmt::format("speaks protocol versions {} to {} (release {}), but {} speaks only "
                             "version {} (release {}). Upgrade the daemon on {}",
                             peer_.oldest_version, peer_.newest_version, peer_.release,
                             net_.self.settings.name, mesh::kVersion, release(),
                             peer_.oldest_version > mesh::kVersion ? net_.self.name()
                                                                   : peer_.daemon.name)});
  }
  greeted_ = true;
  owner_->on_greeted(*this);
}

void Link::say_hello() {
  mesh::Hello hello{.daemon = net_.self.daemon(),
                    .release = release(),
                    .padding = padding_ == Padding::kFull ? kPadding : 0};
  for (const Address& listening : net_.self.machine.listening) {
    if (listening.is_wildcard()) hello.wildcard_port = listening.port;
  }
  send(hello);
  if (hello.padding != 0) send(mesh::Padding{std::string(kPadding, '\0')});
}

}  // namespace rdzv
