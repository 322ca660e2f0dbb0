#include "daemon/core/store/ties.hpp"

#include <fmt/core.h>

#include <utility>

#include "daemon/core/store/cache.hpp"
#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {

// With its request, and its places in the lists of its party, its listener and its contact.
constexpr size_t kSideBytes = 1792;
// A listener's host may hear of its listener a moment after the others have.
constexpr Duration kAskAgain = 200ms;

Seek::State state_for_root(Stage stage) {
  return stage <= Stage::kAsking ? Seek::State::kWaits : Seek::State::kTaken;
}

Error parting(const SideRecord& state, bool ours, const std::string& what) {
  return {RDZV_PEER_FAILED,
          fmt::format("{}, which {} {}, {}", ours ? state.who : state.peer,
                      connects(state.side) == ours ? "connected to" : "listens as",
                      quote(state.name), what)};
}

}  // namespace

void Ties::recall(const std::function<Party*(Uid, ClientId)>& party_of) {
  parts_.journal.recall<SideRecord>([&](Uid uid, SideRecord state, Memo memo) {
    Party* party = state.ended_here ? nullptr : party_of(uid, state.token);
    if ((party == nullptr && !state.ended_here) || find(uid, state.side) != nullptr) return;
    Side& side = sides_.try_emplace({uid, state.side}, parts_, uid).first->second;
    side.state = std::move(state);
    side.state.value = parts_.keep(uid, side.state.value);
    side.memo = std::move(memo);
    side.has_waited = true;
    side.party = party;
    if (party != nullptr) party->sides.insert(side.state.side);
    save(side);
    if (side.state.ended_here || (!side.has_ended() && side.state.stage != Stage::kSeeking)) {
      bind(side);
      side.contact->tell(side.state.side);
    }
  });
}

void Ties::serve(Party& party, const Connect& connect, SharedRequest request) {
  if (Side* known = find(party, connect.side)) {
    attach(*known, std::move(request), Stage::kSeeking);
    if (known->state.stage != Stage::kSeeking) {
      answer(*known->request, Queued{known->state.peer});
    } else if (known->has_news) {
      answer(*known->request, Queued{known->found.who});
    }
    return report(*known);
  }
  const Uid uid = party.store->uid;
  if (find(uid, connect.side) != nullptr) {
    return request->decline({RDZV_INVALID_ARGUMENT, "another connection has that number"});
  }
  const uint64_t bytes = kSideBytes + parts_.journal.cost(connect.value.data.size());
  if (auto error = parts_.ledger.check_memory(uid, bytes)) return request->decline(*error);
  Side& side = add(party, {.side = connect.side != 0 ? connect.side : parts_.scheduler.random() | 1,
                           .name = connect.name,
                           .value = connect.value});
  side.trace =
      ConnectionTrace::begin(parts_.history, parts_.ledger,
                             {uid, party.store->of_job, party.store->text}, party.entry, connect);
  attach(side, std::move(request), Stage::kSeeking);
  save(side);
  seek(side, Seek::State::kWaits);
}

void Ties::serve(Party& party, const Follow& follow, SharedRequest request) {
  Side* side = find(party, follow.side);
  if (side == nullptr) {
    const Error error(RDZV_PEER_FAILED,
                      fmt::format("the daemon on {} has restarted, and has lost the connection",
                                  parts_.self.name()));
    answer(*request, Failed{error, Cause::kHostLost});
    return;
  }
  attach(*side, std::move(request), Stage::kReplied);
  report(*side);
}

