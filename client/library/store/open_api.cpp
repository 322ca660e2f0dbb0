// The C functions of store.h that open and close a store.
#include <cstdlib>

#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"
#include "client/launch/job_plan.hpp"
#include "client/launch/own_variables.hpp"
#include "client/library/store/boundary.hpp"

namespace rdzv::store {
namespace {

Given option_or_variable(const char* value, const char* option, const char* name) {
  if (value != nullptr && *value != '\0') return {value, option};
  return variable(without_stale_variables(std::getenv), name);
}

Duration timeout_of(const rdzv_store_options& options) {
  if (options.timeout_ms < 0) throw Error(RDZV_INVALID_ARGUMENT, "a timeout cannot be negative");
  if (options.timeout_ms > 0) return from_ms(options.timeout_ms);
  const Given given = variable(std::getenv, "RDMA_RENDEZVOUS_TIMEOUT");
  try {
    return given ? parse_duration(given.value) : kDefaultTimeout;
  } catch (const ParseError& error) {
    throw Error(RDZV_INVALID_ARGUMENT, given.source + ": " + error.what());
  }
}

}  // namespace
}  // namespace rdzv::store

using namespace rdzv::store;

rdzv_code rdzv_store_open(const rdzv_store_options* options, rdzv_store** store,
                          rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    clear_output(store, "store");
    const rdzv_store_options given = read_options(options);
    Open open{option_or_variable(given.name, "name", "RDMA_RENDEZVOUS_STORE").value};
    if (open.name.empty()) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT,
                        "a store needs a name: give one, or set RDMA_RENDEZVOUS_STORE");
    }
    open.name = rdzv::name_with_secret(open.name, rdzv::secret_digest(given.secret, std::getenv));
    if (const auto root = option_or_variable(given.root, "root", "RDMA_RENDEZVOUS_ROOT")) {
      open.root = rdzv::read_host(root);
    } else {
      const rdzv::MeshRank launch = rdzv::root_of_launch(std::getenv);
      open.launch_root = launch.root;
      open.spans_hosts = launch.fallback == rdzv::RootFallback::kDefaultOnly;
    }
    const auto client =
        connect(std::move(open), rdzv::choose_socket(given.socket, std::getenv), timeout_of(given));
    if ((given.flags & RDZV_STORE_NO_WAIT) == 0) wait_until_open(client);
    *store = new rdzv_store{client};
    return RDZV_OK;
  });
}

void rdzv_store_close(rdzv_store* store) {
  if (store == nullptr) return;
  locked(store, nullptr, [&](Client::Lock& lock) { store->client()->close(lock); });
}

void rdzv_store_free(rdzv_store* store) {
  rdzv_store_close(store);
  quietly(store, [&] { delete store; });
}

const char* rdzv_store_name(const rdzv_store* store) { return store->client()->name().c_str(); }

int64_t rdzv_store_timeout_ms(const rdzv_store* store) {
  int64_t timeout_ms = 0;
  quietly(store, [&] { timeout_ms = rdzv::to_ms(store->client()->timeout()); });
  return timeout_ms;
}

void rdzv_store_set_timeout_ms(rdzv_store* store, int64_t timeout_ms) {
  quietly(store,
          [&] { store->client()->set_timeout(rdzv::from_ms(std::max<int64_t>(timeout_ms, 1))); });
}

rdzv_code rdzv_store_poll(rdzv_store* store, int64_t wait_ms, rdzv_error** error) {
  return locked(store, error, [&](Client::Lock& lock) {
    return store->client()->poll(lock, end_of_wait(wait_ms));
  });
}

int rdzv_store_fd(rdzv_store* store) {
  return descriptor_from(store, [&] { return store->client()->descriptor(); });
}

int rdzv_store_news_fd(rdzv_store* store) {
  return descriptor_from(store, [&] { return store->client()->news_descriptor(); });
}

rdzv_code rdzv_store_news(rdzv_store* store, const void** objects, size_t* count,
                          rdzv_error** error) {
  return locked(store, error, [&](Client::Lock& /*lock*/) {
    rdzv::require_pointer(count, "count");
    if (*count > 0) rdzv::require_pointer(static_cast<const void*>(objects), "objects");
    *count = store->client()->take_news(store, {objects, std::exchange(*count, 0)});
  });
}

const char* rdzv_store_hint(const rdzv_store* store) {
  const char* hint = "";
  quietly(store, [&] { hint = store->client()->hint(); });
  return hint;
}
