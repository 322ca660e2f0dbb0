#include "daemon/core/job/root/succession.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {
namespace {

using Fate = Seats::Fate;

bool calls_for_successor(const Seats::Seat& seat) {
  return seat.call && is_succession(seat.call->operation);
}

}  // namespace

Succession::Succession(const RootParts& parts, Uid uid, Seats& seats, const HostWatch& hosts,
                       Offers offers)
    : parts_(parts),
      uid_(uid),
      seats_(seats),
      hosts_(hosts),
      offers_(std::move(offers)),
      charge_(parts.ledger, uid) {}

void Succession::consider(const Bytes& roster) try {
  if (!parts_.ledger.check_memory(uid_, roster.size())) keep(decode_roster(roster));
} catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): nobody can have committed to it
}

void Succession::keep(const Roster& roster) {
  const mesh::JobId job = seats_.roster().id;
  if (!roster.descent || roster.descent->parent != job || known_.contains(roster.id)) return;
  if (!roster.descent->survivors.is_within(seats_.size())) return;
  const mesh::Successor& kept =
      known_[roster.id] = {job, uid_, roster.id, roster.descent->survivors, encode_roster(roster)};
  parts_.ledger.charge(uid_, kept.roster);
  charge_.add(512 + kept.survivors.footprint() + 48 * seats_.roster().hosts.size());
}

void Succession::confirm(const Roster& roster) {
  keep(roster);
  if (decided_ || !known_.contains(roster.id)) return;
  choose(known_.at(roster.id));
  decided_ = true;
}

void Succession::choose(const mesh::Successor& successor) {
  proposal_ = &successor;
  told_.clear();
}

uint32_t Succession::members() const {
  const auto& seats = seats_.seats();
  return std::count_if(seats.begin(), seats.end(),
                       [](const Seat& seat) { return seat.fate == Fate::kMember; });
}

uint32_t Succession::votes_for(mesh::JobId successor) const {
  const auto& seats = seats_.seats();
  return std::count_if(seats.begin(), seats.end(),
                       [&](const Seat& seat) { return seat.committed == successor; });
}

const mesh::Successor* Succession::favourite() const {
  const mesh::Successor* best = nullptr;
  uint32_t most = 0;
  for (const auto& [id, successor] : known_) {
    if (const uint32_t votes = votes_for(id); votes > most) {
      best = &successor;
      most = votes;
    }
  }
  return best;
}

bool Succession::note_kind() {
  const auto& seats = seats_.seats();
  const auto first = std::find_if(seats.begin(), seats.end(), calls_for_successor);
  if (first != seats.end()) kind_ = first->call->operation;
  return first != seats.end();
}

void Succession::advance() {
  if (!note_kind()) return;
  const mesh::Successor* best = decided_ ? nullptr : favourite();
  if (best != nullptr && is_majority(votes_for(best->successor))) {
    choose(*best);
    decided_ = true;
  }
  if (decided_) return tell();
  // Ranks that were given up stay out, unless nothing can go on without them, or it was this
  // root that was cut off with them.
  if (!is_majority(members())) {
    for (mesh::HostIndex host = 0; host < seats_.roster().hosts.size(); host++) {
      if (hosts_.attendant(host) != 0) seats_.readmit(host);
    }
  }
  for (const Seat& seat : seats_.seats()) {
    const bool asks_again =
        seat.refused && seat.fate == Fate::kHostLost && calls_for_successor(seat);
    if (asks_again && proposal_ == nullptr) seats_.readmit(seat.host);
  }
  if (!is_majority(members()) && best == nullptr) return refuse();
  if (proposal_ == nullptr) propose();
  if (proposal_ != nullptr) tell();
}

