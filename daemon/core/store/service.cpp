#include "daemon/core/store/service.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/text.hpp"
#include "daemon/core/runtime/limits.hpp"
#include "daemon/core/store/pieces.hpp"
#include "daemon/core/store/rooted_store.hpp"
#include "daemon/core/store/session.hpp"

namespace rdzv {
namespace {

constexpr size_t kRoomToOpen = 16 << 10;

// Erases the entry for `key` if it leads to `id`, and not yet to a successor.
void unlist(auto& index, const auto& key, uint64_t id) {
  const auto found = index.find(key);
  if (found != index.end() && found->second == id) index.erase(found);
}

}  // namespace

struct StoreService::Stores {
  using SessionKey = std::pair<store::Name, std::string>;  // with the root, as it was named

  std::optional<Error> check_new(const store::Name& name, bool returns) const;
  void open(const store::Open& open, SharedRequest request, uint32_t pid);
  store::Session* session_of(Handle connection);
  void attach(mesh::DaemonId from, Uid uid, const store::Attach& attach, size_t bytes);
  void take(mesh::DaemonId from, Uid uid, store::Message message, size_t bytes);
  void send(mesh::DaemonId to, Uid uid, const store::Message& message) const {
    store::send_in_pieces(parts, to, uid, store::encode(message));
  }

