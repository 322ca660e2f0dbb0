// The part of RootedStore that follows its handles as they come, go and return.
#include <fmt/core.h>

#include <utility>

#include "daemon/core/store/rooted_store.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kClientBytes = 768;
constexpr size_t kMemberBytes = 96;
// Hosts look for a root that has gone about once a second.
constexpr Duration kShortestWelcome = 3s;
// Far above any time, and far from overflow.
constexpr Revision kHighestFloor = 1ULL << 62;

}  // namespace

void RootedStore::recall(const MemberRecord& record, Memo memo) {
  if (members_.emplace(record.rank, Member{0, std::move(memo)}).second) charge_.add(kMemberBytes);
}

void RootedStore::recall(ClientRecord record, Memo memo) {
  if (record.owner == 0 || clients_.contains(record.owner) || by_token_.contains(record.token)) {
    return;
  }
  if (record.remote && !record.lapsed) awaited_.insert(record.token);
  const Settings& settings = parts_.self.settings;
  const Duration welcome = std::max(settings.peer_timeout, kShortestWelcome);
  const Duration patience = record.lapsed    ? std::max(settings.history_time, welcome)
                            : record.lasting ? welcome
                                             : 0s;
  set_due(add_client(std::move(record), std::move(memo)), parts_.scheduler.now() + patience);
}

void RootedStore::recall(ReceiptRecord record, Memo memo) {
  if (clients_.contains(record.owner)) receipts_.recall(std::move(record), std::move(memo));
}

void RootedStore::recall(KeyRecord record, Memo memo) {
  const bool shelved = record.shelved;
  if (record.owner == 0) {
    if (!shelved && record.backlog == 0) table_.recall(std::move(record), std::move(memo));
    return;
  }
  const std::string key = record.key;
  const Record* kept = table_.recall(std::move(record), std::move(memo));
  if (kept == nullptr) return;
  writes_.adopt(key, *kept, shelved);
  const auto owner = clients_.find(kept->owner);
  if (owner != clients_.end() && !owner->second.record.lapsed) return;
  const bool may_return = owner != clients_.end() && owner->second.record.lasting;
  writes_.set_standing(kept->owner,
                       may_return ? Writes::Standing::kLapsed : Writes::Standing::kClosed);
  if (unsettled_.empty() || unsettled_.back() != kept->owner) unsettle(kept->owner);
}

// A handle that is not lasting has given up all that it had, so it replaces its former self.
void RootedStore::enter(HostId host, const Enter& message) {
  Client* client = nullptr;
  if (const auto known = by_token_.find(message.client); known != by_token_.end()) {
    client = &clients_.at(known->second);
    if (client->record.attempt >= message.attempt) return;
    if (!client->record.lasting || !message.lasting) close(*std::exchange(client, nullptr));
  }
  Host& from = hosts_.at(host);
  if (client == nullptr) {
    client = &add_client(
        {id_, parts_.scheduler.random() | 1, message.client, 0, message.rank, message.lasting},
        Memo(parts_.journal, name_.uid));
  }
  unseat(*client);
  ClientRecord& record = client->record;
  record.attempt = message.attempt;
  record.remote = from.daemon != parts_.self.id;
  record.title = fmt::format("pid {} on {}", message.pid, from.name);
  client->charge.set(kClientBytes + record.title.capacity());
  client->host = host;
  client->is_new = !message.returns;
  from.clients.insert(record.owner);
  set_lapsed(*client, false);
  table_.raise(std::min(message.seen, kHighestFloor));
  if (awaited_.erase(message.client) != 0 && awaited_.empty()) copies_.await_strangers({});
}

void RootedStore::exit(HostId host, const Exit& message) {
  if (const auto known = by_token_.find(message.client); known != by_token_.end()) {
    Client& client = clients_.at(known->second);
    if (client.record.attempt <= message.attempt) close(client);
  }
  gave_up_ = false;
  if (awaited_.erase(message.client) != 0 && awaited_.empty()) copies_.await_strangers({});
  send(host, Exited{{}, message.client, message.attempt});
}

OwnerId RootedStore::client_of(HostId host, ClientId token) const {
  const auto known = by_token_.find(token);
  if (known == by_token_.end()) return 0;
  const Client& client = clients_.at(known->second);
  return client.host == host && client.admitted ? known->second : 0;
}

RootedStore::Client& RootedStore::add_client(ClientRecord record, Memo memo) {
  const OwnerId id = by_token_[record.token] = record.owner;
  Charge charge(parts_.ledger, name_.uid, kClientBytes + record.title.capacity());
  Client& client =
      clients_.emplace(id, Client{std::move(record), std::move(charge), std::move(memo)})
          .first->second;
  if (!client.record.lapsed) count_member(client, true);
  return client;
}

