// The C functions of store.h for listeners and connections.
#include "client/library/store/boundary.hpp"
#include "client/library/store/connections.hpp"

struct rdzv_listener : rdzv::store::Listener {
  using Listener::Listener;
};

namespace rdzv::store {
namespace {

// The program may make no other call, so a daemon that has restarted must hear of it now.
void give_up(const Activity* activity, auto end) {
  quietly(activity, [&] {
    if (!activity->ended()) activity->client()->hurry();
    end();
  });
}

}  // namespace
}  // namespace rdzv::store

using namespace rdzv::store;

rdzv_code rdzv_store_listen(rdzv_store* store, const char* name, rdzv_value value, uint32_t backlog,
                            rdzv_listener** listener, rdzv_error** error) {
  constexpr uint32_t kDefaultBacklog = 1024;
  return locked(store, error, [&](Client::Lock& lock) {
    clear_output(listener, "listener");
    auto made = std::make_unique<rdzv_listener>(store->client(), key_from(name, "name"));
    made->listen(lock, value_from(value, *store->client()),
                 backlog != 0 ? backlog : kDefaultBacklog);
    *listener = made.release();
  });
}

rdzv_code rdzv_listener_accept(rdzv_listener* listener, int64_t wait_ms,
                               rdzv_connection** connection, rdzv_error** error) {
  return locked(listener, error, [&](Client::Lock& lock) {
    clear_output(connection, "connection");
    *connection = listener->accept(lock, end_of_wait(wait_ms)).release();
    return *connection != nullptr;
  });
}

int rdzv_listener_fd(rdzv_listener* listener) {
  return descriptor_from(listener, [&] { return listener->descriptor(); });
}

void rdzv_listener_close(rdzv_listener* listener) {
  give_up(listener, [&] { listener->close(); });
}

void rdzv_listener_free(rdzv_listener* listener) {
  give_up(listener, [&] { delete listener; });
}

rdzv_code rdzv_store_connect(rdzv_store* store, const char* name, rdzv_value value,
                             rdzv_connection** connection, rdzv_error** error) {
  rdzv_code code = rdzv_store_start_connect(store, name, value, 0, connection, error);
  if (code != RDZV_OK) return code;
  code = rdzv_connection_wait(*connection, RDZV_REPLIED, RDZV_FOREVER, error);
  if (code != RDZV_OK) rdzv_connection_free(std::exchange(*connection, nullptr));
  return code;
}

rdzv_code rdzv_store_start_connect(rdzv_store* store, const char* name, rdzv_value value,
                                   int64_t timeout_ms, rdzv_connection** connection,
                                   rdzv_error** error) {
  return locked(store, error, [&](Client::Lock& /*lock*/) {
    clear_output(connection, "connection");
    const Client& client = *store->client();
    auto made = std::make_unique<rdzv_connection>(
        store->client(), Connect{key_from(name, "name"), value_from(value, client)},
        timeout_from(timeout_ms, client));
    store->client()->catch_up();
    made->start();
    *connection = made.release();
  });
}

rdzv_code rdzv_connection_wait(rdzv_connection* connection, rdzv_stage stage, int64_t wait_ms,
                               rdzv_error** error) {
  return locked(connection, error, [&](Client::Lock& lock) {
    if (stage < RDZV_REPLIED || stage > RDZV_GONE) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "that is no stage of a connection");
    }
    return connection->wait(lock, stage, end_of_wait(wait_ms));
  });
}

int rdzv_connection_fd(rdzv_connection* connection) {
  return descriptor_from(connection, [&] { return connection->descriptor(); });
}

rdzv_value rdzv_connection_value(const rdzv_connection* connection) {
  rdzv_value value{};
  quietly(connection, [&] { value = connection->value(); });
  return value;
}

const char* rdzv_connection_peer(const rdzv_connection* connection) {
  const char* peer = "";
  quietly(connection, [&] { peer = connection->peer(); });
  return peer;
}

rdzv_gone_cause rdzv_connection_cause(const rdzv_connection* connection) {
  Cause cause = Cause::kNone;
  quietly(connection, [&] { cause = connection->cause(); });
  return static_cast<rdzv_gone_cause>(cause);
}

const char* rdzv_gone_cause_name(rdzv_gone_cause cause) {
  switch (cause) {
    case RDZV_GONE_CLOSED: return "closed";
    case RDZV_GONE_DIED: return "died";
    case RDZV_GONE_HOST_LOST: return "host_lost";
    default: return "";
  }
}

rdzv_code rdzv_connection_reply(rdzv_connection* connection, rdzv_value value, rdzv_error** error) {
  return locked(connection, error, [&](Client::Lock& lock) {
    connection->reply(lock, value_from(value, *connection->client()));
  });
}

rdzv_code rdzv_connection_confirm(rdzv_connection* connection, rdzv_error** error) {
  return locked(connection, error, [&](Client::Lock& lock) { connection->confirm(lock); });
}

void rdzv_connection_close(rdzv_connection* connection, const char* reason) {
  give_up(connection, [&] { connection->close(reason != nullptr ? reason : ""); });
}

void rdzv_connection_free(rdzv_connection* connection) {
  give_up(connection, [&] { delete connection; });
}
