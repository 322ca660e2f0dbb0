// Links that run through other daemons, so that the hosts of a large job reach its root over a
// tree. A daemon here is the origin of a tunnel, a hop on it, or its root. A hop passes messages on
// unread: upward it bundles those of many hosts, and downward it gets a large part once for all.
//
// A tunnel promises no more than a TCP connection does. Any fault ends it, and the channel that
// used it then makes another link, and sends again what was lost. A hop that cannot be reached when
// the tunnel opens is passed over.
#pragma once

#include <array>
#include <map>

#include "daemon/core/net/bundler.hpp"
#include "daemon/core/net/routes.hpp"

namespace rdzv {

class Tunnels : Peers::Forwarder {
 public:
  Tunnels(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes);
  ~Tunnels() override { shut_down(); }

  // Drops them all without a word, so that the parts which hold their links can go in any order.
  void shut_down();

  // A link to the last host of `path`, which must have the address `root`.
  std::unique_ptr<Link> open(Link::Owner& owner, Uid uid, const std::vector<HostPort>& path,
                             const Address& root, Duration patience);

 private:
  // Where a tunnel crosses the connection to another daemon.
  using Side = std::pair<mesh::DaemonId, mesh::TunnelId>;
  // While the next hop is being found.
  struct Search {
    Search(Scheduler& scheduler, mesh::Opening request, std::function<void()> step)
        : opening(std::move(request)), task(scheduler, opening.uid, std::move(step)) {}
    mesh::Opening opening;
    std::vector<Bundler::Message> early;
    Task task;
    std::shared_ptr<Route> route;
    std::optional<Route::Watch> watch;
  };
  struct Tunnel : Link::Carrier {
    void send(Rope message, const Pace& pace) override;
    void close() override;

    Tunnels* all = nullptr;     // until it has ended
    Uid uid = 0;                // who pays for what it holds at a hop
    std::optional<Side> below;  // toward the origin
    std::optional<Side> above;  // toward the root
    std::unique_ptr<Search> search;
    uint64_t tree = 0;
    std::array<uint64_t, 8> waves{};  // the latest that it has sent upward
  };
  struct Neighbour {
    Neighbour(Tunnels& all, mesh::DaemonId id) : out(all.net_.scheduler, all.peers_, id) {}
    Bundler out;
    std::map<mesh::TunnelId, Tunnel*> tunnels;
  };

  void on_bundle(mesh::DaemonId from, const Address& seen, mesh::Bundle&& bundle) override;
  void on_unlinked(mesh::DaemonId id) override;

  const std::shared_ptr<Tunnel>& add(Uid uid);
  void accept(const Side& side, mesh::Opening opening);
  void begin_search(Tunnel& tunnel, mesh::Opening opening);
  void search(Tunnel& tunnel);
  bool leads_on(const Search& search) const;
  bool refuses(const Route& route) const;
  void extend(Tunnel& tunnel, mesh::DaemonId hop);
  void pass_on(Tunnel& tunnel, const Side& from, Bundler::Message message);
  void send_up(Tunnel& tunnel, Bundler::Message message);
  void flush_if_whole(const Tunnel& sender);
  void end(Tunnel& tunnel, bool refused = false);
  Neighbour& neighbour(mesh::DaemonId id);
  Tunnel* find(const Side& side) const;

  const Surroundings net_;
  Ledger& ledger_;
  Peers& peers_;
  Routes& routes_;
  std::map<Tunnel*, std::shared_ptr<Tunnel>> tunnels_;
  std::map<mesh::DaemonId, Neighbour> neighbours_;
};

}  // namespace rdzv
