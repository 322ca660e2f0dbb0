// What the C functions of store.h share: their handles, and the checks on their arguments.
// Everything here that takes a caller's value throws Error.
#pragma once

#include <rdma_rendezvous/store.h>

#include <cerrno>

#include "client/library/arguments.hpp"
#include "client/library/guarded.hpp"
#include "client/library/store/calls.hpp"

struct rdzv_store {
  std::shared_ptr<rdzv::store::Client> shared;
  const std::shared_ptr<rdzv::store::Client>& client() const { return shared; }
};

struct rdzv_store_call {
  std::unique_ptr<rdzv::store::Call> call;
  const std::shared_ptr<rdzv::store::Client>& client() const { return call->client(); }
};

struct rdzv_entries {
  explicit rdzv_entries(rdzv::store::Entries found);

  std::vector<rdzv::store::Entry> entries;  // without their bytes
  std::vector<std::string> values;
  bool wrote;
};

namespace rdzv::store {

// Sends the request to open, but does not wait for the answer.
std::shared_ptr<Client> connect(Open open, const std::string& socket, Duration timeout,
                                StoreId known = 0);
void wait_until_open(const std::shared_ptr<Client>& client);

std::string key_from(const char* key, const char* name = "key");
Value value_from(const rdzv_value& value, const Client& client);
Time end_of_wait(int64_t wait_ms);
Duration timeout_from(int64_t timeout_ms, const Client& client);
// This release's struct, from that of a caller built against any release.
rdzv_store_options read_options(const rdzv_store_options* given);
rdzv_store_request read_request(const rdzv_store_request* given);
// It has yet to be started.
std::unique_ptr<Call> make_call(const std::shared_ptr<Client>& client,
                                const rdzv_store_request& request);

// Runs a C function's body with the lock of the store that `object` belongs to.
rdzv_code locked(const auto* object, rdzv_error** error, auto body) {
  return guarded(error, [&] {
    if (object == nullptr) throw Error(RDZV_INVALID_ARGUMENT, "the first argument is NULL");
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the body may free the object
    const std::shared_ptr<Client> client = object->client();
    Client::Lock lock(*client);
    if constexpr (std::is_void_v<decltype(body(lock))>) {
      body(lock);
      return RDZV_OK;
    } else {
      return body(lock) ? RDZV_OK : RDZV_PENDING;
    }
  });
}

// The same for a function that cannot fail.
void quietly(const auto* object, auto body) {
  if (object != nullptr) locked(object, nullptr, [&](Client::Lock& /*lock*/) { body(); });
}

int descriptor_from(const auto* object, auto make) {
  int descriptor = -1;
  int cause = 0;
  const rdzv_code code = locked(object, nullptr, [&](Client::Lock& /*lock*/) {
    descriptor = make();
    cause = errno;
  });
  if (descriptor < 0) errno = code == RDZV_OK ? cause : (code == RDZV_IO ? EMFILE : EINVAL);
  return descriptor;
}

template <class Object>
void clear_output(Object** output, const char* name) {
  require_pointer(static_cast<const void*>(output), name);
  *output = nullptr;
}

}  // namespace rdzv::store
