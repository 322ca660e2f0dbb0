// The C functions of store.h that read, write and watch keys.
#include <algorithm>
#include <span>

#include "client/library/store/boundary.hpp"
#include "client/library/store/watcher.hpp"

struct rdzv_watch : rdzv::store::Watcher {
  using Watcher::Watcher;
};

namespace rdzv::store {
namespace {

rdzv_store_request request_for(rdzv_store_operation operation, const rdzv_entry& entry) {
  return {.entries = &entry, .count = 1, .operation = operation};
}

// `use` gets the result.
rdzv_code run(rdzv_store* store, const rdzv_store_request& request, rdzv_error** error, auto use) {
  return locked(store, error,
                [&](Client::Lock& lock) { use(make_call(store->client(), request)->run(lock)); });
}

rdzv_code read_keys(rdzv_store* store, rdzv_store_operation operation, const char* const* keys,
                    size_t count, rdzv_error** error, auto use) {
  return locked(store, error, [&](Client::Lock& lock) {
    if (count > 0) require_pointer(static_cast<const void*>(keys), "keys");
    std::vector<rdzv_entry> entries;
    entries.reserve(count);
    for (const char* key : std::span(keys, count)) entries.push_back({key});
    const rdzv_store_request request{
        .entries = entries.data(), .count = count, .operation = operation};
    use(make_call(store->client(), request)->run(lock));
  });
}

auto give_to(rdzv_entries** result) {
  if (result != nullptr) *result = nullptr;
  return [result](Entries found) {
    if (result != nullptr) *result = new rdzv_entries(std::move(found));
  };
}

void ignore(const Entries& /*found*/) {}

}  // namespace
}  // namespace rdzv::store

using namespace rdzv::store;

rdzv_code rdzv_store_set(rdzv_store* store, const char* key, rdzv_value value, uint64_t flags,
                         uint64_t* revision, rdzv_error** error) {
  const rdzv_entry entry{key, value};
  rdzv_store_request request = request_for(RDZV_STORE_SET, entry);
  request.flags = flags;
  return run(store, request, error, [&](const Entries& found) {
    if (revision != nullptr) *revision = found.entries[0].revision;
  });
}

rdzv_code rdzv_store_set_many(rdzv_store* store, const rdzv_entry* entries, size_t count,
                              uint64_t flags, rdzv_error** error) {
  return run(store,
             {.entries = entries, .count = count, .flags = flags, .operation = RDZV_STORE_SET},
             error, ignore);
}

rdzv_code rdzv_store_get(rdzv_store* store, const char* key, rdzv_entries** result,
                         rdzv_error** error) {
  return run(store, request_for(RDZV_STORE_GET, {key}), error, give_to(result));
}

rdzv_code rdzv_store_get_many(rdzv_store* store, const char* const* keys, size_t count,
                              rdzv_entries** result, rdzv_error** error) {
  return read_keys(store, RDZV_STORE_GET, keys, count, error, give_to(result));
}

rdzv_code rdzv_store_check(rdzv_store* store, const char* const* keys, size_t count, int* all,
                           rdzv_error** error) {
  return read_keys(store, RDZV_STORE_CHECK, keys, count, error, [&](const Entries& found) {
    if (all != nullptr) *all = std::ranges::count(found.entries, 0, &Entry::revision) == 0 ? 1 : 0;
  });
}

rdzv_code rdzv_store_add(rdzv_store* store, const char* key, int64_t amount, int64_t* sum,
                         rdzv_error** error) {
  const rdzv_entry entry{key};
  rdzv_store_request request = request_for(RDZV_STORE_ADD, entry);
  request.amount = amount;
  return run(store, request, error, [&](const Entries& found) {
    if (sum != nullptr) *sum = std::stoll(std::string(found.entries[0].value.data.view()));
  });
}

rdzv_code rdzv_store_append(rdzv_store* store, const char* key, const void* data, size_t size,
                            rdzv_error** error) {
  return run(store, request_for(RDZV_STORE_APPEND, {key, {RDZV_BYTES, data, size}}), error, ignore);
}

rdzv_code rdzv_store_compare_set(rdzv_store* store, const char* key, rdzv_value expected,
                                 rdzv_value value, rdzv_entries** result, rdzv_error** error) {
  const rdzv_entry entry{key, value};
  rdzv_store_request request = request_for(RDZV_STORE_COMPARE_SET, entry);
  request.expected = expected;
  return run(store, request, error, give_to(result));
}

