// The C++ face of store.h, whose rules on threads, fork and failure hold here too. It needs C++17.
//
//   rdma_rendezvous::Store store("cache", "node1");
//   store.set_owned("servers/a", my_endpoint);  // gone when this process is
//   auto theirs = store.get<Endpoint>("servers/b");
#pragma once

#include <rdma_rendezvous/store.h>

#include <algorithm>
#include <rdma_rendezvous/rendezvous.hpp>

namespace rdma_rendezvous {
inline namespace v1_2 {

// See rdzv_store_options. What is left empty comes from the environment.
struct StoreOptions {
  std::string name{};
  std::string root{};
  std::string socket{};
  std::chrono::milliseconds timeout{};
  std::optional<std::string> secret{};
};

// Bytes or JSON text, as a key or a connection holds it.
struct Value {
  rdzv_kind kind = RDZV_BYTES;
  std::string data{};

  template <class T>
  static Value of(const T& value) {
    if constexpr (std::is_same_v<T, Value>) {
      return value;
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return {RDZV_BYTES, std::string(std::string_view(value))};
    } else {
      return {Codec<T>::kind, Codec<T>::encode(value)};
    }
  }
  static Value from_c(const rdzv_value& value) {
    const auto* first = static_cast<const char*>(value.data);
    return {value.kind, {first, first + value.size}};
  }
  // It points into this object.
  rdzv_value to_c() const { return {kind, data.data(), data.size()}; }

  // Throws MISMATCH, in which it is called `what`, if it is no T.
  template <class T>
  T as(const std::string& what = "the value") const {
    try {
      if (kind != Codec<T>::kind && !std::is_same_v<T, std::string>) {
        throw std::invalid_argument(kind == RDZV_JSON ? "it is JSON, not bytes"
                                                      : "it is bytes, not JSON");
      }
      return Codec<T>::decode(data);
    } catch (const std::exception& cause) {
      throw Error(RDZV_MISMATCH, "cannot decode " + what + ": " + cause.what());
    }
  }
};

// See rdzv_entry.
struct Entry {
  std::string key{};
  Value value{};
  uint64_t revision = 0;
  uint64_t owned_since = 0;
  rdzv_change change = RDZV_PUT;

  template <class T>
  T as() const {
    return value.as<T>("the value of \"" + key + '"');
  }
};

namespace store_detail {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// C would end it at a NUL, and so take two keys for one.
inline const char* c_key(const std::string& key) {
  if (key.find('\0') == std::string::npos) return key.c_str();
  throw Error(RDZV_INVALID_ARGUMENT, "a key or a store's name cannot hold a NUL");
}

inline std::vector<Entry> take(rdzv_entries* entries) {
  const Owned<rdzv_entries> owner(entries, rdzv_entries_free);
  std::vector<Entry> all(rdzv_entries_count(entries));
  for (size_t i = 0; i < all.size(); i++) {
    const rdzv_entry entry = rdzv_entries_at(entries, i);
    all[i] = {entry.key, Value::from_c(entry.value), entry.revision, entry.owned_since,
              entry.change};
  }
  return all;
}

// What set_if compares with; nothing if the key must be absent.
inline std::optional<Value> expectation(std::nullopt_t /*absent*/) { return std::nullopt; }
template <class T>
std::optional<Value> expectation(const T& expected) {
  static_assert(!std::is_null_pointer_v<T>, "for an absent key, give std::nullopt");
  return Value::of(expected);
}
template <class T>
std::optional<Value> expectation(const std::optional<T>& expected) {
  return expected ? expectation(*expected) : std::nullopt;
}

inline int checked(int descriptor) {
  if (descriptor >= 0) return descriptor;
  throw Error(RDZV_IO, "cannot make a descriptor: " + std::generic_category().message(errno));
}

}  // namespace store_detail

// See rdzv_store_watch.
class Watch {
 public:
  explicit Watch(rdzv_watch* owned) : watch_(owned, rdzv_watch_free) {}

  // The changes that have come. None only if `wait` has passed.
  std::vector<Entry> next(std::chrono::milliseconds wait = kForever) {
    rdzv_entries* changes = nullptr;
    detail::call(rdzv_watch_next, get(), wait.count(), &changes);
    return store_detail::take(changes);
  }
  int fd() { return store_detail::checked(rdzv_watch_fd(get())); }
  void close() noexcept { rdzv_watch_close(get()); }
  rdzv_watch* get() const { return watch_.get(); }

 private:
  store_detail::Owned<rdzv_watch> watch_;
};

// Two parties that have met by name. Destroying it tells the other that this one has gone.
class Connection {
 public:
  explicit Connection(rdzv_connection* owned) : connection_(owned, rdzv_connection_free) {}

  // The other side's payload.
  Value value() const { return Value::from_c(rdzv_connection_value(get())); }
  std::string peer() const { return rdzv_connection_peer(get()); }

  template <class T>
  void reply(const T& value) {
    detail::call(rdzv_connection_reply, get(), Value::of(value).to_c());
  }
  void confirm() { detail::call(rdzv_connection_confirm, get()); }

  // Whether it has reached `stage` within `wait`. Throws if it has ended short of that.
  bool wait_for(rdzv_stage stage, std::chrono::milliseconds wait = kForever) {
    return detail::call(rdzv_connection_wait, get(), stage, wait.count()) == RDZV_OK;
  }
  bool gone() { return wait_for(RDZV_GONE, {}); }
  // Why it is gone, or RDZV_NOT_GONE.
  rdzv_gone_cause cause() { return gone() ? rdzv_connection_cause(get()) : RDZV_NOT_GONE; }

  int fd() { return store_detail::checked(rdzv_connection_fd(get())); }
  void close(const std::string& reason = {}) noexcept {
    rdzv_connection_close(get(), reason.c_str());
  }
  rdzv_connection* get() const { return connection_.get(); }

 private:
  store_detail::Owned<rdzv_connection> connection_;
};

// Destroying it gives up the name.
class Listener {
 public:
  explicit Listener(rdzv_listener* owned) : listener_(owned, rdzv_listener_free) {}

  Connection accept() { return *accept(kForever); }
  // Nothing if `wait` has passed.
  std::optional<Connection> accept(std::chrono::milliseconds wait) {
    rdzv_connection* connection = nullptr;
    if (detail::call(rdzv_listener_accept, get(), wait.count(), &connection) == RDZV_PENDING) {
      return std::nullopt;
    }
    return Connection(connection);
  }
  int fd() { return store_detail::checked(rdzv_listener_fd(get())); }
  void close() noexcept { rdzv_listener_close(get()); }
  rdzv_listener* get() const { return listener_.get(); }

 private:
  store_detail::Owned<rdzv_listener> listener_;
};

// A handle on a store. Destroying it closes all that came from it.
class Store {
 public:
  explicit Store(const StoreOptions& options) {
    const auto text = [](const std::string& s) {
      return s.empty() ? nullptr : store_detail::c_key(s);
    };
    rdzv_store_options c = RDZV_STORE_OPTIONS_INIT;
    c.name = text(options.name);
    c.root = text(options.root);
    c.socket = text(options.socket);
    c.timeout_ms = options.timeout.count();
    c.secret = option_detail::c_secret(options.secret);
    rdzv_store* store = nullptr;
    detail::call(rdzv_store_open, &c, &store);
    store_.reset(store);
  }
  explicit Store(const std::string& name, const std::string& root = {})
      : Store(StoreOptions{name, root}) {}
  // See Job::store.
  explicit Store(Job& job) {
    rdzv_store* store = nullptr;
    detail::call(rdzv_job_store, job.get(), &store);
    store_.reset(store);
  }

  std::string name() const { return rdzv_store_name(get()); }
  std::chrono::milliseconds timeout() const {
    return std::chrono::milliseconds(rdzv_store_timeout_ms(get()));
  }
  void set_timeout(std::chrono::milliseconds timeout) {
    rdzv_store_set_timeout_ms(get(), timeout.count());
  }
  rdzv_store* get() const { return store_.get(); }

  // These return the write's revision.
  template <class T>
  uint64_t set(const std::string& key, const T& value, uint64_t flags = 0) {
    uint64_t revision = 0;
    detail::call(rdzv_store_set, get(), store_detail::c_key(key), Value::of(value).to_c(), flags,
                 &revision);
    return revision;
  }
  template <class T>
  uint64_t set_owned(const std::string& key, const T& value) {
    return set(key, value, RDZV_OWNED);
  }

  // All or none.
  template <class T>
  void set_many(const std::map<std::string, T>& values, uint64_t flags = 0) {
    std::vector<Value> encoded;
    std::vector<rdzv_entry> entries;
    encoded.reserve(values.size());
    entries.reserve(values.size());
    for (const auto& [key, value] : values) {
      encoded.push_back(Value::of(value));
      entries.push_back({store_detail::c_key(key), encoded.back().to_c(), 0, 0, RDZV_PUT});
    }
    detail::call(rdzv_store_set_many, get(), entries.data(), entries.size(), flags);
  }

  // These wait until the keys exist.
  template <class T>
  T get(const std::string& key) {
    return entry(key).as<T>();
  }
  Entry entry(const std::string& key) {
    rdzv_entries* result = nullptr;
    detail::call(rdzv_store_get, get(), store_detail::c_key(key), &result);
    return std::move(store_detail::take(result)[0]);
  }
  std::vector<Entry> get_many(const std::vector<std::string>& keys) {
    return run(RDZV_STORE_GET, keys);
  }
  void wait(const std::vector<std::string>& keys, std::chrono::milliseconds timeout = {}) {
    run(RDZV_STORE_WAIT, keys, timeout);
  }

  bool check(const std::vector<std::string>& keys) {
    const std::vector<Entry> found = run(RDZV_STORE_CHECK, keys);
    return std::all_of(found.begin(), found.end(), [](auto& each) { return each.revision != 0; });
  }

  int64_t add(const std::string& key, int64_t amount) {
    int64_t sum = 0;
    detail::call(rdzv_store_add, get(), store_detail::c_key(key), amount, &sum);
    return sum;
  }
  void append(const std::string& key, std::string_view bytes) {
    detail::call(rdzv_store_append, get(), store_detail::c_key(key), bytes.data(), bytes.size());
  }
  // Whether it wrote. With std::nullopt or an empty std::optional, the key must be absent. See
  // rdzv_store_set_if.
  template <class Expected, class T>
  bool set_if(const std::string& key, const Expected& expected, const T& value,
              uint64_t flags = 0) {
    const std::optional<Value> wanted = store_detail::expectation(expected);
    const rdzv_value c_wanted = wanted ? wanted->to_c() : rdzv_value{};
    int wrote = 0;
    detail::call(rdzv_store_set_if, get(), store_detail::c_key(key), wanted ? &c_wanted : nullptr,
                 Value::of(value).to_c(), flags, &wrote);
    return wrote != 0;
  }
  // See rdzv_store_compare_set.
  template <class Expected, class T>
  Entry compare_set(const std::string& key, const Expected& expected, const T& value) {
    rdzv_entries* result = nullptr;
    detail::call(rdzv_store_compare_set, get(), store_detail::c_key(key),
                 Value::of(expected).to_c(), Value::of(value).to_c(), &result);
    return std::move(store_detail::take(result)[0]);
  }
  // Whether it existed.
  bool erase(const std::string& key) { return run(RDZV_STORE_DELETE, {key})[0].revision != 0; }

  std::vector<Entry> list(const std::string& prefix = {}) { return run(RDZV_STORE_LIST, {prefix}); }
  std::vector<std::string> keys(const std::string& prefix = {}) {
    std::vector<std::string> all;
    for (Entry& each : run(RDZV_STORE_KEYS, {prefix})) all.push_back(std::move(each.key));
    return all;
  }

  Watch watch(const std::string& prefix = {}) {
    rdzv_watch* made = nullptr;
    detail::call(rdzv_store_watch, get(), store_detail::c_key(prefix), &made);
    return Watch(made);
  }

  template <class T = Json>
  Listener listen(const std::string& name, const T& value = Json{"null"}, uint32_t backlog = 0) {
    rdzv_listener* listener = nullptr;
    detail::call(rdzv_store_listen, get(), store_detail::c_key(name), Value::of(value).to_c(),
                 backlog, &listener);
    return Listener(listener);
  }
  template <class T>
  Connection connect(const std::string& name, const T& value) {
    Connection connection = start_connect(name, value);
    connection.wait_for(RDZV_REPLIED);
    return connection;
  }
  // Wait for RDZV_REPLIED next.
  template <class T>
  Connection start_connect(const std::string& name, const T& value) {
    rdzv_connection* connection = nullptr;
    detail::call(rdzv_store_start_connect, get(), store_detail::c_key(name),
                 Value::of(value).to_c(), 0, &connection);
    return Connection(connection);
  }

  // See rdzv_store_poll. False if `wait` has passed.
  bool poll(std::chrono::milliseconds wait) {
    return detail::call(rdzv_store_poll, get(), wait.count()) == RDZV_OK;
  }
  int fd() { return store_detail::checked(rdzv_store_fd(get())); }
  void close() noexcept { rdzv_store_close(get()); }
  // Ends the store for everybody. See rdzv_store_drop.
  void drop() { detail::call(rdzv_store_drop, get()); }

 private:
  std::vector<Entry> run(rdzv_store_operation operation, const std::vector<std::string>& keys,
                         std::chrono::milliseconds timeout = {}) {
    std::vector<rdzv_entry> entries(keys.size());
    for (size_t i = 0; i < keys.size(); i++) entries[i].key = store_detail::c_key(keys[i]);
    const rdzv_store_request request{sizeof request,  entries.data(), entries.size(), 0, {}, 0,
                                     timeout.count(), operation};
    rdzv_store_call* call = nullptr;
    detail::call(rdzv_store_start, get(), &request, &call);
    const store_detail::Owned<rdzv_store_call> owner(call, rdzv_store_call_free);
    rdzv_entries* result = nullptr;
    detail::call(rdzv_store_call_wait, call, RDZV_FOREVER, &result);
    return store_detail::take(result);
  }

  store_detail::Owned<rdzv_store> store_{nullptr, rdzv_store_free};
};

inline Store Job::store() { return Store(*this); }

}  // namespace v1_2
}  // namespace rdma_rendezvous
