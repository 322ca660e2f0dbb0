#include "client/verbs/choice/prober.hpp"

#include <endian.h>

#include <condition_variable>
#include <random>

#include "client/verbs/attributes.hpp"
#include "client/verbs/compare.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/threads.hpp"

namespace rdzv::verbs {
namespace {

constexpr Duration kFirstPause = 4ms;  // between pings; it doubles
constexpr Duration kLongestPause = 64ms;
constexpr Duration kResolveAgain = 100ms;
constexpr Duration kRouteLife = 5s;
constexpr size_t kMostRoutes = 16384;
constexpr unsigned kMostTriesToAnswer = 3;

// Polls quickly at first, since most answers take microseconds.
Duration pause_since(Time start) {
  return std::clamp<Duration>((monotonic_now() - start) / 4, 20us, 2ms);
}

Reach reach_of(int error, const Endpoint& to) {
  if (error == ECANCELED) return Reach::kUntried;
  if (lacks_neighbour_entry(error, to)) return Reach::kTableFull;
  return error == ETIMEDOUT ? Reach::kUnresolved : Reach::kRefused;
}

// Ends the resolver's threads, also if the call throws.
struct Stopper {
  Resolver& resolver;
  ~Stopper() { resolver.stop(); }
};

}  // namespace

struct Prober::Trial {
  Station* station = nullptr;
  Route* route = nullptr;
  Reach result = Reach::kUntried;
  bool over = false;
  unsigned pings = 0;
  Time next;
};

Prober::Effort Prober::Effort::brief(Duration limit) { return {12, {}, limit}; }

Prober::Effort Prober::Effort::full(const Tuning& tuning, Duration limit) {
  if (!tuning.answer_timeout_given) return {20, 1500ms, limit};
  return {static_cast<unsigned>(tuning.answer_timeout / kLongestPause + 4), tuning.answer_timeout,
          limit};
}

Prober::Prober(const Tuning& tuning, uint32_t receive_depth)
    : tuning_(tuning), receive_depth_(receive_depth) {
  std::random_device random;
  qkey_ = random() & INT32_MAX;  // keys with the top bit are privileged
  next_token_ = uint64_t{random()} << 32;
}

Prober::~Prober() {
  std::vector<Station*> all;
  all.reserve(stations_.size());
  for (auto& entry : stations_) all.push_back(&entry.second);
  in_parallel(all.size(), [&](size_t index) {
    Station& station = *all[index];
    if (station.port) station.port->close();
    station.routes.clear();
    station.port.reset();
  });
}

Prober::Station& Prober::station_of(const Endpoint& address) {
  return stations_[{address.device, address.port}];
}

void Prober::open(const HostPorts& ports, PortList& list) {
  std::vector<std::pair<Station*, const Choice*>> fresh;
  for (const PortList::Entry& entry : list.entries) {
    const Choice& choice = *ports.find(list.endpoint(entry));
    const Endpoint address = port_endpoint(choice, tuning_, list.host);
    Station& station = station_of(address);
    std::erase_if(station.addresses, [&](const Endpoint& old) {
      return ports.find(old) == nullptr || ports.find(old) == &choice;
    });
    station.addresses.push_back(address);
    if (!station.port && (fresh.empty() || fresh.back().first != &station))
      fresh.emplace_back(&station, &choice);
  }
  std::vector<std::string> failures(fresh.size());
  in_parallel(fresh.size(), [&](size_t index) {
    try {
      fresh[index].first->port.emplace(*fresh[index].second, qkey_, receive_depth_);
    } catch (const Error& error) {
      failures[index] = error.message;
    }
  });
  list.qkey = qkey_;
  bool any = list.entries.empty();
  for (PortList::Entry& entry : list.entries) {
    const Station& station = station_of(list.endpoint(entry));
    entry.qp_num = station.port ? station.port->qp_num() : 0;
    any = any || station.port;
  }
  if (!any) throw Error(RDZV_VERBS, "cannot probe the ports: " + failures[0]);
}

Prober::Route& Prober::route(Station& station, const Endpoint& from, const Endpoint& to) {
  const std::string key =
      fmt::format("{} {} {} {} {}", from.gid_index, gid_of(to).host(), to.lid, to.qp_num, to.qkey);
  Route& found = station.routes.try_emplace(key, Route{from, to}).first->second;
  found.last_used = monotonic_now();
  return found;
}

// Unless it has a handle, or is about to.
void Prober::resolve(Station& station, Route& route) {
  if (!station.port || (route.request && (!route.request->done || route.request->handle))) return;
  route.tries++;
  route.request = resolver_.add(station.port->pd(), address_handle(route.from, route.to, tuning_));
}

bool Prober::send(Station& station, const Route& route, uint64_t token, bool is_answer) const {
  if (!station.port) return false;
  const Datagram datagram{.token = token,
                          .qp_num = htobe32(station.port->qp_num()),
                          .qkey = htobe32(qkey_),
                          .lid = htobe16(route.from.lid),
                          .link = static_cast<uint8_t>(route.from.link),
                          .flags = static_cast<uint8_t>(route.from.flags),
                          .is_answer = is_answer ? UINT32_MAX : 0,
                          .from = gid_of(route.from).ip,
                          .to = gid_of(route.to).ip};
  return station.port->send(datagram, route.request->handle.get(), route.to.qp_num, route.to.qkey);
}

void Prober::take(Station& station, const Datagram& datagram) {
  // Two fabrics can give two ports of this host the same LID, and so one the other's pings.
  const auto own = std::ranges::find_if(station.addresses, [&](const Endpoint& address) {
    return address.link == datagram.link && gid_of(address).ip == datagram.to;
  });
  if (own == station.addresses.end()) return;
  if (datagram.is_answer != 0) return answers_.push_back(datagram.token);
  if (station.routes.size() >= kMostRoutes) return;
  Endpoint sender = RDZV_VERBS_ENDPOINT_INIT;
  sender.qp_num = be32toh(datagram.qp_num);
  sender.qkey = be32toh(datagram.qkey);
  sender.lid = be16toh(datagram.lid);
  sender.link = own->link;
  sender.flags = datagram.flags;
  std::ranges::copy(datagram.from, sender.gid);
  Route& back = route(station, *own, sender);
  back.owed = datagram.token;
  if (back.tries < kMostTriesToAnswer) resolve(station, back);
}

// Returns whether answers are still to be sent.
bool Prober::serve() {
  bool owing = false;
  for (auto& [name, station] : stations_) {
    if (!station.port) continue;
    for (uint32_t count = 0; count < 2 * receive_depth_; count++) {
      const std::optional<Datagram> datagram = station.port->receive();
      if (!datagram) break;
      take(station, *datagram);
    }
    for (auto& [key, route] : station.routes) {
      if (!route.owed) continue;
      if (route.request->done &&
          (!route.request->handle || send(station, route, *route.owed, true)))
        route.owed.reset();
      owing = owing || route.owed;
    }
  }
  resolver_.tend();
  return owing;
}

// Returns whether it sent a ping.
bool Prober::advance(Trial& trial, uint64_t token, const Effort& effort, Time start) {
  Route& route = *trial.route;
  const Time now = monotonic_now();
  if (now < trial.next || !route.request->done) return false;
  if (!route.request->handle) {
    trial.result = reach_of(route.request->error, route.to);
    trial.over = trial.result == Reach::kRefused || now >= start + effort.resolving;
    if (!trial.over) resolve(*trial.station, route);
    trial.next = now + kResolveAgain;
    return false;
  }
  trial.result = Reach::kSilent;
  trial.over = trial.pings == effort.pings;
  if (trial.over) return false;
  // A send queue that stays full is as bad as a path that loses every ping.
  if (!send(*trial.station, route, token, false) && now < trial.next + kLongestPause) return false;
  trial.next = now + std::min(kLongestPause, kFirstPause * (1 << std::min(trial.pings, 8U)));
  trial.pings++;
  return true;
}

std::vector<Reach> Prober::probe(const std::vector<Path>& paths, const Effort& effort,
                                 const std::function<void()>& after_pings) {
  const Stopper stopper{resolver_};
  const Time start = monotonic_now();
  const uint64_t first_token = std::exchange(next_token_, next_token_ + paths.size());
  std::vector<Trial> trials(paths.size(), {.next = start});
  for (size_t index = 0; index < paths.size(); index++) {
    const Path& path = paths[index];
    Trial& trial = trials[index];
    Station& station = station_of(path.from);
    const auto own = std::ranges::find_if(station.addresses, [&](const Endpoint& address) {
      return address.link == path.from.link && gid_of(address) == gid_of(path.from);
    });
    if (compare_pair(path.from, path.to)) {
      trial = {.result = Reach::kIncompatible, .over = true};
    } else if (!station.port || path.to.qp_num == 0 || own == station.addresses.end()) {
      trial = {.result = Reach::kNoProbe, .over = true};
    } else {
      trial.station = &station;
      trial.route = &route(station, *own, path.to);
      resolve(station, *trial.route);
    }
  }
  while (true) {
    serve();
    for (const uint64_t token : std::exchange(answers_, {})) {
      if (token - first_token < trials.size())
        trials[token - first_token] = {.result = Reach::kReached, .over = true};
    }
    if (std::ranges::all_of(trials, &Trial::over) || monotonic_now() > start + effort.limit) break;
    bool pinged = false;
    for (size_t index = 0; index < trials.size(); index++) {
      if (!trials[index].over) pinged |= advance(trials[index], first_token + index, effort, start);
    }
    if (pinged && after_pings) after_pings();
    std::this_thread::sleep_for(pause_since(start));
  }
  std::vector<Reach> results;
  results.reserve(trials.size());
  for (const Trial& trial : trials) results.push_back(trial.result);
  return results;
}

void Prober::answer() {
  const Stopper stopper{resolver_};
  const Time start = monotonic_now();
  for (auto& [name, station] : stations_) {
    if (!station.port) continue;
    if (const std::optional<Datagram> datagram = station.port->receive()) take(station, *datagram);
    if (!station.port->idle()) continue;
    std::erase_if(station.routes,
                  [&](const auto& entry) { return entry.second.last_used + kRouteLife < start; });
  }
  while (serve() && monotonic_now() < start + 2s) std::this_thread::sleep_for(pause_since(start));
  answers_.clear();
}

void Prober::answer_during(const std::function<void()>& wait) {
  const Stopper stopper{resolver_};
  std::mutex mutex;
  std::condition_variable woken;
  bool over = false;
  std::thread server = start_thread([&] {
    const Time start = monotonic_now();
    std::unique_lock lock(mutex);
    try {
      do {
        serve();
        answers_.clear();
      } while (!woken.wait_for(lock, pause_since(start), [&] { return over; }));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the peers get no answer
    }
  });
  const auto finish = [&] {
    {
      const std::lock_guard lock(mutex);
      over = true;
    }
    woken.notify_one();
    if (server.joinable()) server.join();
  };
  try {
    wait();
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

}  // namespace rdzv::verbs
