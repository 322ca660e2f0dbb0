#include "daemon/core/store/rooted_store.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/overloaded.hpp"
#include "common/text.hpp"
#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kStoreBytes = 4096;
constexpr size_t kSessionBytes = 768;
constexpr size_t kClientBytes = 768;
constexpr size_t kMemberBytes = 64;
constexpr size_t kQueuedBytes = 512;
// What must be free for a request that stays, beyond its payload.
constexpr size_t kStayingBytes = 2048;

}  // namespace

RootedStore::RootedStore(const Parts& parts, Name name, StoreId id, std::function<void()> freed)
    : parts_(parts),
      name_(std::move(name)),
      id_(id),
      freed_(std::move(freed)),
      holding_(parts.ledger, name_.uid, Ledger::Resource::kJob, name_.quota_key()),
      charge_(parts.ledger, name_.uid, kStoreBytes + 4 * name_.text.size()),
      task_(parts.scheduler, name_.uid, [this] { run(); }),
      expiry_(parts.scheduler, name_.uid, [this] { free_some(); }),
      table_(parts, name_.uid),
      copies_(parts, name_.uid, table_,
              {[this](HostId to, Message message) { send(to, std::move(message)); },
               [this](Writes::Id write) { writes_.wake(write); }}),
      feeds_(parts, name_.uid, table_, *this),
      pairings_(parts, name_.uid, *this),
      writes_(parts, name_.uid,
              {table_, copies_, feeds_, pairings_, *this, task_,
               [this](OwnerId owner, Writes::Id write) {
                 send(clients_.at(owner).host, Challenge{{}, write});
               }}) {}

void RootedStore::receive(mesh::DaemonId from, Message message, size_t bytes) {
  // A Forward stays in its buffer, which is charged. A list of keys has been copied out.
  const size_t copied = std::holds_alternative<Forward>(message) ? 0 : bytes;
  const size_t keys = std::min(copied, 2 * kMostKeys) * sizeof(std::string);
  inbox_.push_back(
      {from, std::move(message), Charge(parts_.ledger, name_.uid, kQueuedBytes + copied + keys)});
  task_.start_within(0s);
}

void RootedStore::on_lost(mesh::DaemonId peer) {
  if (expired_) return;
  inbox_.push_back({peer, std::nullopt, Charge(parts_.ledger, name_.uid, kQueuedBytes)});
  task_.start_within(0s);
}

void RootedStore::describe(StoreStatus& status) const {
  status.rooted = true;
  status.hosts = hosts_.size();
  status.keys = table_.records().size();
  status.owned = table_.owned();
  status.bytes = table_.bytes();
  status.revision = table_.revision();
  status.watchers = feeds_.watchers();
  status.connections = pairings_.connections();
  status.reads = copies_.reads();
  if (hosts_.empty()) status.detail = "nobody has it open";
}

void RootedStore::run() {
  while (step()) {
    if (task_.tired()) return task_.start(0s);
  }
  if (hosts_.empty()) expiry_.start_at(std::max(keep_until_, parts_.scheduler.now()));
}

// A closed handle is cleaned up before anything else is looked at. Watchers and the inbox
// alternate.
bool RootedStore::step() {
  watchers_turn_ = !watchers_turn_;
  if (!outbox_.empty()) {
    send_in_pieces(parts_, outbox_.front().to, name_.uid, std::move(outbox_.front().message));
    outbox_.pop_front();
    task_.spend(kEffortPerMessage);
  } else if (!closing_.empty()) {
    clean_up();
  } else if (writes_.ready()) {
    writes_.resume();
  } else if (feeds_.ready() && (watchers_turn_ || inbox_.empty())) {
    task_.spend(feeds_.serve());
  } else if (!inbox_.empty()) {
    Arrival arrival = std::move(inbox_.front());
    inbox_.pop_front();
    task_.spend(kEffortPerKey);
    if (arrival.message) take(arrival.from, *arrival.message);
    while (!arrival.message) {
      const auto session = sessions_.lower_bound({arrival.from, 0});
      if (session == sessions_.end() || session->first.first != arrival.from) break;
      detach(session->second, true, true);
    }
  } else {
    return false;
  }
  return true;
}

