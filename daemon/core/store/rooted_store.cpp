#include "daemon/core/store/rooted_store.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/overloaded.hpp"
#include "common/text.hpp"
#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kStoreBytes = 5120;
constexpr size_t kSessionBytes = 768;
constexpr size_t kQueuedBytes = 512;
// What must be free for a request that stays, beyond its payload.
constexpr size_t kStayingBytes = 2048;

}  // namespace

RootedStore::RootedStore(const Parts& parts, Name name, StoreId id, std::function<void()> freed)
    : parts_(parts),
      name_(std::move(name)),
      id_(id),
      freed_(std::move(freed)),
      holding_(std::in_place, parts.ledger, name_.uid, Ledger::Resource::kJob, name_.quota_key()),
      charge_(parts.ledger, name_.uid, kStoreBytes + 4 * (name_.text.size() + name_.job.size())),
      memo_(parts.journal, name_.uid),
      task_(parts.scheduler, name_.uid, [this] { run(); }),
      expiry_(parts.scheduler, name_.uid, [this] { free_some(); }),
      patience_(parts.scheduler, name_.uid, [this] { lose_patience(); }),
      table_(parts, name_.uid, id),
      copies_(parts, name_.uid, table_,
              {[this](HostId to, Message message) { send(to, std::move(message)); },
               [this](Writes::Id write) { writes_.wake(write); }}),
      feeds_(parts, name_.uid, table_, *this),
      receipts_(parts, name_.uid, id, table_),
      directory_(parts, name_.uid, table_,
                 {[this](OwnerId listener) { return locate(listener); },
                  [this](OwnerId to, Found found) {
                    found.client = clients_.at(to).record.token;
                    send(clients_.at(to).host, std::move(found));
                  }}),
      writes_(parts, name_.uid,
              {table_, copies_, feeds_, receipts_, *this, task_,
               [this](OwnerId owner, Writes::Id write) {
                 send(clients_.at(owner).host, Challenge{{}, write});
               },
               [this](OwnerId owner, const std::string& key, uint32_t backlog) {
                 on_listening(owner, key, backlog);
               },
               [this](OwnerId owner) { unsettle(owner); }}) {
  task_.start(0s);
}

// Nothing makes more than one write in a microsecond, so no earlier store has had these revisions.
void RootedStore::begin(Time leases_end, bool replaces_lost) {
  const Time calendar = parts_.scheduler.now() + parts_.self.machine.to_calendar;
  table_.raise(std::max<int64_t>(calendar.time_since_epoch().count(), 1));
  copies_.await_strangers(leases_end);
  replaces_lost_ = replaces_lost;
  remember();
}

void RootedStore::recall(const StoreRecord& record, Memo memo) {
  const Duration lease(std::min<uint64_t>(record.lease_us, kLongestDuration.count()));
  copies_.await_strangers(parts_.scheduler.now() + lease);
  replaces_lost_ = record.replaces_lost;
  memo_ = std::move(memo);
  remember();
}

void RootedStore::end_recall() {
  if (awaited_.empty()) copies_.await_strangers({});
}

void RootedStore::remember() {
  const auto lease = static_cast<uint64_t>(lease_time(parts_.self).count());
  memo_.write(StoreRecord{id_, name_.text, name_.of_job, name_.job, lease, replaces_lost_});
}

void RootedStore::receive(mesh::DaemonId from, Message message, size_t bytes) {
  // A Forward stays in its buffer, which is charged. A list of keys has been copied out.
  const size_t copied = std::holds_alternative<Forward>(message) ? 0 : bytes;
  const size_t keys = std::min(copied, 2 * kMostKeys) * sizeof(std::string);
  inbox_.push_back(
      {from, std::move(message), Charge(parts_.ledger, name_.uid, kQueuedBytes + copied + keys)});
  task_.start_within(0s);
}

void RootedStore::on_lost(const PeerLoss& loss) {
  if (expired()) return;
  inbox_.push_back(
      {loss.peer, std::nullopt, Charge(parts_.ledger, name_.uid, kQueuedBytes), loss.since});
  task_.start_within(0s);
}