  const store::Parts parts;
  Io& io;
  Routes& routes;
  store::Assembler assembler{parts};
  std::map<store::SessionId, store::Session> sessions;
  std::map<SessionKey, store::SessionId> sessions_by_name;
  std::map<Handle, store::SessionId> sessions_by_connection;
  std::map<store::StoreId, store::RootedStore> rooted;
  std::map<store::Name, store::StoreId> rooted_by_name;
  bool stopping = false;
};

// A daemon that drains still serves the jobs that it has, and a handle that `returns`.
std::optional<Error> StoreService::Stores::check_new(const store::Name& name, bool returns) const {
  const Settings& settings = parts.self.settings;
  if (parts.self.draining && !name.of_job && !returns) return draining(settings);
  if (public_name(name.text).empty()) return Error(RDZV_INVALID_ARGUMENT, "a store needs a name");
  if (name_length(name.text) > settings.max_job_name) {
    return over_limit(fmt::format("a store's name of {} bytes", name_length(name.text)),
                      std::to_string(settings.max_job_name), "max-job-name", settings);
  }
  if (auto error = parts.ledger.check_job(name.uid, name.quota_key())) return error;
  return parts.ledger.check_memory(name.uid, kRoomToOpen);
}

void StoreService::Stores::open(const store::Open& open, SharedRequest request, uint32_t pid) {
  if (sessions_by_connection.contains(request->connection())) {
    throw ParseError("a connection can open only one store");
  }
  const HostPort& root = open.root.host.empty() ? parts.self.settings.default_root : open.root;
  if (!root.host.empty() && !is_valid_host(root.host)) {
    return request->decline({RDZV_INVALID_ARGUMENT, quote(root.host) + " is not a host"});
  }
  const SessionKey key{{request->uid(), open.of_job, open.name}, root.text()};
  auto found = sessions_by_name.find(key);
  if (found == sessions_by_name.end() || sessions.at(found->second).ended()) {
    // A user whose quota a store has filled must still be able to open it, and delete from it.
    auto error = check_new(key.first, open.attempt > 1);
    const bool exists = rooted_by_name.contains(key.first);
    if (error && (!exists || parts.ledger.check_reply(request->uid(), 0))) {
      return request->decline(*error);
    }
    const store::SessionId id = parts.scheduler.next_serial();
    const auto freed = [this, key, id] {
      unlist(sessions_by_name, key, id);
      sessions.erase(id);
    };
    sessions.try_emplace(id, parts, routes, store::Session::Setup{id, key.first, root, freed});
    found = sessions_by_name.insert_or_assign(key, id).first;
  }
  sessions_by_connection[request->connection()] = found->second;
  sessions.at(found->second).open(open, std::move(request), pid);
}

store::Session* StoreService::Stores::session_of(Handle connection) {
  const auto id = sessions_by_connection.find(connection);
  if (id == sessions_by_connection.end()) return nullptr;
  const auto found = sessions.find(id->second);
  return found != sessions.end() && found->second.has(connection) ? &found->second : nullptr;
}

void StoreService::Stores::attach(mesh::DaemonId from, Uid uid, const store::Attach& attach,
                                  size_t bytes) {
  const store::Name name{uid, attach.of_job, attach.name};
  auto found = rooted_by_name.find(name);
  if (found == rooted_by_name.end() || rooted.at(found->second).expired()) {
    if (auto error = check_new(name, false)) {
      return send(from, uid, store::Detached{attach.header, *error});
    }
    const store::StoreId id = parts.scheduler.random() | 1;
    rooted.try_emplace(id, parts, name, id, [this, name, id] {
      unlist(rooted_by_name, name, id);
      rooted.erase(id);
    });
    found = rooted_by_name.insert_or_assign(name, id).first;
  }
  rooted.at(found->second).receive(from, attach, bytes);
}

// Each side answers a message for a session that it does not know, so the other ends it too.
void StoreService::Stores::take(mesh::DaemonId from, Uid uid, store::Message message,
                                size_t bytes) {
  if (const auto* first = std::get_if<store::Attach>(&message)) {
    return attach(from, uid, *first, bytes);
  }
  const auto [header, type] = std::visit(
      []<class Each>(const Each& each) { return std::pair(each.header, Each::kType); }, message);
  if (type < store::Attached::kType) {
    const auto found = rooted.find(header.store);
    if (found != rooted.end() && found->second.name().uid == uid && !found->second.expired()) {
      found->second.receive(from, std::move(message), bytes);
    } else if (type != store::Detach::kType) {
      send(from, uid, store::Detached{header, {RDZV_STORE_LOST, "it no longer has the store"}});
    }
    return;
  }
  const auto found = sessions.find(header.session);
  if (found != sessions.end() && !found->second.ended() && found->second.root() == from &&
      found->second.name().uid == uid) {
    found->second.handle(message);
  } else if (type != store::Detached::kType) {
    send(from, uid, store::Detach{header, false});
  }
}

StoreService::StoreService(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes,
                           History& history)
    : stores_(new Stores{{net.scheduler, net.self, ledger, peers, history}, net.io, routes}) {}

StoreService::~StoreService() = default;

void StoreService::serve(const Bytes& message, SharedRequest request, uint32_t pid) {
  const store::Parts& parts = stores_->parts;
  std::optional<store::Request> decoded = store::decode_request(message);
  if (!decoded) {
    return request->decline(
        {RDZV_UNSUPPORTED, "this daemon does not know that request to a store. Upgrade it"});
  }
  if (auto error = store::check_request(*decoded, parts.largest_values(), parts.self.name())) {
    return request->decline(*error);
  }
  if (const auto* open = std::get_if<store::Open>(&*decoded)) {
    return stores_->open(*open, std::move(request), pid);
  }
  store::Session* session = stores_->session_of(request->connection());
  if (session == nullptr) {
    return request->decline({RDZV_INVALID_ARGUMENT, "this connection has no store open"});
  }
  session->serve(std::move(*decoded), message, std::move(request));
}

void StoreService::close(Handle connection) {
  if (store::Session* session = stores_->session_of(connection)) {
    session->close(connection, stores_->stopping);
  }
  stores_->sessions_by_connection.erase(connection);
}

// A message that is skipped could leave a cache stale, so every session with its sender ends.
void StoreService::handle(mesh::DaemonId from, const mesh::StoreData& data) try {
  const std::optional<Bytes> bytes = stores_->assembler.add(from, data);
  if (!bytes) return;
  if (auto message = store::decode_between_daemons(*bytes)) {
    stores_->take(from, data.uid, std::move(*message), bytes->size());
  }
} catch (const ParseError& error) {
  const std::string text = fmt::format(
      "the daemon on {} cannot understand a message about a store from the one on {}: {}. Upgrade "
      "whichever is older",
      stores_->parts.self.name(), stores_->parts.peers.name_of(from), error.what());
  stores_->io.log(LogLevel::kWarning, "nonsense", text);
  on_lost({from, PeerLoss::Kind::kGaveUp, text});
}

void StoreService::on_lost(const PeerLoss& loss) {
  stores_->assembler.forget(loss.peer);
  for (auto& [id, session] : stores_->sessions) {
    if (session.root() == loss.peer && !session.ended()) session.on_lost(loss.reason);
  }
  for (auto& [id, store] : stores_->rooted) store.on_lost(loss.peer);
}

void StoreService::cancel(const mesh::JobName& name, mesh::JobId job, const Error& error) {
  const store::Name wanted{name.uid, true, store::name_for_job(job, name.job)};
  const auto& index = stores_->sessions_by_name;
  for (auto at = index.lower_bound({wanted, ""}); at != index.end() && !(wanted < at->first.first);
       ++at) {
    store::Session& session = stores_->sessions.at(at->second);
    if (!session.ended()) session.fail(error);
  }
}

void StoreService::stop() { stores_->stopping = true; }

uint64_t StoreService::unused() const {
  std::set<store::Name> names;
  for (const auto& [name, id] : stores_->rooted_by_name) {
    if (!stores_->rooted.at(id).in_use()) names.insert(name);
  }
  for (const auto& [id, session] : stores_->sessions) names.erase(session.name());
  return names.size();
}

// A store that is open here and has its root here is listed once.
std::vector<StoreStatus> StoreService::status(Uid asker) const {
  std::vector<StoreStatus> all;
  std::map<store::StoreId, size_t> listed;
  for (const auto& [key, id] : stores_->sessions_by_name) {
    const store::Session& session = stores_->sessions.at(id);
    if (session.ended() || !may_see(asker, key.first.uid)) continue;
    if (session.root() == stores_->parts.self.id) listed[session.store()] = all.size();
    all.push_back(session.status());
  }
  for (const auto& [name, id] : stores_->rooted_by_name) {
    const store::RootedStore& store = stores_->rooted.at(id);
    if (store.expired() || !may_see(asker, name.uid)) continue;
    const size_t index = listed.try_emplace(id, all.size()).first->second;
    if (index == all.size()) {
      all.push_back({name.text, name.uid, name.of_job, stores_->parts.self.name()});
    }
    store.describe(all[index]);
  }
  for (StoreStatus& store : all) hide_secret(store);
  return all;
}

}  // namespace rdzv
