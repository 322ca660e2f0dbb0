// Finds out with datagrams whether ports reach each other. A path counts once a ping has crossed it
// and the answer has come back. Pings are counted and not timed, so a process that is held up
// blames no path for it.
//
// Its queue pairs last as long as it does. Its threads end with each call.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "client/verbs/choice/datagram_port.hpp"
#include "client/verbs/choice/fabrics.hpp"
#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/choice/resolver.hpp"

namespace rdzv::verbs {

class Prober {
 public:
  struct Path {
    Endpoint from;  // an address that is open here
    Endpoint to;    // with the number and the Q_Key of another prober's queue pair
  };

  struct Effort {
    unsigned pings;
    Duration resolving;  // for how long an address that does not resolve is tried again
    Duration limit;      // on the whole

    // About half a second, for the likeliest ports; and a second or two, for the last word.
    static Effort brief(Duration limit);
    static Effort full(const Tuning& tuning, Duration limit);
  };

  // `receive_depth` is how many pings can wait on each port.
  explicit Prober(const Tuning& tuning, uint32_t receive_depth = 96);
  Prober(const Prober&) = delete;
  Prober& operator=(const Prober&) = delete;
  ~Prober();

  // Makes the list's addresses answer, and writes its Q_Key and queue pairs into it. A port that
  // cannot have one gets 0. Throws Error if none can.
  void open(const HostPorts& ports, PortList& list);

  // Answers pings meanwhile. `after_pings` is for a peer that answers only when it is asked to.
  std::vector<Reach> probe(const std::vector<Path>& paths, const Effort& effort,
                           const std::function<void()>& after_pings = {});
  // Answers the pings that have come.
  void answer();
  // Answers pings for as long as `wait` runs.
  void answer_during(const std::function<void()>& wait);

 private:
  // The way from one address of ours to one queue pair of another's.
  struct Route {
    Endpoint from;
    Endpoint to;
    std::shared_ptr<Resolver::Request> request;
    unsigned tries = 0;
    Time last_used;
    std::optional<uint64_t> owed;  // the token of a ping that is not answered yet
  };
  struct Station {
    std::optional<DatagramPort> port;
    std::vector<Endpoint> addresses;
    std::map<std::string, Route> routes;
  };
  struct Trial;

  Station& station_of(const Endpoint& address);
  Route& route(Station& station, const Endpoint& from, const Endpoint& to);
  void resolve(Station& station, Route& route);
  bool send(Station& station, const Route& route, uint64_t token, bool is_answer) const;
  void take(Station& station, const Datagram& datagram);
  bool serve();
  bool advance(Trial& trial, uint64_t token, const Effort& effort, Time start);

  Tuning tuning_;
  uint32_t receive_depth_;
  uint32_t qkey_;
  uint64_t next_token_;
  std::map<std::pair<std::string, unsigned>, Station> stations_;
  std::vector<uint64_t> answers_;  // tokens that have come back, and are not looked at yet
  Resolver resolver_;
};

}  // namespace rdzv::verbs
