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
constexpr size_t kLongestJobName = 8192;

// Erases the entry for `key` if it leads to `id`, and not yet to a successor.
void unlist(auto& index, const auto& key, uint64_t id) {
  const auto found = index.find(key);
  if (found != index.end() && found->second == id) index.erase(found);
}

}  // namespace

struct StoreService::Stores final : store::Loopback {
  using SessionKey = std::pair<store::Name, std::string>;  // with the root, as it was named

  Stores(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& to_roots, History& history,
         Journal& journal)
      : parts{net.scheduler, net.io, net.self, ledger, peers, history, journal, *this},
        routes(to_roots) {}

  std::optional<Error> check_new(const store::Name& name, bool returns) const;
  void open(const store::Open& open, SharedRequest request, uint32_t pid);
  store::Session* find_session(const SessionKey& key, const store::Open& open);
  store::Session& session_for(const store::Name& name, const HostPort& root);
  store::Session* session_of(Handle connection);
  void attach(mesh::DaemonId from, Uid uid, const store::Attach& attach, size_t bytes);
  store::RootedStore& add_rooted(const store::Name& name, store::StoreId id);
  void compare_namesakes(const store::Name& name);
  void take(mesh::DaemonId from, Uid uid, store::Message message, size_t bytes);
  void take_own(Uid uid, store::Message message) override {
    take(parts.self.id, uid, std::move(message), 0);
  }
  template <class Record>
  void recall_into_stores();
  void send(mesh::DaemonId to, Uid uid, const store::Message& message) const {
    store::send_in_pieces(parts, to, uid, store::encode(message));
  }

  const store::Parts parts;
  Routes& routes;
  // Until then, hosts may use what an earlier daemon let them cache.
  const Time earlier_leases_end = parts.scheduler.now() + store::lease_time(parts.self);
  store::Assembler assembler{parts};
  store::Ties ties{parts};
  std::map<uint64_t, store::Session> sessions;
  std::map<SessionKey, uint64_t> sessions_by_name;
  std::map<Handle, uint64_t> sessions_by_connection;
  std::map<store::StoreId, store::RootedStore> rooted;
  std::map<store::Name, store::StoreId> rooted_by_name;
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
  if (name.job.size() > kLongestJobName) return Error(RDZV_TOO_LARGE, "a job's name is too long");
  if (auto error = parts.ledger.check_job(name.uid, name.quota_key())) return error;
  return parts.ledger.check_memory(name.uid, kRoomToOpen);
}

void StoreService::Stores::open(const store::Open& open, SharedRequest request, uint32_t pid) {
  if (store::Session* session = session_of(request->connection())) {
    return session->open(open, std::move(request), pid);
  }
  HostPort root = open.root.host.empty() ? parts.self.settings.default_root : open.root;
  if (root.host.empty()) root = open.launch_root;
  if (root.host.empty() && open.spans_hosts) {
    return request->decline(
        {RDZV_INVALID_ARGUMENT,
         "the store needs a root: this launch may span several hosts, and each would have a store "
         "of its own. Give a root, set RDMA_RENDEZVOUS_ROOT, or have the admin set default-root"});
  }
  if (!root.host.empty() && !is_valid_host(root.host)) {
    return request->decline({RDZV_INVALID_ARGUMENT, quote(root.host) + " is not a host"});
  }
  const store::Name name{request->uid(), open.of_job, open.name, open.of_job ? open.job : ""};
  store::Session* session = find_session({name, root.text()}, open);
  if (session == nullptr) {
    // A user whose quota a store has filled must still be able to open it, and delete from it.
    auto error = check_new(name, store::returns(open));
    const bool exists = rooted_by_name.contains(name);
    if (error && (!exists || parts.ledger.check_reply(request->uid(), 0))) {
      return request->decline(*error);
    }
    session = &session_for(name, root);
  }
  sessions_by_connection[request->connection()] = store::Session::id_behind(session->number());
  session->open(open, std::move(request), pid);
}

// One that is in use. A handle that is remembered stays with its root, whatever the default is now.
store::Session* StoreService::Stores::find_session(const SessionKey& key, const store::Open& open) {
  store::Session* found = nullptr;
  for (auto at = sessions_by_name.lower_bound({key.first, ""});
       at != sessions_by_name.end() && !(key.first < at->first.first); ++at) {
    store::Session& session = sessions.at(at->second);
    if (open.lasting && session.has_handle(open.token)) return &session;
    if (at->first.second == key.second && session.in_use()) found = &session;
  }
  return found;
}