void Succession::propose() {
  std::vector<Rank> survivors;
  mesh::Round rounds = UINT32_MAX;
  bool committed = false;
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    const Seat& seat = seats_.seats()[rank];
    committed = committed || seat.committed != 0;
    if (seat.fate != Fate::kMember) continue;
    if (!seat.call || seat.call->operation != kind_) return;
    if (!hosts_.problem(seat.host).empty()) return;
    survivors.push_back(rank);
    rounds = std::min(rounds, seat.rounds);
  }
  if (committed) {
    if (const mesh::Successor* best = favourite()) choose(*best);
    return;
  }
  Roster next = seats_.roster().select(survivors);
  next.id = parts_.net.scheduler.random() | 1;
  next.descent = {seats_.roster().id, rounds, RankSet(survivors)};
  for (Roster::Host& host : next.hosts) {
    const mesh::HostIndex was = seats_.seats()[survivors[host.ranks.ranges()[0].first]].host;
    host.daemon = listing_of(hosts_.attendant(was));
  }
  next.root = parts_.net.self.daemon();
  if (kind_ == Operation::kReplace && !add_newcomers(next)) return;
  keep(next);
  choose(known_.at(next.id));
}

// Gives the survivors their old numbers back, and the gaps to offers.
bool Succession::add_newcomers(Roster& roster) const {
  const std::vector<Rank> survivors = roster.descent->survivors.list();
  std::map<mesh::DaemonId, std::map<Rank, uint32_t>> pids;
  std::map<mesh::DaemonId, Roster::Host> hosts;
  for (const Roster::Host& host : roster.hosts) {
    hosts[host.daemon.id] = {host.daemon, host.pid_space};
    auto pid = host.pids.begin();
    for (const Rank rank : host.ranks.list()) pids[host.daemon.id][survivors[rank]] = *pid++;
  }
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    if (seats_.seats()[rank].fate == Fate::kMember) continue;
    const Offer* offer = offers_(rank);
    if (offer == nullptr) return false;
    const mesh::Apply& application = offer->application;
    const auto [entry, added] = hosts.try_emplace(
        offer->daemon, Roster::Host{listing_of(offer->daemon), application.pid_space});
    const bool comparable = entry->second.pid_space == application.pid_space;
    pids[offer->daemon][rank] = comparable ? application.pid : 0;
    roster.descent->newcomers.push_back(application.seat);
  }
  roster.size = seats_.size();
  roster.hosts.clear();
  for (auto& [daemon, host] : hosts) {
    for (const auto& [rank, pid] : pids[daemon]) {
      host.ranks.append(rank);
      host.pids.push_back(pid);
    }
    roster.hosts.push_back(std::move(host));
  }
  std::sort(roster.hosts.begin(), roster.hosts.end(), [](const auto& a, const auto& b) {
    return a.ranks.ranges()[0].first < b.ranks.ranges()[0].first;
  });
  return true;
}

mesh::Daemon Succession::listing_of(mesh::DaemonId daemon) const {
  const Self& self = parts_.net.self;
  return for_roster(daemon == self.id ? self.daemon() : parts_.peers.daemon(daemon));
}

void Succession::tell() {
  mesh::Successor message = *proposal_;
  message.decided = decided_;
  for (const Seat& seat : seats_.seats()) {
    if (!calls_for_successor(seat) || !told_.insert(seat.host).second) continue;
    parts_.peers.send(hosts_.attendant(seat.host), uid_, message);
  }
}

void Succession::refuse() {
  const Losses& losses = seats_.losses();
  mesh::Successor message{.job = seats_.roster().id, .uid = uid_};
  message.refusal.emplace(
      RDZV_PEER_FAILED,
      fmt::format("only {} of its {} ranks remain, and a successor needs more than half: {}",
                  members(), seats_.size(), losses.text()),
      losses.all());
  std::set<mesh::HostIndex> hosts;
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    if (!calls_for_successor(seats_.seats()[rank])) continue;
    hosts.insert(seats_.seats()[rank].host);
    seats_.refuse(rank);
  }
  for (const mesh::HostIndex host : hosts) parts_.peers.send(hosts_.attendant(host), uid_, message);
}

std::string Succession::lack(Rank rank) const {
  const Seat& seat = seats_.seats()[rank];
  if (seat.fate != Fate::kMember) {
    const bool wanted = kind_ == Operation::kReplace && proposal_ == nullptr;
    return wanted && offers_(rank) == nullptr ? "got no replacement" : "";
  }
  if (!calls_for_successor(seat)) return fmt::format("never called {}", operation_name(kind_));
  if (seat.call->operation == kind_) return "";
  return fmt::format("called {}, where others call {}", operation_name(seat.call->operation),
                     operation_name(kind_));
}

}  // namespace rdzv