void RootedStore::take(mesh::DaemonId from, Message& message) {
  const Header header = std::visit([](const auto& each) { return each.header; }, message);
  const auto session = sessions_.find({from, header.session});
  if (session == sessions_.end()) {
    if (std::holds_alternative<Attach>(message)) return attach(from, header.session);
    if (std::holds_alternative<Detach>(message)) return;
    const Error error(RDZV_STORE_LOST, "it had given up on this host");
    return send_in_pieces(parts_, from, name_.uid, encode(Detached{header, error}));
  }
  const HostId host = session->second;
  std::visit(Overloaded{[&](const Detach& leave) { detach(host, false, leave.may_return); },
                        [&](const Enter& entry) { enter(host, entry); },
                        [&](const Exit& exit) {
                          const auto& clients = hosts_.at(host).clients;
                          const auto found = clients.find(exit.client);
                          if (found != clients.end()) close(found->second, "has exited or closed");
                        },
                        [&](const Forward& forward) { take(host, forward); },
                        [&](const Vouch& vouch) { writes_.on_vouched(vouch.challenge); },
                        [&](const auto& other) {
                          if constexpr (requires { copies_.handle(host, other); }) {
                            copies_.handle(host, other);
                          }
                        }},
             message);
}

void RootedStore::attach(mesh::DaemonId from, SessionId session) {
  if (!parts_.peers.knows(from)) return;
  const HostId id = parts_.scheduler.next_serial();
  hosts_.emplace(id, Host{from, session, parts_.peers.name_of(from), parts_.peers.pin(from),
                          Charge(parts_.ledger, name_.uid, kSessionBytes)});
  sessions_[{from, session}] = id;
  copies_.add_host(id);
  expiry_.stop();
  send(id, Attached{});
}

void RootedStore::detach(HostId id, bool lost, bool may_return) {
  const Host& host = hosts_.at(id);
  while (!host.clients.empty()) {
    close(host.clients.begin()->second,
          may_return ? "is out of reach: its host or its daemon was lost" : "has exited or closed");
  }
  sessions_.erase({host.daemon, host.session});
  hosts_.erase(id);
  copies_.remove_host(id, lost);
  if (may_return || (!name_.of_job && table_.revision() > 0)) {
    keep_until_ = parts_.scheduler.now() + parts_.self.settings.history_time;
  }
}

// A handle that comes back through another daemon replaces its former self at once.
void RootedStore::enter(HostId host, const Enter& message) {
  Host& from = hosts_.at(host);
  if (from.clients.contains(message.client)) return;
  if (const auto former = by_token_.find(message.token); former != by_token_.end()) {
    if (clients_.at(former->second).entered.attempt >= message.attempt) return;
    close(former->second, "has lost its daemon");
  }
  const OwnerId id = parts_.scheduler.next_serial();
  clients_.emplace(id, Client{host, message, fmt::format("pid {} on {}", message.pid, from.name),
                              Charge(parts_.ledger, name_.uid, kClientBytes + from.name.size())});
  from.clients[message.client] = by_token_[message.token] = id;
  if (!name_.of_job) return;
  if (!members_.contains(message.rank)) charge_.add(kMemberBytes);
  members_[message.rank]++;
}

void RootedStore::close(OwnerId id, const char* fate) {
  Client& client = clients_.at(id);
  client.fate = fate;
  hosts_.at(client.host).clients.erase(client.entered.client);
  by_token_.erase(client.entered.token);
  if (name_.of_job) members_.at(client.entered.rank)--;
  closing_.push_back(id);
}

void RootedStore::clean_up() {
  const OwnerId id = closing_.front();
  Client& client = clients_.at(id);
  task_.spend(kEffortPerKey);
  if (!client.requests.empty()) return cancel({id, *client.requests.begin()}, client.fate);
  if (writes_.release_keys_of(id)) return;
  clients_.erase(id);
  closing_.pop_front();
}