rdzv_code rdzv_store_set_if(rdzv_store* store, const char* key, const rdzv_value* expected,
                            rdzv_value value, uint64_t flags, int* wrote, rdzv_error** error) {
  const rdzv_entry entry{key, value};
  rdzv_store_request request = request_for(RDZV_STORE_SET_IF, entry);
  request.flags = flags | (expected == nullptr ? RDZV_IF_ABSENT : 0);
  if (expected != nullptr) request.expected = *expected;
  return run(store, request, error, [&](const Entries& found) {
    if (wrote != nullptr) *wrote = found.wrote ? 1 : 0;
  });
}

rdzv_code rdzv_store_drop(rdzv_store* store, rdzv_error** error) {
  return run(store, {.operation = RDZV_STORE_DROP}, error, ignore);
}

rdzv_code rdzv_store_delete(rdzv_store* store, const char* key, int* existed, rdzv_error** error) {
  return run(store, request_for(RDZV_STORE_DELETE, {key}), error, [&](const Entries& found) {
    if (existed != nullptr) *existed = found.entries[0].revision != 0 ? 1 : 0;
  });
}

rdzv_code rdzv_store_list(rdzv_store* store, const char* prefix, rdzv_entries** result,
                          rdzv_error** error) {
  return run(store, request_for(RDZV_STORE_LIST, {prefix}), error, give_to(result));
}

size_t rdzv_entries_count(const rdzv_entries* entries) {
  return entries != nullptr ? entries->entries.size() : 0;
}

rdzv_entry rdzv_entries_at(const rdzv_entries* entries, size_t index) {
  if (index >= rdzv_entries_count(entries)) return {};
  const Entry& entry = entries->entries[index];
  const std::string& data = entries->values[index];
  return {
      entry.key.c_str(),
      {entry.value.kind == rdzv::Kind::kJson ? RDZV_JSON : RDZV_BYTES, data.data(), data.size()},
      entry.revision,
      entry.owned_since,
      static_cast<rdzv_change>(entry.change)};
}

int rdzv_entries_wrote(const rdzv_entries* entries) {
  return entries != nullptr && entries->wrote ? 1 : 0;
}

void rdzv_entries_free(rdzv_entries* entries) { delete entries; }

rdzv_code rdzv_store_start(rdzv_store* store, const rdzv_store_request* request,
                           rdzv_store_call** call, rdzv_error** error) {
  return locked(store, error, [&](Client::Lock& /*lock*/) {
    clear_output(call, "call");
    std::unique_ptr<Call> made = make_call(store->client(), read_request(request));
    made->start();
    *call = new rdzv_store_call{std::move(made)};
    (*call)->call->set_handle(*call);
  });
}

rdzv_code rdzv_store_call_wait(rdzv_store_call* call, int64_t wait_ms, rdzv_entries** result,
                               rdzv_error** error) {
  const auto give = give_to(result);
  return locked(call, error, [&](Client::Lock& lock) {
    std::optional<Entries> found = call->call->wait(lock, end_of_wait(wait_ms));
    if (found) give(std::move(*found));
    return found.has_value();
  });
}

int rdzv_store_call_fd(rdzv_store_call* call) {
  return descriptor_from(call, [&] { return call->call->descriptor(); });
}

void rdzv_store_call_free(rdzv_store_call* call) {
  quietly(call, [&] { delete call; });
}

rdzv_code rdzv_store_watch(rdzv_store* store, const char* prefix, rdzv_watch** watch,
                           rdzv_error** error) {
  return locked(store, error, [&](Client::Lock& lock) {
    clear_output(watch, "watch");
    auto made = std::make_unique<rdzv_watch>(store->client(), key_from(prefix, "prefix"));
    made->establish(lock);
    *watch = made.release();
  });
}

rdzv_code rdzv_watch_next(rdzv_watch* watch, int64_t wait_ms, rdzv_entries** changes,
                          rdzv_error** error) {
  return locked(watch, error, [&](Client::Lock& lock) {
    clear_output(changes, "changes");
    std::vector<Entry> found = watch->next(lock, end_of_wait(wait_ms));
    if (!found.empty()) *changes = new rdzv_entries({std::move(found)});
    return *changes != nullptr;
  });
}

int rdzv_watch_fd(rdzv_watch* watch) {
  return descriptor_from(watch, [&] { return watch->descriptor(); });
}

void rdzv_watch_close(rdzv_watch* watch) {
  quietly(watch, [&] { watch->end(rdzv::Error(RDZV_CANCELLED, "the watch has been closed")); });
}

void rdzv_watch_free(rdzv_watch* watch) {
  quietly(watch, [&] { delete watch; });
}
