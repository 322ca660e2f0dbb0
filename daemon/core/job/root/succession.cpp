#include "daemon/core/job/root/succession.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rdzv {
namespace {

using Fate = Seats::Fate;

bool is_member(const Seats::Seat& seat) { return seat.fate == Fate::kMember; }

bool calls_for_successor(const Seats::Seat& seat) {
  return seat.call && is_succession(seat.call->operation);
}

bool would_commit(const Seats::Seat& seat) {
  return calls_for_successor(seat) || (seat.call && seat.call->operation == Operation::kGrow);
}

}  // namespace

Succession::Succession(const RootParts& parts, const mesh::JobName& name, Seats& seats,
                       const HostWatch& hosts, Offers& offers)
    : parts_(parts),
      name_(name),
      seats_(seats),
      hosts_(hosts),
      offers_(offers),
      charge_(parts.ledger, name.uid) {}

void Succession::consider(const Bytes& roster) try {
  if (!parts_.ledger.check_memory(name_.uid, roster.size())) keep(decode_roster(roster));
} catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): nobody can have committed to it
}

void Succession::keep(const Roster& roster) {
  const mesh::JobId job = seats_.roster().id;
  if (!roster.descent || roster.descent->parent != job || known_.contains(roster.id)) return;
  const RankSet& survivors = roster.descent->survivors;
  if (!survivors.is_within(seats_.size())) return;
  Candidate& kept = known_[roster.id];
  kept.message = {job, name_.uid, roster.id, survivors, encode_roster(roster)};
  kept.grows = roster.size > seats_.size();
  const std::vector<mesh::HostIndex> placement = roster.placement();
  for (const mesh::Seat& newcomer : roster.descent->newcomers) {
    if (newcomer.rank >= roster.size) continue;
    kept.newcomers.emplace_back(newcomer, roster.hosts[placement[newcomer.rank]].daemon.id);
  }
  parts_.ledger.charge(name_.uid, kept.message.roster);
  charge_.add(512 + survivors.footprint() + 48 * seats_.roster().hosts.size() +
              kept.newcomers.capacity() * sizeof kept.newcomers[0]);
}

void Succession::confirm(const Roster& roster) {
  keep(roster);
  if (!decided_ && known_.contains(roster.id)) decide(known_.at(roster.id));
}

void Succession::choose(const Candidate& candidate) {
  proposal_ = &candidate;
  told_.clear();
}

// The host of a newcomer that has given up meanwhile is told too, and reports that rank as gone.
void Succession::decide(const Candidate& candidate) {
  choose(candidate);
  decided_ = true;
  for (const auto& [newcomer, daemon] : candidate.newcomers) {
    offers_.admit(name_, newcomer, candidate.message.roster, daemon);
  }
}

void Succession::admit_newcomers() {
  if (!decided_) return;
  for (const auto& [newcomer, daemon] : proposal_->newcomers) {
    offers_.admit(name_, newcomer, proposal_->message.roster, 0);
  }
}

bool Succession::members_suffice() const { return seats_.is_quorum(is_member); }

// Once its host has shut an evicted rank out, that rank knows, and may stop counting.
bool Succession::awaits_eviction() const {
  return std::ranges::any_of(seats_.losses().evicted.list(), [this](Rank rank) {
    const Seat& seat = seats_.seats()[rank];
    return seat.present && hosts_.answers(seat.host);
  });
}

const Succession::Candidate* Succession::favourite() const {
  const Candidate* best = nullptr;
  int64_t most = 0;
  for (const auto& [id, candidate] : known_) {
    const auto is_for_it = [id = id](const Seat& seat) { return seat.committed == id; };
    if (seats_.is_quorum(is_for_it)) return &candidate;
    if (const int64_t votes = std::ranges::count_if(seats_.seats(), is_for_it); votes > most) {
      best = &candidate;
      most = votes;
    }
  }
  return best;
}

bool Succession::note_kind() {
  const auto first = std::ranges::find_if(seats_.seats(), calls_for_successor);
  if (first == seats_.seats().end()) return false;
  kind_ = first->call->operation;
  look_for_replacements();
  return true;
}

