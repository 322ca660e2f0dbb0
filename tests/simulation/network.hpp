// TCP and Unix sockets, as far as a daemon can tell them: ordered bytes that come late, in other
// pieces, or never. What is sent across a cut waits and is tried again, as the kernel would.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <string>

#include "daemon/core/runtime/events.hpp"
#include "tests/simulation/world.hpp"

namespace rdzv::sim {

using HostId = size_t;

struct Segment {
  enum class Kind { kBytes, kAccepted, kRefused, kUnreachable, kEnd };

  Kind kind = Kind::kBytes;
  std::string bytes;
  std::shared_ptr<const Rope> table;  // comes with the bytes, as a descriptor would
  Time due;
};

// One end of a connection. It lasts as long as the network.
struct End {
  HostId host = 0;
  std::function<void(Segment)> receive;
  End* peer = nullptr;
  bool local = false;
  bool closed = false;
  bool swallowed = false;  // by a firewall that has forgotten the connection
  bool pumping = false;
  std::optional<Uid> user;  // of a client's end
  std::list<Segment> outgoing;
};

class Network {
 public:
  using Acceptor = std::function<void(End& end, HostId from)>;

  struct Weather {
    Duration latency = 100us;
    Duration jitter = 0us;
    Duration local_jitter = 0us;
    unsigned split_percent = 0;
  };

  Network(World& world, size_t hosts) : world_(world), powered_(hosts, true) {}

  size_t hosts() const { return powered_.size(); }

  static std::string name_of(HostId host);
  static Address address_of(HostId host);
  // Every host has this one, like a container bridge.
  static Address shared_address();
  // Nothing is ever heard from here.
  static Address dead_address();
  std::optional<HostId> host_named(std::string_view name) const;

  // False if the port is taken.
  bool listen(HostId host, uint16_t port, const Acceptor& acceptor);
  void stop_listening(HostId host, uint16_t port) { listeners_.erase({host, port}); }
  // The outcome is the end's first segment.
  End& dial(HostId from, const Address& to, Time departure);
  // One end of a Unix connection. The other is its peer.
  End& connect_locally(HostId host);
  void send(End& from, Segment segment, Time departure);
  void close(End& end);

  // Cuts nest, and so does their healing.
  void cut(HostId a, HostId b) { cuts_[std::minmax(a, b)]++; }
  void heal(HostId a, HostId b) { cuts_[std::minmax(a, b)]--; }
  // Its connections end without a word.
  void power_off(HostId host);
  void power_on(HostId host) { powered_[host] = true; }
  bool powered(HostId host) const { return powered_[host]; }
  // A live connection to a mesh port, or null.
  End* pick_link();
  // Loses what is under way. Each end learns of it in its own time.
  void reset(End& end);
  static void swallow(End& end) { end.swallowed = end.peer->swallowed = true; }
  size_t open_ends() const;

  Weather weather;
  // Gives what is sent in place of some frames.
  std::function<std::string(const End& from, std::string_view frames)> tamper;

 private:
  void try_dial(End& end, const Address& to, Duration retry);
  void enqueue(End& from, Segment segment, Time departure);
  void pump(End& from, Duration retry);
  void tell(End& end, Segment::Kind kind, Duration delay);
  bool reaches(HostId a, HostId b) const;
  Duration delay(const End& end);

  World& world_;
  std::vector<bool> powered_;
  std::deque<End> ends_;
  std::vector<End*> links_;
  std::map<std::pair<HostId, uint16_t>, Acceptor> listeners_;
  std::map<std::pair<HostId, HostId>, int> cuts_;
};

}  // namespace rdzv::sim
