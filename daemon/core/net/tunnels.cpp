#include "daemon/core/net/tunnels.hpp"

#include <algorithm>
#include <utility>

namespace rdzv {
namespace {

constexpr size_t kMostTunnels = 1 << 17;
// An origin says Hello, and then waits for the answer.
constexpr size_t kMostEarly = 2;

}  // namespace

Tunnels::Tunnels(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes)
    : net_(net), ledger_(ledger), peers_(peers), routes_(routes) {
  peers_.set_forwarder(this);
}

void Tunnels::shut_down() {
  peers_.set_forwarder(nullptr);
  for (const auto& [tunnel, owned] : tunnels_) tunnel->all = nullptr;
  for (const auto& [tunnel, owned] : tunnels_) tunnel->search.reset();
}

std::unique_ptr<Link> Tunnels::open(Link::Owner& owner, Uid uid, const std::vector<HostPort>& path,
                                    const Address& root, Duration patience) {
  const std::shared_ptr<Tunnel> tunnel = add(uid);
  begin_search(*tunnel, {0, uid, path, root, std::nullopt, static_cast<uint64_t>(to_ms(patience))});
  auto link = std::make_unique<Link>(net_, owner, tunnel, root, patience);
  link->greet([=, this](Link::Owner& next) { return open(next, uid, path, root, patience); });
  return link;
}

// Only a root holds its own messages back. Those of an origin wait at the next hop.
void Tunnels::Tunnel::send(Rope message, const Pace& pace) {
  if (all == nullptr) return;
  Bundler::Message parted = Bundler::part(std::move(message), pace);
  if (!below) return all->send_up(*this, std::move(parted));
  parted.pace = {};
  all->neighbour(below->first).out.add(below->second, std::move(parted), pace.hold);
}

void Tunnels::Tunnel::close() {
  link = nullptr;
  if (all != nullptr) all->end(*this);
}

void Tunnels::on_bundle(mesh::DaemonId from, const Address& seen, mesh::Bundle&& bundle) {
  for (mesh::Opening& opening : bundle.opened) {
    if (!opening.origin) opening.origin = seen;
    const Side side{from, opening.tunnel};
    accept(side, std::move(opening));
  }
  std::map<uint64_t, Side> waves;
  for (const mesh::Passage& passage : bundle.passages) {
    const Side side{from, passage.tunnel};
    Tunnel* tunnel = find(side);
    if (tunnel == nullptr) continue;
    Bundler::Message message = Bundler::unpack(bundle, passage);
    if (tunnel->link != nullptr) {
      tunnel->link->receive(Bundler::join(message));
    } else {
      if (passage.wave != 0) waves[passage.wave] = side;
      pass_on(*tunnel, side, std::move(message));
    }
  }
  for (const mesh::TunnelId id : bundle.closed) {
    if (Tunnel* tunnel = find({from, id})) end(*tunnel);
  }
  for (const mesh::TunnelId id : bundle.refused) {
    if (Tunnel* tunnel = find({from, id})) end(*tunnel, true);
  }
  for (const auto& [wave, side] : waves) {
    if (const Tunnel* tunnel = find(side)) flush_if_whole(*tunnel);
  }
}

void Tunnels::on_unlinked(mesh::DaemonId id) {
  const auto found = neighbours_.find(id);
  if (found == neighbours_.end()) return;
  while (!found->second.tunnels.empty()) end(*found->second.tunnels.begin()->second);
  neighbours_.erase(found);
}

const std::shared_ptr<Tunnels::Tunnel>& Tunnels::add(Uid uid) {
  const auto tunnel = std::make_shared<Tunnel>();
  tunnel->all = this;
  tunnel->uid = uid;
  return tunnels_[tunnel.get()] = tunnel;
}

void Tunnels::accept(const Side& side, mesh::Opening opening) {
  const bool ours = (side.second % 2 == 1) == (net_.self.id < side.first);
  const auto is_valid = [](const HostPort& hop) { return is_valid_host(hop.host); };
  if (ours || find(side) != nullptr || opening.path.size() > mesh::Opening::kMostHops ||
      !std::ranges::all_of(opening.path, is_valid)) {
    throw ParseError("a tunnel is malformed");
  }
  Neighbour& from = neighbour(side.first);
  if (tunnels_.size() >= kMostTunnels) return from.out.close(side.second);
  const std::shared_ptr<Tunnel> tunnel = add(opening.uid);
  tunnel->below = side;
  from.tunnels[side.second] = tunnel.get();
  if (!opening.path.empty()) return begin_search(*tunnel, std::move(opening));
  peers_.accept(tunnel, opening.origin.value_or(Address()), from_ms(opening.patience_ms));
}

void Tunnels::begin_search(Tunnel& tunnel, mesh::Opening opening) {
  tunnel.search = std::make_unique<Search>(net_.scheduler, std::move(opening),
                                           [this, &tunnel] { search(tunnel); });
  tunnel.search->task.start(0s);
}

void Tunnels::search(Tunnel& tunnel) {
  Search& next = *tunnel.search;
  std::vector<HostPort>& path = next.opening.path;
  // With no hop left before the root, an origin does better to dial it.
  for (; path.size() > (tunnel.below ? 0 : 1); path.erase(path.begin())) {
    if (!next.route) {
      next.route = routes_.to(next.opening.uid, path.front());
      next.watch.emplace(*next.route, next.task);
    }
    if (next.route->id == 0 && !next.route->has_failed) return;
    if (leads_on(next)) return extend(tunnel, next.route->id);
    if (path.size() == 1) return end(tunnel, refuses(*next.route));
    next.watch.reset();
    next.route.reset();
  }
  end(tunnel);
}

// The root's name may stand for another host here than at the origin.
bool Tunnels::leads_on(const Search& search) const {
  const mesh::DaemonId hop = search.route->id;
  if (!peers_.can_forward(hop)) return false;
  if (search.opening.path.size() > 1) return true;
  const std::vector<Address> addresses = peers_.daemon(hop).addresses;
  return std::find(addresses.begin(), addresses.end(), search.opening.root) != addresses.end();
}

bool Tunnels::refuses(const Route& route) const {
  return route.locator ? route.locator->was_refused() : peers_.refuses(route.id);
}

void Tunnels::extend(Tunnel& tunnel, mesh::DaemonId hop) {
  const std::unique_ptr<Search> done = std::move(tunnel.search);
  mesh::Opening& opening = done->opening;
  opening.tunnel = 2 * net_.scheduler.next_serial() + (net_.self.id < hop ? 1 : 0);
  opening.path.erase(opening.path.begin());
  tunnel.above = {hop, opening.tunnel};
  Neighbour& next = neighbour(hop);
  next.tunnels[opening.tunnel] = &tunnel;
  next.out.open(std::move(opening));
  for (Bundler::Message& message : done->early) send_up(tunnel, std::move(message));
}

void Tunnels::pass_on(Tunnel& tunnel, const Side& from, Bundler::Message message) {
  ledger_.charge(tunnel.uid, message.head.empty() ? message.tail : message.head);
  if (ledger_.check_memory(tunnel.uid, 0)) return end(tunnel);
  const std::optional<Side>& below = tunnel.below;
  if (!below || *below == from) return send_up(tunnel, std::move(message));
  neighbour(below->first).out.add(below->second, std::move(message), 0us);
}

void Tunnels::send_up(Tunnel& tunnel, Bundler::Message message) {
  if (!tunnel.above) {
    if (!tunnel.search || tunnel.search->early.size() == kMostEarly) return end(tunnel);
    return tunnel.search->early.push_back(std::move(message));
  }
  const Pace pace = message.pace;
  if (tunnel.below && pace.wave != 0) {
    tunnel.tree = pace.tree;
    std::shift_right(tunnel.waves.begin(), tunnel.waves.end(), 1);
    tunnel.waves[0] = pace.wave;
  }
  const auto [hop, id] = *tunnel.above;
  neighbour(hop).out.add(id, std::move(message), tunnel.below ? pace.hold : 0us);
}

// Only tunnels that were last used for the same tree are waited for, so a host that is listed but
// has no rank, or that reaches the root in another way, costs nothing.
void Tunnels::flush_if_whole(const Tunnel& sender) {
  if (!sender.above) return;
  Neighbour& next = neighbour(sender.above->first);
  const auto is_awaited = [&](const auto& entry) {
    const auto& waves = entry.second->waves;
    return entry.second->tree == sender.tree &&
           std::find(waves.begin(), waves.end(), sender.waves[0]) == waves.end();
  };
  if (std::none_of(next.tunnels.begin(), next.tunnels.end(), is_awaited)) next.out.hurry();
}

void Tunnels::end(Tunnel& tunnel, bool refused) {
  tunnel.all = nullptr;
  for (const std::optional<Side>& side : {tunnel.below, tunnel.above}) {
    if (!side) continue;
    Neighbour& next = neighbour(side->first);
    next.tunnels.erase(side->second);
    next.out.close(side->second, refused);
  }
  if (tunnel.search) {  // its route may own the very link that is closing this
    tunnel.search->watch.reset();
    tunnel.search->task.stop();
    net_.scheduler.retire(std::move(tunnel.search));
  }
  net_.scheduler.post([ended = std::move(tunnels_.extract(&tunnel).mapped()), refused] {
    if (ended->link == nullptr) return;
    if (refused) return ended->link->fail({Fault::Cause::kRefused, "refuses connections"});
    ended->link->fail({Fault::Cause::kClosed, "can no longer be reached through other hosts"});
  });
}

Tunnels::Neighbour& Tunnels::neighbour(mesh::DaemonId id) {
  return neighbours_.try_emplace(id, *this, id).first->second;
}

Tunnels::Tunnel* Tunnels::find(const Side& side) const {
  const auto next = neighbours_.find(side.first);
  if (next == neighbours_.end()) return nullptr;
  const auto found = next->second.tunnels.find(side.second);
  return found == next->second.tunnels.end() ? nullptr : found->second;
}

}  // namespace rdzv
