#include "client/cli/store_options.hpp"

#include <cstdlib>

#include "client/cli/secret_option.hpp"
#include "client/launch/environment.hpp"
#include "common/json.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {

void declare_store_options(Parser& parser, StoreOptions& options) {
  declare_payload_options(parser, options.payload);
  parser.text({"--store", "NAME", "The store's name (RDMA_RENDEZVOUS_STORE)"}, options.store.name);
  parser.text({"--root", "HOST[:PORT]", "The daemon that keeps it (RDMA_RENDEZVOUS_ROOT)"},
              options.store.root);
  declare_secret_option(parser, options.store.secret);
  parser.duration(
      {"--timeout", "DURATION", "Such as 500ms or 2m (RDMA_RENDEZVOUS_TIMEOUT, or 60s)"},
      options.store.timeout);
  declare_daemon_options(parser, options);
}

rdma_rendezvous::Value read_value(const StoreOptions& options) {
  return {options.payload.bytes ? RDZV_BYTES : RDZV_JSON,
          read_payload(options.payload, options.socket)};
}

rdma_rendezvous::Store open_store(const StoreOptions& options) {
  if (options.store.name.empty() && !variable(std::getenv, "RDMA_RENDEZVOUS_STORE")) {
    throw Error(RDZV_INVALID_ARGUMENT, "give --store NAME, or set RDMA_RENDEZVOUS_STORE");
  }
  rdma_rendezvous::StoreOptions store = options.store;
  store.socket = options.socket;
  return rdma_rendezvous::Store(store);
}

// Only the writer's library has checked that it is JSON.
std::string value_json(const rdma_rendezvous::Value& value) {
  try {
    if (value.kind == RDZV_JSON) json::validate(value.data, kDeepestJson);
  } catch (const json::SyntaxError&) {
    return payload_json(false, value.data);
  }
  return value.kind == RDZV_JSON ? json::minify(value.data) : payload_json(false, value.data);
}

}  // namespace rdzv::cli