void RootedStore::set_namesake(bool exists) {
  if (std::exchange(has_namesake_, exists) == exists) return;
  for (const auto& [id, host] : hosts_) send(id, Attached{{}, exists});
}

void RootedStore::describe(StoreStatus& status) const {
  status.rooted = true;
  status.hosts = hosts_.size();
  status.keys = table_.records().size();
  status.owned = table_.owned();
  status.bytes = table_.bytes();
  status.revision = table_.revision();
  status.watchers = feeds_.watchers();
  status.connections = directory_.connections();
  status.reads = copies_.reads();
  status.journaled = parts_.journal.keeps(name_.uid);
  if (replaces_lost_) {
    status.detail = "its keys were lost with the journal";
  } else if (!absent_.empty()) {
    status.detail = fmt::format("out of reach: {}", describe(absent_.begin()->second));
    if (absent_.size() > 1) status.detail += fmt::format(" and {} more", absent_.size() - 1);
  } else if (hosts_.empty()) {
    status.detail = "nobody has it open";
  }
}

void RootedStore::run() {
  while (step()) {
    if (task_.tired()) return task_.start(0s);
  }
  const Time now = parts_.scheduler.now();
  if (expired()) return expiry_.start(0s);
  if (in_use()) return unused_since_.reset();
  const Time since = unused_since_.emplace(unused_since_.value_or(now));
  const bool is_kept = replaces_lost_ || (!name_.of_job && !table_.records().empty());
  expiry_.start_at(is_kept ? since + parts_.self.settings.history_time : now);
}