store::Session& StoreService::Stores::session_for(const store::Name& name, const HostPort& root) {
  const SessionKey key{name, root.text()};
  uint64_t& id = sessions_by_name[key];
  if (id != 0 && !sessions.at(id).ended()) return sessions.at(id);
  id = parts.scheduler.next_serial();
  const auto freed = [this, key, id] {
    unlist(sessions_by_name, key, id);
    sessions.erase(id);
  };
  return sessions.try_emplace(id, parts, routes, ties, store::Session::Setup{id, name, root, freed})
      .first->second;
}

store::Session* StoreService::Stores::session_of(Handle connection) {
  const auto id = sessions_by_connection.find(connection);
  if (id == sessions_by_connection.end()) return nullptr;
  const auto found = sessions.find(id->second);
  return found != sessions.end() && found->second.has(connection) ? &found->second : nullptr;
}

void StoreService::Stores::attach(mesh::DaemonId from, Uid uid, const store::Attach& attach,
                                  size_t bytes) {
  const store::Name name{uid, attach.of_job, attach.name, attach.job};
  const auto found = rooted_by_name.find(name);
  store::RootedStore* store = found != rooted_by_name.end() ? &rooted.at(found->second) : nullptr;
  if (store == nullptr || store->expired()) {
    if (auto error = check_new(name, attach.returns)) {
      return send(from, uid, store::Detached{attach.header, *error});
    }
    // Handles that return to no store show that an earlier one was lost, journal and all.
    const bool follows_loss = attach.returns || parts.journal.has_lost(uid);
    const Time leases_end = std::max(store != nullptr ? store->leases_end() : Time(),
                                     follows_loss ? earlier_leases_end : Time());
    store = &add_rooted(name, parts.scheduler.random() | 1);
    store->begin(leases_end, false);
  }
  store->receive(from, attach, bytes);
}

store::RootedStore& StoreService::Stores::add_rooted(const store::Name& name, store::StoreId id) {
  const auto freed = [this, name, id] {
    unlist(rooted_by_name, name, id);
    rooted.erase(id);
    compare_namesakes(name);
  };
  store::RootedStore& store = rooted.try_emplace(id, parts, name, id, freed).first->second;
  rooted_by_name[name] = id;
  compare_namesakes(name);
  return store;
}

void StoreService::Stores::compare_namesakes(const store::Name& name) {
  if (name.of_job) return;
  const std::string plain(public_name(name.text));
  const auto first = rooted_by_name.lower_bound({name.uid, false, plain});
  const auto last = rooted_by_name.lower_bound({name.uid, false, plain + '\1'});
  const bool several = first != last && std::next(first) != last;
  for (auto at = first; at != last; ++at) rooted.at(at->second).set_namesake(several);
}

template <class Record>
void StoreService::Stores::recall_into_stores() {
  parts.journal.recall<Record>([this](Uid uid, Record record, Memo memo) {
    const auto found = rooted.find(record.store);
    if (found == rooted.end() || found->second.name().uid != uid) return;
    found->second.recall(std::move(record), std::move(memo));
  });
}

// Each side answers a message for a session that it does not know, so the other ends it too.
void StoreService::Stores::take(mesh::DaemonId from, Uid uid, store::Message message,
                                size_t bytes) {
  if (const auto* first = std::get_if<store::Attach>(&message)) {
    return attach(from, uid, *first, bytes);
  }
  if (const auto* tie = std::get_if<store::Tie>(&message)) return ties.handle(from, uid, *tie);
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
  const auto found = sessions.find(store::Session::id_behind(header.session));
  if (found != sessions.end() && found->second.number() == header.session &&
      found->second.root() == from && found->second.name().uid == uid) {
    found->second.handle(message);
  } else if (type != store::Detached::kType) {
    send(from, uid, store::Detach{header});
  }
}

StoreService::StoreService(const Surroundings& net, Ledger& ledger, Peers& peers, Routes& routes,
                           History& history, Journal& journal)
    : stores_(std::make_unique<Stores>(net, ledger, peers, routes, history, journal)) {}

StoreService::~StoreService() = default;