void Ties::serve(Party& party, const Respond& respond, const SharedRequest& request) {
  const auto followed = party.followed.find(respond.connection);
  Side* side = find(party, respond.side == 0 && followed != party.followed.end() ? followed->second
                                                                                 : respond.side);
  if (side == nullptr) {
    return request->decline({RDZV_PEER_FAILED, "the other side of the connection has gone"});
  }
  SideRecord& state = side->state;
  const bool confirms = connects(state.side);
  const Stage next = confirms ? Stage::kConfirmed : Stage::kReplied;
  if (respond.side == 0 || state.stage < next) {  // otherwise it is repeated
    if (side->has_ended()) return request->decline(state.error);
    if (state.stage != (confirms ? Stage::kReplied : Stage::kAccepted)) {
      return request->decline({RDZV_INVALID_ARGUMENT, "the connection expects no such answer"});
    }
    const uint64_t bytes = parts_.journal.cost(respond.value.data.size());
    if (auto error = parts_.ledger.check_reply(side->uid, bytes)) return request->decline(*error);
    if (side->trace && !confirms) side->trace->on_sent(respond.value);
    state.stage = next;
    state.value = confirms ? Value() : parts_.keep(side->uid, respond.value);
    leave_listener(*side);
    save(*side);
    side->contact->tell(state.side);
  }
  answer(*request, Entries{});
}

bool Ties::cancel(Party& party, const Cancel& message) {
  if (const auto accept = party.accepting.extract(message.request)) {
    Party::Listener& listener = party.listeners.at(accept.mapped());
    answer(*listener.accepts.extract(message.request).mapped(), Cancelled{});
    hand_out(party, accept.mapped());
    return true;
  }
  const auto followed = party.followed.find(message.request);
  if (followed == party.followed.end()) return false;
  Side& side = *find(party, followed->second);
  if (!side.has_ended()) answer(*side.request, Cancelled{});
  const std::string why = printable(message.reason.substr(0, kLongestReason));
  end_here(side, Cause::kClosed, why.empty() ? "has closed the connection" : "gave up: " + why);
  return true;
}

void Ties::handle(Party& party, const Found& found) {
  Side* side = find(party, found.side);
  if (side == nullptr || !connects(found.side) || side->has_ended()) return;
  side->found = found;
  side->has_news = true;
  side->has_waited |= found.listener == 0;
  if (side->request && side->state.stage <= Stage::kAsking) {
    answer(*side->request, Queued{found.who});
  }
  ask(*side);
}

void Ties::handle(mesh::DaemonId from, Uid uid, const Tie& tie) {
  const bool ends = tie.cause != Cause::kNone;
  const bool asks = !ends && connects(tie.side) && tie.stage == Stage::kAsking;
  Side* side = find(uid, opposite(tie.side));
  if (side == nullptr || side->state.attempt != tie.attempt ||
      side->state.stage == Stage::kSeeking) {
    if (asks && side != nullptr && side->is_queued()) erase(*side);
    if (asks) return enqueue(from, uid, tie);
    return answer_host(from, uid, tie, Cause::kHostLost);
  }
  if (side->contact != nullptr) side->contact->on_heard(from);
  if (ends || (side->has_ended() && !side->state.ended_here)) {
    answer_host(from, uid, tie, Cause::kHostLost);
  }
  if (side->state.ended_here || side->is_queued()) {
    if (ends || tie.is_last) erase(*side);
    return;
  }
  if (side->has_ended()) return;
  if (!ends && tie.stage == Stage::kSeeking) {
    if (side->state.stage == Stage::kAsking) turn_back(*side);
    return;
  }
  advance(*side, tie);
  if (!ends) return report(*side);
  const bool is_explained = !tie.error.message.empty();
  end_there(
      *side, std::min(tie.cause, Cause::kHostLost),
      is_explained ? tie.error : parting(side->state, false, "had lost contact with this host"));
}

void Ties::on_lost(const PeerLoss& loss) {
  for (auto& [key, contact] : contacts_) contact.on_lost(loss);
}

void Ties::on_entered(Party& party) {
  for (const SideId id : party.sides) {
    const Side& side = *find(party, id);
    if (!side.has_ended()) seek(side, state_for_root(side.state.stage));
  }
}

void Ties::on_root_lost(Party& party) {
  party.accepting.clear();
  while (!party.listeners.empty()) {
    party.listeners.begin()->second.accepts.clear();
    stop_listening(party, std::string(party.listeners.begin()->first));
  }
  for (const SideId id : party.sides) find(party, id)->found = {};
}

