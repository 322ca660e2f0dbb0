// The part of Ties that keeps the queues of this host's listeners.
#include <fmt/core.h>

#include <utility>

#include "daemon/core/store/cache.hpp"
#include "daemon/core/store/ties.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kListenerBytes = 384;
constexpr size_t kAcceptBytes = 384;
constexpr size_t kRoomToQueue = 4096;

void recharge(Party::Listener& listener, size_t name_length) {
  listener.charge.set(kListenerBytes + name_length +
                      listener.accepts.size() * (kAcceptBytes + name_length));
}

}  // namespace

void Ties::serve(Party& party, const Accept& accept, SharedRequest request) {
  const auto found = party.listeners.find(accept.name);
  if (found == party.listeners.end()) {
    return request->decline(
        {RDZV_NOT_FOUND, "this handle no longer listens under " + quote(accept.name)});
  }
  if (auto error = parts_.ledger.check_memory(request->uid(), kAcceptBytes)) {
    return request->decline(*error);
  }
  const RequestId id = request->id();
  party.accepting[id] = accept.name;
  found->second.accepts[id] = std::move(request);
  hand_out(party, accept.name);
}

void Ties::handle(Party& party, const Listening& listening) {
  if (listening.backlog == 0) return stop_listening(party, listening.name);
  const Uid uid = party.store->uid;
  if (party.listeners.empty()) {
    if (!listening_.emplace(Key(uid, listening.owner), &party).second) return;
    party.owner = listening.owner;
  }
  auto& listener = party.listeners.try_emplace(listening.name, parts_.ledger, uid).first->second;
  listener.backlog = listening.backlog;
  recharge(listener, listening.name.size());
}

void Ties::enqueue(mesh::DaemonId from, Uid uid, const Tie& tie) {
  const auto found = listening_.find({uid, tie.listener});
  if (found == listening_.end() || !found->second->listeners.contains(tie.name) ||
      find(uid, opposite(tie.side)) != nullptr || !parts_.peers.knows(from)) {
    return answer_host(from, uid, tie, Cause::kNone);
  }
  Party& party = *found->second;
  Party::Listener& listener = party.listeners.at(tie.name);
  std::optional<Error> error = parts_.ledger.check_memory(uid, kRoomToQueue);
  if (listener.unreplied.size() >= listener.backlog && !tie.has_waited) {
    error.emplace(
        RDZV_LIMIT,
        fmt::format("the queue of {} is full: pid {} on {} has yet to reply to {} others. "
                    "Try again, or listen with a larger backlog",
                    quote(tie.name), party.entry.pid, parts_.self.name(),
                    listener.unreplied.size()));
  }
  if (error) return answer_host(from, uid, tie, Cause::kClosed, *error);
  Side& side = add(party, {.side = opposite(tie.side),
                           .name = tie.name,
                           .stage = Stage::kAsking,
                           .value = tie.value,
                           .attempt = tie.attempt,
                           .host = parts_.peers.daemon(from),
                           .peer = tie.who});
  listener.queue[side.place = parts_.scheduler.next_serial()] = side.state.side;
  listener.unreplied.insert(side.state.side);
  save(side);
  bind(side);
  side.contact->on_heard(from);
  hand_out(party, tie.name);
}

void Ties::hand_out(Party& party, const std::string& name) {
  Party::Listener& listener = party.listeners.at(name);
  while (!listener.queue.empty() && !listener.accepts.empty()) {
    Side& side = *find(party, listener.queue.extract(listener.queue.begin()).mapped());
    SharedRequest request = listener.accepts.extract(listener.accepts.begin()).mapped();
    party.accepting.erase(request->id());
    SideRecord& state = side.state;
    const Offer offer{std::exchange(state.value, {}), state.peer, state.side};
    state.stage = Stage::kAccepted;
    attach(side, std::move(request), Stage::kAccepted);
    if (!answer(*side.request, offer)) {
      end_here(side, Cause::kClosed, "gave up: its user's quota of memory is used up");
      continue;
    }
    side.trace = ConnectionTrace::begin(parts_.history, parts_.ledger,
                                        {side.uid, party.store->of_job, party.store->text},
                                        party.entry, Accept{name});
    side.trace->on_reply(encode(offer));
    save(side);
    side.contact->tell(state.side);
  }
  recharge(listener, name.size());
}

// A side whose host cannot be told now will ask again, and be told then.
void Ties::stop_listening(Party& party, const std::string& name) {
  const auto node = party.listeners.extract(name);
  if (!node) return;
  if (party.listeners.empty()) listening_.erase({party.store->uid, party.owner});
  for (const auto& [id, request] : node.mapped().accepts) {
    party.accepting.erase(id);
    request->decline({RDZV_NOT_FOUND, "the listener's key " + quote(name) + " was deleted"});
  }
  for (const auto& [place, id] : node.mapped().queue) {
    Side& side = *find(party, id);
    answer_host(side.contact->daemon(), side.uid, {{}, opposite(id), side.state.attempt},
                Cause::kNone);
    erase(side);
  }
}

void Ties::leave_listener(Side& side) {
  const auto found = side.party->listeners.find(side.state.name);
  if (found == side.party->listeners.end()) return;
  found->second.queue.erase(side.place);
  found->second.unreplied.erase(side.state.side);
}

}  // namespace rdzv::store
