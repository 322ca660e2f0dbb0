#include "daemon/core/store/pairings.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/text.hpp"

namespace rdzv::store {
namespace {
constexpr size_t kSideBytes = 384;
}  // namespace

void Pairings::listen(const std::string& name, OwnerId owner, uint32_t backlog) {
  Queue& queue = queue_of(name);
  queue.listener = owner;
  queue.backlog = backlog;
  for (const Caller& caller : queue.connects) tell_queued(queue, caller);
}

void Pairings::stop_listening(const std::string& name, OwnerId owner) {
  const auto found = queues_.find(name);
  if (found == queues_.end() || found->second.listener != owner) return;
  Queue& queue = found->second;
  queue.listener = 0;
  for (const Caller& caller : std::exchange(queue.accepts, {})) {
    sides_.erase(caller);
    replies_.fail(caller, {RDZV_NOT_FOUND, "the listener's key " + quote(name) + " was deleted"});
  }
  for (const Caller& caller : queue.connects) tell_queued(queue, caller);
  settle(name);
}

void Pairings::accept(Caller caller, const Accept& request) {
  const auto found = queues_.find(request.name);
  if (found == queues_.end() || found->second.listener != caller.first) {
    return replies_.fail(
        caller, {RDZV_NOT_FOUND, "this handle no longer listens under " + quote(request.name)});
  }
  enqueue(caller, request.name, false);
  settle(request.name);
}

void Pairings::connect(Caller caller, const Connect& request) {
  const Queue& queue = queue_of(request.name);
  if (queue.listener != 0 && queue.connects.size() + queue.offered >= queue.backlog) {
    return replies_.fail(
        caller, {RDZV_LIMIT, fmt::format("the queue of {} is full: {} has yet to reply to {} "
                                         "others. Try again, or listen with a larger backlog",
                                         quote(request.name), replies_.describe(queue.listener),
                                         queue.connects.size() + queue.offered)});
  }
  enqueue(caller, request.name, true).value = parts_.keep(uid_, request.value);
  connects_++;
  tell_queued(queue, caller);
  settle(request.name);
}

void Pairings::respond(Caller caller, const Respond& request) {
  const auto found = sides_.find({caller.first, request.connection});
  if (found == sides_.end()) {
    return replies_.fail(caller, {RDZV_PEER_FAILED, "the other side of the connection has gone"});
  }
  Side& side = found->second;
  if (side.stage != (side.connects ? Stage::kReplied : Stage::kOffered)) {
    return replies_.fail(caller, {RDZV_INVALID_ARGUMENT, "the connection expects no such answer"});
  }
  side.stage = sides_.at(side.other).stage = side.connects ? Stage::kConfirmed : Stage::kReplied;
  if (side.connects) {
    replies_.reply(side.other, Confirmed{}, false);
  } else {
    replies_.reply(side.other, Offer{request.value, replies_.describe(caller.first)}, false);
    queues_.at(side.name).offered--;
    settle(side.name);
  }
  replies_.reply(caller, Entries{}, true);
}

void Pairings::end(Caller caller, const std::string& what) {
  const auto node = sides_.extract(caller);
  if (!node) return;
  const Side& side = node.mapped();
  if (side.connects || side.stage != Stage::kQueued) connects_--;
  if (side.stage == Stage::kQueued) {
    Queue& queue = queues_.at(side.name);
    (side.connects ? queue.connects : queue.accepts).erase(side.place);
    return settle(side.name);
  }
  sides_.erase(side.other);
  replies_.fail(side.other, {RDZV_PEER_FAILED,
                             fmt::format("{}, which {} {}, {}", replies_.describe(caller.first),
                                         side.connects ? "connected to" : "listens as",
                                         quote(side.name), what)});
  if (side.stage != Stage::kOffered) return;
  queues_.at(side.name).offered--;
  settle(side.name);
}

Pairings::Queue& Pairings::queue_of(const std::string& name) {
  return queues_.try_emplace(name, parts_.ledger, uid_, kSideBytes + name.size()).first->second;
}

Pairings::Side& Pairings::enqueue(Caller caller, const std::string& name, bool connects) {
  Queue& queue = queues_.at(name);
  std::list<Caller>& line = connects ? queue.connects : queue.accepts;
  Side side{name, connects, line.insert(line.end(), caller),
            Charge(parts_.ledger, uid_, kSideBytes + name.size())};
  return sides_.emplace(caller, std::move(side)).first->second;
}

void Pairings::tell_queued(const Queue& queue, Caller caller) {
  replies_.reply(caller, Queued{queue.listener != 0 ? replies_.describe(queue.listener) : ""},
                 false);
}

void Pairings::settle(const std::string& name) {
  const auto found = queues_.find(name);
  Queue& queue = found->second;
  for (; !queue.connects.empty() && !queue.accepts.empty(); queue.offered++) {
    Side& connect = sides_.at(queue.connects.front());
    Side& accept = sides_.at(queue.accepts.front());
    connect.other = queue.accepts.front();
    accept.other = queue.connects.front();
    queue.connects.pop_front();
    queue.accepts.pop_front();
    connect.stage = accept.stage = Stage::kOffered;
    replies_.reply(connect.other,
                   Offer{std::exchange(connect.value, {}), replies_.describe(accept.other.first)},
                   false);
  }
  if (queue.listener == 0 && queue.connects.empty() && queue.offered == 0) queues_.erase(found);
}

}  // namespace rdzv::store