void Succession::advance() {
  if (!note_kind()) return;
  const Candidate* best = decided_ ? nullptr : favourite();
  const auto is_for_best = [&](const Seat& seat) {
    return seat.committed == best->message.successor;
  };
  if (best != nullptr && seats_.is_quorum(is_for_best)) decide(*best);
  if (decided_) return tell();
  readmit_hosts();
  if (proposal_ == nullptr && awaits_eviction()) return;
  if (!members_suffice() && best == nullptr) return refuse();
  if (proposal_ == nullptr) propose();
  tell();
}

// Ranks that were given up stay out, unless nothing can go on without them, or it was this root
// that was cut off with them.
void Succession::readmit_hosts() {
  if (!members_suffice()) {
    for (mesh::HostIndex host = 0; host < seats_.roster().hosts.size(); host++) {
      if (hosts_.attendant(host) != 0) seats_.readmit(host);
    }
  }
  for (const Seat& seat : seats_.seats()) {
    const bool asks_again =
        seat.refused && seat.fate == Fate::kHostLost && calls_for_successor(seat);
    if (asks_again && proposal_ == nullptr) seats_.readmit(seat.host);
  }
}

void Succession::propose() {
  const std::vector<Seat>& seats = seats_.seats();
  const bool committed =
      std::ranges::any_of(seats, [](const Seat& seat) { return seat.committed != 0; });
  for (const Seat& seat : seats) {
    if (!is_member(seat)) continue;
    if (committed ? !would_commit(seat) : !seat.call || seat.call->operation != kind_) return;
    if (!hosts_.problem(seat.host).empty()) return;
  }
  if (committed) {
    if (const Candidate* best = favourite()) choose(*best);
    return;
  }
  std::map<Rank, const Offer*> newcomers;
  if (kind_ == Operation::kReplace) {
    for (const Offer* offer : offers_.open(name_, seats_.size())) {
      const Rank rank = offer->application.seat.rank;
      if (!is_member(seats[rank])) newcomers.try_emplace(rank, offer);
    }
    if (newcomers.size() + std::ranges::count_if(seats, is_member) != seats.size()) return;
  }
  propose_with(newcomers);
}

void Succession::look_for_replacements() {
  std::vector<Rank> ranks;
  for (const Offer* offer : offers_.open(name_, seats_.size())) {
    ranks.push_back(offer->application.seat.rank);
  }
  offered_ = ranks;
}

void Succession::propose_growth(const std::vector<const Offer*>& newcomers) {
  std::map<Rank, const Offer*> by_rank;
  Rank next = seats_.size();
  for (const Offer* offer : newcomers) by_rank[next++] = offer;
  propose_with(by_rank);
  tell();
}

void Succession::propose_with(const std::map<Rank, const Offer*>& newcomers) {
  const Roster& roster = seats_.roster();
  const std::vector<uint32_t> pids = roster.pids();
  Roster next{parts_.net.scheduler.random() | 1, roster.job};
  Roster::Descent descent{roster.id, UINT32_MAX};
  std::vector<Entrant> entrants;
  for (Rank rank = 0; rank < seats_.size() + newcomers.size(); rank++) {
    if (const auto found = newcomers.find(rank); found != newcomers.end()) {
      const mesh::Apply& application = found->second->application;
      entrants.push_back({found->second->daemon, application.pid, application.pid_space});
      descent.newcomers.push_back({rank, application.seat.ticket});
    } else if (rank < seats_.size() && is_member(seats_.seats()[rank])) {
      const Seat& old = seats_.seats()[rank];
      entrants.push_back(
          {hosts_.attendant(old.host), pids[rank], roster.hosts[old.host].pid_space});
      descent.survivors.append(rank);
      descent.rounds = std::min(descent.rounds, old.rounds);
    }
  }
  next.descent = std::move(descent);
  seat(entrants, next);
  choose_root(next);
  keep(next);
  choose(known_.at(next.id));
}

