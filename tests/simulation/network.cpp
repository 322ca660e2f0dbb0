#include "tests/simulation/network.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace rdzv::sim {
namespace {

using Kind = Segment::Kind;

constexpr Duration kFirstRetransmission = 200ms;
constexpr Duration kFirstSynRetry = 1s;
constexpr Duration kLocalLatency = 5us;

Address literal(std::string_view text) { return Address::from_literal(text).value_or(Address()); }

}  // namespace

std::string Network::name_of(HostId host) { return "node" + std::to_string(host); }

Address Network::address_of(HostId host) {
  Address address = literal("10.0.0.0");
  address.ip[14] = host >> 8;
  address.ip[15] = host & 0xff;
  return address;
}

Address Network::shared_address() { return literal("172.17.0.1"); }

Address Network::dead_address() { return literal("192.0.2.1"); }

std::optional<HostId> Network::host_named(std::string_view name) const {
  name = name.substr(0, name.find('.'));
  HostId host = 0;
  std::from_chars(name.data() + std::min<size_t>(name.size(), 4), name.data() + name.size(), host);
  return host < hosts() && name == name_of(host) ? std::optional(host) : std::nullopt;
}

bool Network::listen(HostId host, uint16_t port, const Acceptor& acceptor) {
  return listeners_.try_emplace({host, port}, acceptor).second;
}

End& Network::dial(HostId from, const Address& to, Time departure) {
  End& end = ends_.emplace_back(End{from});
  world_.at(departure + delay(end), [this, &end, to] { try_dial(end, to, kFirstSynRetry); });
  return end;
}

void Network::try_dial(End& end, const Address& to, Duration retry) {
  if (end.closed || to.ip == dead_address().ip) return;
  const bool to_self = to.is_loopback() || to.ip == shared_address().ip;
  const HostId host = to_self ? end.host : to.ip[14] << 8 | to.ip[15];
  if (host >= hosts() || !reaches(end.host, host)) {
    if (world_.chance(20)) return tell(end, Kind::kUnreachable, delay(end));
    return world_.after(retry, [this, &end, to, retry] { try_dial(end, to, 2 * retry); });
  }
  const auto listener = listeners_.find({host, to.port});
  if (listener == listeners_.end()) return tell(end, Kind::kRefused, delay(end));
  End& other = ends_.emplace_back(End{.host = host, .peer = &end});
  end.peer = &other;
  if (to.port == kDefaultPort) links_.push_back(&end);
  send(other, {Kind::kAccepted}, world_.now());
  listener->second(other, end.host);
}

End& Network::connect_locally(HostId host) {
  End& end = ends_.emplace_back(End{.host = host, .local = true});
  end.peer = &ends_.emplace_back(End{.host = host, .peer = &end, .local = true});
  return end;
}

void Network::send(End& from, Segment segment, Time departure) {
  if (from.peer == nullptr) return;
  if (tamper) segment.bytes = tamper(from, segment.bytes);
  enqueue(from, std::move(segment), departure);
}

void Network::enqueue(End& from, Segment segment, Time departure) {
  if (segment.bytes.size() > 1 && world_.chance(weather.split_percent)) {
    const size_t count = 1 + world_.below(segment.bytes.size() - 1);
    enqueue(from, {.bytes = segment.bytes.substr(0, count)}, departure);
    segment.bytes.erase(0, count);
  }
  segment.due = departure + delay(from);
  from.outgoing.push_back(std::move(segment));
  if (std::exchange(from.pumping, true)) return;
  world_.at(from.outgoing.front().due, [this, &from] { pump(from, kFirstRetransmission); });
}

void Network::pump(End& from, Duration retry) {
  End& to = *from.peer;
  if (from.swallowed) from.outgoing.clear();
  if (!from.outgoing.empty() && !from.local && !reaches(from.host, to.host)) {
    return world_.after(retry, [this, &from, retry] { pump(from, 2 * retry); });
  }
  while (!from.outgoing.empty() && from.outgoing.front().due <= world_.now()) {
    Segment segment = std::move(from.outgoing.front());
    from.outgoing.pop_front();
    if (!to.closed) {
      to.receive(std::move(segment));
    } else if (!from.closed) {
      send(to, {Kind::kEnd}, world_.now());
    }
  }
  from.pumping = !from.outgoing.empty();
  if (!from.pumping) return;
  world_.at(from.outgoing.front().due, [this, &from] { pump(from, kFirstRetransmission); });
}

void Network::close(End& end) {
  if (!std::exchange(end.closed, true)) send(end, {Kind::kEnd}, world_.now());
}

void Network::power_off(HostId host) {
  powered_[host] = false;
  for (End& end : ends_) {
    if (end.host != host) continue;
    end.closed = true;
    end.outgoing.clear();
  }
}

End* Network::pick_link() {
  std::erase_if(links_, [](const End* end) { return end->closed || end->peer->closed; });
  return links_.empty() ? nullptr : links_[world_.below(links_.size())];
}

void Network::reset(End& end) {
  swallow(end);
  tell(end, Kind::kEnd, world_.up_to(200ms));
  tell(*end.peer, Kind::kEnd, world_.up_to(200ms));
}

size_t Network::open_ends() const {
  return std::count_if(ends_.begin(), ends_.end(), [](const End& end) { return !end.closed; });
}

void Network::tell(End& end, Segment::Kind kind, Duration delay) {
  world_.after(delay, [&end, kind] {
    if (!end.closed) end.receive({kind});
  });
}

bool Network::reaches(HostId a, HostId b) const {
  const auto cut = cuts_.find(std::minmax(a, b));
  return powered_[a] && powered_[b] && (a == b || cut == cuts_.end() || cut->second == 0);
}

Duration Network::delay(const End& end) {
  if (end.local) return kLocalLatency + world_.up_to(weather.local_jitter);
  return weather.latency + world_.up_to(weather.jitter);
}

}  // namespace rdzv::sim
