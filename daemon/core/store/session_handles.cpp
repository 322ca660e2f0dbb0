// The part of Session that follows its handles as they come, go and return.
#include <utility>

#include "daemon/core/store/session.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kHandleBytes = 1792;
constexpr size_t kLeaverBytes = 192;
constexpr const char* kHasDied = "has died, or exited without closing it";

}  // namespace

Party* Session::recall(HandleRecord record, Memo memo) {
  task_.start_within(0s);
  if (clients_.contains(record.token)) return nullptr;
  if (record.ended) {
    add_leaver(record, std::move(memo));
    return nullptr;
  }
  Client& client = add_client(std::move(record), true);
  client.memo = std::move(memo);
  if (can_watch(parts_.self, client.record.process)) {
    client.watch.emplace(parts_.io, parts_.self, name().uid, client.record.process,
                         [this, &client] { end(client, Cause::kDied, kHasDied); });
  } else {
    client.patience.emplace(parts_.scheduler, name().uid, [this, &client] {
      erase(client, Cause::kHostLost, "has not come back to its daemon after a restart");
    });
    client.patience->start(parts_.self.settings.peer_timeout);
  }
  return &client.party;
}

void Session::open(const Open& open, SharedRequest request, uint32_t pid) {
  const Handle connection = request->connection();
  if (has(connection) && tokens_.at(connection) != open.token) {
    throw ParseError("a connection can open only one store");
  }
  const auto known = clients_.find(open.token);
  Client* client = known != clients_.end() ? &known->second : nullptr;
  if (client != nullptr && (!client->lasts() || !open.lasting)) {
    if (has(connection)) throw ParseError("a connection can open only one store");
    end(*std::exchange(client, nullptr), Cause::kHostLost, "has lost its daemon");
  }
  if (client == nullptr) {
    const bool is_remembered = open.lasting && !parts_.self.machine.is_private;
    client =
        &add_client({name().text, name().of_job, name().job, setup_.root, open.token, 0, open.rank,
                     is_remembered ? identify_process(parts_.self, pid) : ProcessId{0, pid}},
                    open.lasting);
    if (const auto former = leavers_.extract(open.token)) {
      client->record.attempt = former.mapped().attempt;
    }
    if (open.lasting) client->memo.write(client->record);
  }
  if (client->connection != connection) {
    disconnect(*client);
    ties_.keep_only(client->party, open.sides);
    tokens_[client->connection = connection] = open.token;
    client->watch.reset();
    client->patience.reset();
  }
  client->opening = std::move(request);
  client->admitted = false;
  client->least_attempt = open.attempt << 32;
  client->party.entry.seen = open.seen;
  client->party.entry.returns |= returns(open);
  if (client->entered) return admit(*client);
  enter(*client);
  if (!problem_told_.empty()) client->opening->reply(local::Notice{true, problem_told_});
  task_.start_within(0s);
}

void Session::close(Handle connection) {
  Client& client = clients_.at(tokens_.at(connection));
  if (stopped_) return disconnect(client);
  client.lasts() ? end(client, Cause::kDied, kHasDied)
                 : end(client, Cause::kClosed, "has exited or closed");
}

Session::Client& Session::add_client(HandleRecord record, bool lasting) {
  const Uid uid = name().uid;
  if (!holding_) holding_.emplace(parts_.ledger, uid, Ledger::Resource::kJob, name().quota_key());
  Client& client = clients_.try_emplace(record.token, parts_, uid).first->second;
  client.charge.set(kHandleBytes + record.name.size() + record.job.size() +
                    record.root.host.size());
  client.party.store = &name();
  client.party.entry = {{}, record.token, record.process.pid, record.rank,
                        0,  lasting,      record.store != 0};
  client.party.to_root = [this, &client](Seek seek) {
    if (client.entered) send(std::move(seek));
  };
  client.record = std::move(record);
  return client;
}

// The attempt fences what an earlier daemon had sent for it. Its client's count leads, in case the
// journal is lost.
void Session::enter(Client& client) {
  if (store_ == 0 || client.patience || std::exchange(client.entering, true)) return;
  client.record.attempt = std::max(client.record.attempt, client.least_attempt) + 1;
  if (client.lasts()) client.memo.write(client.record);
  client.party.entry.attempt = client.record.attempt;
  send(client.party.entry);
}

void Session::on_entered(Client& client, const Entered& entered) {
  if (entered.attempt != client.record.attempt || client.entered) return;
  client.entered = entered;
  client.party.entry.returns = true;
  if (std::exchange(client.record.store, store_) != store_ && client.lasts()) {
    client.memo.write(client.record);
  }
  for (const auto& [id, each] : client.forwarded) {
    send(Forward{{}, client.record.token, id, each.release});
  }
  ties_.on_entered(client.party);
  if (client.opening) admit(client);
}

void Session::admit(Client& client) {
  const Settings& settings = parts_.self.settings;
  if (!client.entered) return;
  client.admitted = true;
  answer(*client.opening, Opened{store_, parts_.peers.name_of(root_), parts_.largest_values(),
                                 settings.max_json_depth, client.entered->owner,
                                 std::exchange(client.entered->replaces_lost, false),
                                 static_cast<uint64_t>(to_ms(settings.peer_timeout))});
  if (has_namesake_) answer(*client.opening, Namesake{true});
}

// Ends the requests that its client will make again.
void Session::interrupt(Client& client) {
  if (cache_) cache_->drop_reads_of(client.connection);
  std::erase_if(client.forwarded, [](const auto& each) { return each.second.release.empty(); });
  client.admitted = false;
  client.opening.reset();
}

void Session::disconnect(Client& client) {
  interrupt(client);
  ties_.on_disconnected(client.party);
  tokens_.erase(std::exchange(client.connection, 0));
}

void Session::end(Client& client, Cause cause, const char* what) {
  HandleRecord record = client.record;
  if (client.lasts() && record.attempt != 0) {
    record.ended = true;
    client.memo.write(record);
    add_leaver(record, std::move(client.memo));
  }
  erase(client, cause, what);
  if (store_ != 0 && record.attempt != 0) send(Exit{{}, record.token, record.attempt});
}

void Session::erase(Client& client, Cause cause, const char* what) {
  disconnect(client);
  ties_.end(client.party, cause, what);
  clients_.erase(ClientId(client.record.token));
  if (!clients_.empty()) return;
  holding_.reset();
  unused_since_ = parts_.scheduler.now();
  task_.start(0s);
}

void Session::add_leaver(const HandleRecord& record, Memo memo) {
  leavers_.emplace(
      record.token,
      Leaver{record.attempt, Charge(parts_.ledger, name().uid, kLeaverBytes), std::move(memo)});
}

}  // namespace rdzv::store