void Succession::seat(const std::vector<Entrant>& entrants, Roster& next) const {
  const Self& self = parts_.net.self;
  std::map<mesh::DaemonId, size_t> places;
  for (const Entrant& entrant : entrants) {
    const auto [place, added] = places.try_emplace(entrant.daemon, next.hosts.size());
    if (added) {
      const bool is_here = entrant.daemon == self.id;
      next.hosts.push_back(
          {for_roster(is_here ? self.daemon() : parts_.peers.daemon(entrant.daemon)),
           entrant.pid_space});
    }
    Roster::Host& host = next.hosts[place->second];
    host.ranks.append(next.size++);
    host.pids.push_back(host.pid_space == entrant.pid_space ? entrant.pid : 0);
  }
}

// A private daemon lasts only as long as its host has ranks.
void Succession::choose_root(Roster& next) const {
  const Self& self = parts_.net.self;
  const auto is_here = [&](const Roster::Host& host) { return host.daemon.id == self.id; };
  next.root = self.daemon();
  if (self.machine.is_private && std::ranges::none_of(next.hosts, is_here)) {
    const Roster::Descent& descent = next.descent.value();
    const Rank first = descent.rank_of(descent.survivors.ranges()[0].first).value();
    next.root = next.hosts[next.host_of(first)].daemon;
  }

  std::vector<mesh::Daemon> all = seats_.roster().former_roots;
  all.push_back(for_roster(seats_.roster().root));
  all.push_back(for_roster(self.daemon()));
  std::set<std::string> seen{next.root.label()};
  for (mesh::Daemon& former : all) {
    if (seen.insert(former.label()).second) next.former_roots.push_back(std::move(former));
  }
  // The first is the one that launch scripts name.
  while (next.former_roots.size() > Roster::kMostFormerRoots) {
    next.former_roots.erase(next.former_roots.begin() + 1);
  }
}

// A grow is a round, so its call is dropped once the first ranks have left for the successor.
void Succession::tell() {
  if (proposal_ == nullptr) return;
  for (const auto& [newcomer, daemon] : proposal_->newcomers) {
    offers_.reserve(name_, newcomer.ticket);
  }
  mesh::Successor message = proposal_->message;
  message.decided = decided_;
  for (const Seat& seat : seats_.seats()) {
    if (!proposal_->grows && !calls_for_successor(seat)) continue;
    const mesh::DaemonId daemon = hosts_.attendant(seat.host);
    if (daemon != 0 && told_.insert(seat.host).second)
      parts_.peers.send(daemon, name_.uid, message);
  }
}

void Succession::refuse() {
  const Losses& losses = seats_.losses();
  const RankSet electors = seats_.electors();
  std::string need = "more than half";
  if (electors.count() < seats_.size()) {
    need += fmt::format(" of the {} that could still agree to another", electors.count());
  }
  if (!electors.empty() && electors.count() % 2 == 0) {
    need += fmt::format(", or half with rank {}", electors.ranges()[0].first);
  }
  mesh::Successor message{.job = seats_.roster().id, .uid = name_.uid};
  message.refusal.emplace(
      RDZV_PEER_FAILED,
      fmt::format("only {} of its {} ranks remain, and a successor needs {}: {}",
                  std::ranges::count_if(seats_.seats(), is_member), seats_.size(), need,
                  losses.text()),
      losses.all());
  std::set<mesh::HostIndex> hosts;
  for (Rank rank = 0; rank < seats_.size(); rank++) {
    if (!calls_for_successor(seats_.seats()[rank])) continue;
    hosts.insert(seats_.seats()[rank].host);
    seats_.refuse(rank);
  }
  for (const mesh::HostIndex host : hosts) {
    parts_.peers.send(hosts_.attendant(host), name_.uid, message);
  }
}

std::string Succession::lack(Rank rank) const {
  const Seat& seat = seats_.seats()[rank];
  if (!is_member(seat)) {
    const bool wanted = kind_ == Operation::kReplace && proposal_ == nullptr;
    return wanted && !offered_.has(rank) ? "got no replacement" : "";
  }
  if (!would_commit(seat)) return fmt::format("never called {}", operation_name(kind_));
  if (seat.call->operation == kind_ || !known_.empty()) return "";
  return fmt::format("called {}, where others call {}", operation_name(seat.call->operation),
                     operation_name(kind_));
}

}  // namespace rdzv