// A handle that has come or gone is settled before anything else is looked at. Watchers and the
// inbox alternate.
bool RootedStore::step() {
  watchers_turn_ = !watchers_turn_;
  if (!outbox_.empty()) {
    send_in_pieces(parts_, outbox_.front().to, name_.uid, std::move(outbox_.front().message));
    outbox_.pop_front();
    task_.spend(kEffortPerMessage);
  } else if (!expired() && !unsettled_.empty()) {
    settle_some();
  } else if (!expired() && writes_.ready()) {
    writes_.resume();
  } else if (!expired() && feeds_.ready() && (watchers_turn_ || inbox_.empty())) {
    task_.spend(feeds_.serve());
  } else if (!inbox_.empty()) {
    Arrival arrival = std::move(inbox_.front());
    inbox_.pop_front();
    task_.spend(kEffortPerKey);
    if (arrival.message) take(arrival.from, *arrival.message);
    while (!arrival.message) {
      const auto session = sessions_.lower_bound({arrival.from, 0});
      if (session == sessions_.end() || session->first.first != arrival.from) break;
      detach(session->second, true, arrival.lost_since);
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
    if (std::holds_alternative<Attach>(message) && !expired()) return attach(from, header.session);
    if (std::holds_alternative<Detach>(message)) return;
    const Error error(RDZV_STORE_LOST, "it had given up on this host");
    return send_in_pieces(parts_, from, name_.uid, encode(Detached{header, error}));
  }
  const HostId host = session->second;
  std::visit(
      Overloaded{[&](const Detach& /*leave*/) { detach(host, false, parts_.scheduler.now()); },
                 [&](const Enter& entry) { enter(host, entry); },
                 [&](const Exit& leave) { exit(host, leave); },
                 [&](const Seek& seek) {
                   const OwnerId id = client_of(host, seek.client);
                   if (id != 0) directory_.handle(id, seek);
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
  send(id, Attached{{}, has_namesake_});
}

void RootedStore::detach(HostId id, bool lost, Time since) {
  const Host& host = hosts_.at(id);
  while (!host.clients.empty()) {
    Client& client = clients_.at(*host.clients.begin());
    unseat(client);
    set_due(client, client.record.lasting ? since + parts_.self.settings.peer_timeout : since);
  }
  sessions_.erase({host.daemon, host.session});
  hosts_.erase(id);
  copies_.remove_host(id, lost);
}

void RootedStore::take(HostId host, const Forward& forward) {
  const Caller caller(client_of(host, forward.client), forward.id);
  if (caller.first == 0) {
    const Failed failed{{RDZV_STORE_LOST, "this handle has been opened again elsewhere"}};
    return send(host, Return{{}, forward.client, forward.id, true, encode(failed)});
  }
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
  std::visit(
      Overloaded{[&](Write& write) {
                   requests.insert(caller.second);
                   if (write.edit != Edit::kReclaim && std::exchange(replaces_lost_, false)) {
                     remember();
                   }
                   writes_.submit(caller, std::move(write));
                 },
                 [&](Watch& watch) {
                   if (stays()) feeds_.watch(caller, watch);
                 },
                 [&](More& more) {
                   feeds_.more({caller.first, more.watch});
                 },
                 [&](Cancel& end) {
                   cancel({caller.first, end.request});
                 },
                 [&](Discard& /*order*/) { discard(caller); },
                 [&](GetDeparted& /*ask*/) { reply(caller, Departed{departed()}, true); },
                 [](auto& /*for_the_host*/) { throw ParseError("it is for the host"); }},
      request);
}

void RootedStore::cancel(Caller caller) {
  if (clients_.at(caller.first).requests.erase(caller.second) == 0) return;
  writes_.cancel(caller);
  feeds_.cancel(caller);
}

// The hosts keep their leases, which the next store of this name waits out.
void RootedStore::discard(Caller caller) {
  const std::string deed = describe(caller.first) + " dropped it";
  parts_.io.log(LogLevel::kInfo, "store",
                fmt::format("{} of uid {} has ended: {}", name_.title(), name_.uid, deed));
  reply(caller, Entries{{}, !table_.records().empty()}, true);
  for (const auto& [id, host] : hosts_) {
    send(id, Detached{{}, {RDZV_STORE_LOST, deed}});
    if (host.daemon == parts_.self.id) copies_.remove_host(id, false);
  }
  hosts_.clear();
  sessions_.clear();
  expire();
}

void RootedStore::expire() {
  holding_.reset();
  memo_.forget();
}

void RootedStore::free_some() {
  // Either may bring a host, and if not, run() starts this again.
  if (!inbox_.empty() || !outbox_.empty() || (!expired() && in_use())) return;
  if (!expired()) {
    if (!table_.records().empty() && (gave_up_ || !name_.of_job)) {
      parts_.io.metrics().stores_lost += gave_up_ ? 1 : 0;
      parts_.io.log(
          gave_up_ ? LogLevel::kWarning : LogLevel::kInfo, "store",
          fmt::format("{} of uid {} has lost its keys: {} for {} (history-time)", name_.title(),
                      name_.uid,
                      gave_up_ ? "its processes have been out of reach" : "nobody has had it open",
                      format_duration(parts_.self.settings.history_time)));
    }
    expire();
  }
  while (table_.free_one()) {
    expiry_.spend(2 * kEffortPerKey);
    if (expiry_.tired()) return expiry_.start(0s);
  }
  if (leases_end() > parts_.scheduler.now()) return expiry_.start_at(leases_end());
  parts_.scheduler.post(freed_);
}

void RootedStore::send(HostId to, Message message) {
  const auto found = hosts_.find(to);
  if (found == hosts_.end()) return;
  const Host& host = found->second;
  std::visit([&](auto& each) { each.header = {host.session, id_}; }, message);
  const bool at_once = outbox_.empty() && !task_.tired();
  if (const auto* answer = std::get_if<Return>(&message);
      answer != nullptr && at_once && host.daemon == parts_.self.id) {
    task_.spend(kEffortPerMessage + answer->reply.size() * kEffortPerByte);
    return send_to_self(parts_, name_.uid, std::move(message));
  }
  Rope bytes = encode(message);
  if (at_once) {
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
  if (!client.admitted) return;
  send(client.host, Return{{}, client.record.token, caller.second, last, encode(message)});
}

}  // namespace rdzv::store