// Its requests end with the session that brought them.
void RootedStore::unseat(Client& client) {
  const OwnerId id = client.record.owner;
  if (client.host != 0) hosts_.at(std::exchange(client.host, 0)).clients.erase(id);
  client.admitted = false;
  absent_.erase({client.due, id});
  unsettle(id);
}

void RootedStore::set_lapsed(Client& client, bool lapsed) {
  using Standing = Writes::Standing;
  ClientRecord& record = client.record;
  if (std::exchange(record.lapsed, lapsed) != lapsed) count_member(client, !lapsed);
  client.memo.write(record);
  writes_.set_standing(record.owner, !lapsed          ? Standing::kAlive
                                     : record.lasting ? Standing::kLapsed
                                                      : Standing::kClosed);
}

void RootedStore::set_due(Client& client, Time due) {
  absent_.emplace(client.due = due, client.record.owner);
  patience_.start_at(absent_.begin()->first);
}

void RootedStore::lose_patience() {
  const Time now = parts_.scheduler.now();
  while (!absent_.empty() && !expired()) {
    const auto [due, id] = *absent_.begin();
    if (due > now || patience_.tired()) return patience_.start_at(due);
    patience_.spend(4 * kEffortPerKey);
    Client& client = clients_.at(id);
    if (client.record.lapsed) {
      gave_up_ = true;
      close(client);
      continue;
    }
    unseat(client);
    set_lapsed(client, true);
    set_due(client, now + parts_.self.settings.history_time);
  }
}

void RootedStore::close(Client& client) {
  unseat(client);
  client.closed = true;
  client.memo.forget();
  by_token_.erase(client.record.token);
  if (!client.record.lapsed) count_member(client, false);
  writes_.set_standing(client.record.owner, Writes::Standing::kClosed);
}

void RootedStore::unsettle(OwnerId id) {
  unsettled_.push_back(id);
  task_.start_within(0s);
}

void RootedStore::settle_some() {
  const OwnerId id = unsettled_.front();
  task_.spend(kEffortPerKey);
  const auto found = clients_.find(id);
  Client* client = found != clients_.end() ? &found->second : nullptr;
  if (client == nullptr || !client->admitted) {
    if (client != nullptr && !client->requests.empty()) {
      return cancel({id, *client->requests.begin()});
    }
    if (directory_.forget_one_of(id) || writes_.settle_some(id)) return;
    if (client != nullptr && client->closed) {
      if (receipts_.forget_one_of(id)) return;
      clients_.erase(found);
    } else if (client != nullptr && client->host != 0 && !writes_.has_shelved_keys(id)) {
      admit(*client);
    }
  }
  unsettled_.pop_front();
}

void RootedStore::admit(Client& client) {
  const ClientRecord& record = client.record;
  client.admitted = true;
  for (const std::string& name : writes_.listeners_of(record.owner)) {
    on_listening(record.owner, name, table_.find(name)->backlog);
  }
  const bool is_told = client.is_new && record.lasting && std::exchange(replaces_lost_, false);
  if (is_told) remember();
  send(client.host, Entered{{}, record.token, record.attempt, record.owner, is_told});
}

void RootedStore::on_listening(OwnerId id, const std::string& name, uint32_t backlog) {
  if (const auto found = clients_.find(id); found != clients_.end() && found->second.admitted) {
    send(found->second.host, Listening{{}, found->second.record.token, id, name, backlog});
  }
  directory_.announce(name);
}

Found RootedStore::locate(OwnerId id) const {
  const auto found = clients_.find(id);
  if (found == clients_.end() || !found->second.admitted) return {};
  const mesh::DaemonId daemon = hosts_.at(found->second.host).daemon;
  return {.listener = id,
          .who = found->second.record.title,
          .host = daemon == parts_.self.id ? parts_.self.daemon() : parts_.peers.daemon(daemon)};
}

void RootedStore::count_member(const Client& client, bool in) {
  if (!name_.of_job) return;
  const MemberRecord member{id_, client.record.rank};
  if (!members_.contains(member.rank)) {
    Memo memo(parts_.journal, name_.uid);
    memo.write(member);
    recall(member, std::move(memo));
  }
  size_t& handles = members_.at(member.rank).handles;
  handles = in ? handles + 1 : handles - 1;
}

RankSet RootedStore::departed() const {
  RankSet ranks;
  for (const auto& [rank, member] : members_) {
    if (member.handles == 0) ranks.append(rank);
  }
  return ranks;
}

}  // namespace rdzv::store