void Ties::keep_only(Party& party, const Bytes& sides) {
  std::set<SideId> unlisted = party.sides;
  for (std::string_view rest = sides.view(); !rest.empty() && !unlisted.empty();) {
    unlisted.erase(wire::read_number(UINT64_MAX, [&] {
      if (rest.empty()) throw ParseError("the message is cut short");
      return std::exchange(rest, rest.substr(1)).front();
    }));
  }
  for (const SideId id : unlisted) {
    Side& side = *find(party, id);
    if (!side.is_queued()) end_here(side, Cause::kClosed, "has closed the connection");
  }
}

void Ties::on_disconnected(Party& party) {
  for (const auto& [request, id] : std::exchange(party.followed, {})) {
    find(party, id)->request.reset();
  }
  party.accepting.clear();
  for (auto& [name, listener] : party.listeners) listener.accepts.clear();
}

void Ties::end(Party& party, Cause cause, const std::string& what) {
  on_root_lost(party);
  while (!party.sides.empty()) end_here(*find(party, *party.sides.begin()), cause, what);
}

Ties::Side* Ties::find(Uid uid, SideId id) {
  const auto found = sides_.find({uid, id});
  return found != sides_.end() ? &found->second : nullptr;
}

Ties::Side* Ties::find(const Party& party, SideId id) {
  return party.sides.contains(id) ? find(party.store->uid, id) : nullptr;
}

Ties::Side& Ties::add(Party& party, SideRecord state) {
  const Uid uid = party.store->uid;
  Side& side = sides_.try_emplace({uid, state.side}, parts_, uid).first->second;
  side.state = std::move(state);
  side.state.token = party.entry.client;
  side.state.value = parts_.keep(uid, side.state.value);
  side.state.who = fmt::format("pid {} on {}", party.entry.pid, parts_.self.name());
  side.party = &party;
  party.sides.insert(side.state.side);
  return side;
}

void Ties::attach(Side& side, SharedRequest request, Stage reported) {
  if (side.request) side.party->followed.erase(side.request->id());
  side.party->followed[request->id()] = side.state.side;
  side.request = std::move(request);
  side.reported = reported;
}

void Ties::bind(Side& side) {
  const Uid uid = side.uid;
  const Key key(uid, side.state.host.id);
  Contact::Callbacks callbacks{
      [this, uid](SideId id) {
        const Side& told = *find(uid, id);
        const SideRecord& state = told.state;
        Tie tie{{}, id, state.attempt, state.stage, state.cause, state.error, false, state.who};
        if (connects(id) && state.stage == Stage::kAsking && !told.has_ended()) {
          tie.listener = state.listener;
          tie.name = state.name;
          tie.has_waited = told.has_waited;
          tie.value = state.value;
        } else if (!connects(id) && state.stage == Stage::kReplied) {
          tie.value = state.value;
        }
        return tie;
      },
      [this, uid](SideId id, const std::string& problem) { give_up(*find(uid, id), problem); },
      [this, key] { contacts_.erase(Key(key)); }};
  side.contact =
      &contacts_.try_emplace(key, parts_, uid, side.state.host, std::move(callbacks)).first->second;
  side.contact->add(side.state.side);
}

void Ties::unbind(Side& side) {
  if (side.contact != nullptr) std::exchange(side.contact, nullptr)->remove(side.state.side);
}

// A side that is only queued is not remembered, since its other side will ask again.
void Ties::save(Side& side) {
  const SideRecord& state = side.state;
  const size_t host = state.host.name.size() + state.host.addresses.size() * sizeof(Address);
  side.charge.set(kSideBytes + state.name.size() + state.error.message.size() + 5 * host);
  const bool lasts = state.ended_here || side.party->entry.lasting;
  if (lasts && !side.is_queued()) side.memo.write(state);
}

void Ties::seek(const Side& side, Seek::State state) {
  if (!connects(side.state.side)) return;
  const std::string name = state == Seek::State::kWaits ? side.state.name : "";
  side.party->to_root({{}, side.state.token, side.state.side, name, state});
}

void Ties::ask(Side& side) {
  SideRecord& state = side.state;
  const Found& found = side.found;
  if (state.stage != Stage::kSeeking || found.listener == 0) return;
  side.has_news = false;
  state.stage = Stage::kAsking;
  state.attempt = parts_.scheduler.random();
  state.listener = found.listener;
  state.peer = found.who;
  state.host = parts_.peers.knows(found.host.id) ? parts_.peers.daemon(found.host.id) : found.host;
  save(side);
  bind(side);
  side.contact->tell(state.side);
}