void StoreService::recall() {
  Stores& stores = *stores_;
  const store::Parts& parts = stores.parts;
  parts.journal.recall<store::StoreRecord>(
      [&](Uid uid, const store::StoreRecord& record, Memo memo) {
        const store::Name name{uid, record.of_job, record.name, record.job};
        if (stores.rooted.contains(record.store) || stores.rooted_by_name.contains(name)) return;
        stores.add_rooted(name, record.store).recall(record, std::move(memo));
      });
  stores.recall_into_stores<store::CounterRecord>();
  stores.recall_into_stores<store::MemberRecord>();
  stores.recall_into_stores<store::ClientRecord>();
  stores.recall_into_stores<store::ReceiptRecord>();
  stores.recall_into_stores<store::KeyRecord>();
  for (auto& [id, store] : stores.rooted) store.end_recall();

  parts.journal.recall_lost<store::StoreRecord>([&](Uid uid, const store::StoreRecord& record) {
    const store::Name name{uid, record.of_job, record.name, record.job};
    if (stores.rooted_by_name.contains(name) || stores.check_new(name, true)) return;
    parts.io.metrics().stores_lost++;
    parts.io.log(LogLevel::kWarning, "store",
                 fmt::format("{} of uid {} has lost its keys with the journal", name.title(), uid));
    if (name.of_job) return;
    stores.add_rooted(name, parts.scheduler.random() | 1).begin(stores.earlier_leases_end, true);
  });

  std::map<std::pair<Uid, store::ClientId>, store::Party*> parties;
  parts.journal.recall<store::HandleRecord>([&](Uid uid, store::HandleRecord record, Memo memo) {
    store::Session& session =
        stores.session_for({uid, record.of_job, record.name, record.job}, record.root);
    const std::pair key(uid, record.token);
    if (auto* party = session.recall(std::move(record), std::move(memo))) parties[key] = party;
  });
  stores.ties.recall([&](Uid uid, store::ClientId token) { return parties[{uid, token}]; });
}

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
  if (store::Session* session = stores_->session_of(connection)) session->close(connection);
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
  stores_->parts.io.log(LogLevel::kWarning, "nonsense", text);
  on_lost({from, PeerLoss::Kind::kGaveUp, text, stores_->parts.scheduler.now()});
}

void StoreService::on_lost(const PeerLoss& loss) {
  stores_->assembler.forget(loss.peer);
  for (auto& [id, session] : stores_->sessions) {
    if (session.root() == loss.peer) session.on_lost(loss.reason);
  }
  for (auto& [id, store] : stores_->rooted) store.on_lost(loss);
  stores_->ties.on_lost(loss);
}

void StoreService::cancel(const mesh::JobName& name, mesh::JobId job, const Error& error) {
  const store::Name wanted{name.uid, true, store::name_for_job(job, name.job)};
  const auto& index = stores_->sessions_by_name;
  for (auto at = index.lower_bound({wanted, ""}); at != index.end() && !(wanted < at->first.first);
       ++at) {
    stores_->sessions.at(at->second).fail(error);
  }
}

void StoreService::stop() {
  for (auto& [id, session] : stores_->sessions) session.stop();
}

void StoreService::count(Metrics& metrics) const {
  std::set<store::Name> unused;
  for (const auto& [name, id] : stores_->rooted_by_name) {
    const store::RootedStore& store = stores_->rooted.at(id);
    if (store.expired()) continue;
    if (!store.in_use()) unused.insert(name);
    StoreStatus status;
    store.describe(status);
    metrics.stores++;
    metrics.store_keys += status.keys;
    metrics.store_bytes += status.bytes;
  }
  for (const auto& [id, session] : stores_->sessions) {
    if (session.in_use()) unused.erase(session.name());
  }
  metrics.jobs -= unused.size();
  metrics.journal_bytes = stores_->parts.journal.bytes();
}

// A store that is open here and has its root here is listed once.
std::vector<StoreStatus> StoreService::status(Uid asker) const {
  std::vector<StoreStatus> all;
  std::map<store::StoreId, size_t> listed;
  for (const auto& [key, id] : stores_->sessions_by_name) {
    const store::Session& session = stores_->sessions.at(id);
    if (!session.in_use() || !may_see(asker, key.first.uid)) continue;
    if (session.root() == stores_->parts.self.id) listed[session.store()] = all.size();
    all.push_back(session.status());
  }
  for (const auto& [name, id] : stores_->rooted_by_name) {
    const store::RootedStore& store = stores_->rooted.at(id);
    if (store.expired() || !may_see(asker, name.uid)) continue;
    const size_t index = listed.try_emplace(id, all.size()).first->second;
    if (index == all.size()) {
      all.push_back({store.name().shown(), name.uid, name.of_job, stores_->parts.self.name()});
    }
    store.describe(all[index]);
  }
  for (StoreStatus& store : all) hide_secret(store);
  return all;
}

}  // namespace rdzv