void RootedStore::take(HostId host, const Forward& forward) {
  const auto& clients = hosts_.at(host).clients;
  const auto client = clients.find(forward.client);
  if (client == clients.end()) {
    const Failed failed{{RDZV_STORE_LOST, "this handle has been opened again elsewhere"}};
    return send(host, Return{{}, forward.client, forward.id, true, encode(failed)});
  }
  const Caller caller(client->second, forward.id);
  if (forward.id == 0 || clients_.at(caller.first).requests.contains(forward.id)) return;
  const auto unknown = [&](const char* cause) {
    return Error(RDZV_UNSUPPORTED, fmt::format("the store's root, {}, cannot understand that "
                                               "request: {}. Upgrade its daemon",
                                               parts_.self.name(), cause));
  };
  try {
    std::optional<Request> request = decode_request(forward.request);
    if (!request) return fail(caller, unknown("it is of an unknown type"));
    if (auto error = check_request(*request, parts_.largest_values(), parts_.self.name())) {
      return fail(caller, *error);
    }
    task_.spend(forward.request.size() * kEffortPerByte);
    serve(caller, *request);
  } catch (const ParseError& error) {
    fail(caller, unknown(error.what()));
  }
}

void RootedStore::serve(Caller caller, Request& request) {
  std::set<RequestId>& requests = clients_.at(caller.first).requests;
  const auto stays = [&] {
    const std::optional<Error> error = parts_.ledger.check_memory(name_.uid, kStayingBytes);
    if (error) fail(caller, *error);
    return !error && requests.insert(caller.second).second;
  };
  std::visit(Overloaded{[&](Write& write) {
                          requests.insert(caller.second);
                          writes_.submit(caller, std::move(write));
                        },
                        [&](Watch& watch) {
                          if (stays()) feeds_.watch(caller, watch);
                        },
                        [&](More& more) {
                          feeds_.more({caller.first, more.watch});
                        },
                        [&](Accept& accept) {
                          if (stays()) pairings_.accept(caller, accept);
                        },
                        [&](Connect& connect) {
                          if (stays()) pairings_.connect(caller, connect);
                        },
                        [&](Respond& respond) { pairings_.respond(caller, respond); },
                        [&](Cancel& end) {
                          const std::string why = printable(end.reason.substr(0, kLongestReason));
                          cancel({caller.first, end.request},
                                 why.empty() ? "has closed the connection" : "gave up: " + why);
                        },
                        [&](GetDeparted& /*ask*/) { reply(caller, Departed{departed()}, true); },
                        [](auto& /*for_the_host*/) { throw ParseError("it is for the host"); }},
             request);
}

void RootedStore::cancel(Caller caller, const std::string& what) {
  if (clients_.at(caller.first).requests.erase(caller.second) == 0) return;
  writes_.cancel(caller);
  feeds_.cancel(caller);
  pairings_.end(caller, what);
}

RankSet RootedStore::departed() const {
  RankSet ranks;
  for (const auto& [rank, handles] : members_) {
    if (handles == 0) ranks.append(rank);
  }
  return ranks;
}

void RootedStore::free_some() {
  if (!inbox_.empty()) return;  // which may bring a host, and if not, run() starts this again
  expired_ = true;
  Table::Records& records = table_.records();
  for (; !records.empty(); records.erase(records.begin())) {
    if (expiry_.tired()) return expiry_.start(0s);
    expiry_.spend(kEffortPerKey);
  }
  parts_.scheduler.post(freed_);
}

void RootedStore::send(HostId to, Message message) {
  const auto found = hosts_.find(to);
  if (found == hosts_.end()) return;
  const Host& host = found->second;
  std::visit([&](auto& each) { each.header = {host.session, id_}; }, message);
  Rope bytes = encode(message);
  if (outbox_.empty() && !task_.tired()) {
    task_.spend(kEffortPerMessage + bytes.size() * kEffortPerByte);
    return send_in_pieces(parts_, host.daemon, name_.uid, std::move(bytes));
  }
  parts_.ledger.charge(name_.uid, bytes);
  Charge charge(parts_.ledger, name_.uid, kQueuedBytes + bytes.own_footprint());
  outbox_.push_back({host.daemon, std::move(bytes), std::move(charge)});
  task_.start_within(0s);
}

void RootedStore::reply(Caller caller, const Reply& message, bool last) {
  const auto found = clients_.find(caller.first);
  if (found == clients_.end()) return;
  Client& client = found->second;
  if (last) client.requests.erase(caller.second);
  if (client.fate != nullptr) return;
  send(client.host, Return{{}, client.entered.client, caller.second, last, encode(message)});
}

}  // namespace rdzv::store