void Ties::turn_back(Side& side) {
  unbind(side);
  side.state.stage = Stage::kSeeking;
  side.has_waited = true;
  save(side);
  if (!side.retry) side.retry.emplace(parts_.scheduler, side.uid, [this, &side] { ask(side); });
  side.retry->start(side.has_news ? 0s : kAskAgain);
}

void Ties::advance(Side& side, const Tie& tie) {
  SideRecord& state = side.state;
  if (!connects(state.side)) {
    if (state.stage != Stage::kReplied || tie.stage < Stage::kReplied) return;
    state.stage = std::min(tie.stage, Stage::kConfirmed);
    state.value = {};
    return save(side);
  }
  if (tie.stage <= state.stage || state.stage >= Stage::kReplied) return;
  if (state.stage == Stage::kAsking) seek(side, Seek::State::kTaken);
  state.stage = std::min(tie.stage, Stage::kReplied);
  state.value = parts_.keep(side.uid, tie.value);
  save(side);
  if (state.stage == Stage::kReplied && tie.cause == Cause::kNone) side.contact->tell(state.side);
}

// It may end the side.
void Ties::report(Side& side) {
  const SideRecord& state = side.state;
  if (!side.request) return;
  const Stage before = std::exchange(side.reported, std::max(side.reported, state.stage));
  if (connects(state.side) && before < Stage::kReplied && state.stage >= Stage::kReplied) {
    const Offer offer{state.value, state.peer, state.side};
    if (side.trace) side.trace->on_reply(encode(offer));
    if (!answer(*side.request, offer)) {
      return end_here(side, Cause::kClosed, "gave up: its user's quota of memory is used up");
    }
  }
  if (!connects(state.side) && before < Stage::kConfirmed && state.stage == Stage::kConfirmed) {
    answer(*side.request, Confirmed{});
  }
  if (!side.has_ended()) return;
  side.trace.reset();
  answer(*side.request, Failed{state.error, state.cause});
  if (!side.party->entry.lasting) erase(side);
}

void Ties::end_here(Side& side, Cause cause, const std::string& what) {
  SideRecord& state = side.state;
  if (!side.has_ended()) seek(side, Seek::State::kEnded);
  if (side.contact == nullptr) return erase(side);
  leave_party(side);
  if (connects(state.side)) state.value = {};
  state.cause = cause;
  state.error = parting(state, true, what);
  state.ended_here = true;
  save(side);
  side.contact->tell(state.side);
}

void Ties::end_there(Side& side, Cause cause, Error error) {
  seek(side, Seek::State::kEnded);
  unbind(side);
  leave_listener(side);
  side.state.cause = cause;
  side.state.error = std::move(error);
  save(side);
  report(side);
}

void Ties::leave_party(Side& side) {
  if (side.party == nullptr) return;
  leave_listener(side);
  if (side.request) side.party->followed.erase(std::exchange(side.request, nullptr)->id());
  std::exchange(side.party, nullptr)->sides.erase(side.state.side);
  side.trace.reset();
}

void Ties::erase(Side& side) {
  unbind(side);
  leave_party(side);
  sides_.erase({side.uid, side.state.side});
}

void Ties::give_up(Side& side, const std::string& problem) {
  if (side.state.ended_here || side.is_queued()) return erase(side);
  if (side.state.stage != Stage::kAsking) {
    return end_there(side, Cause::kHostLost,
                     parting(side.state, false, "is out of reach: " + problem));
  }
  if (side.request && !side.has_news) answer(*side.request, Queued{side.state.peer, problem});
  turn_back(side);
}

void Ties::answer_host(mesh::DaemonId to, Uid uid, const Tie& tie, Cause cause, Error error) {
  if (tie.is_last) return;
  const Tie last{{},    opposite(tie.side), tie.attempt, Stage::kSeeking,
                 cause, std::move(error),   true};
  send_in_pieces(parts_, to, uid, encode(last));
}

}  // namespace rdzv::store
