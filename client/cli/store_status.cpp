#include "client/cli/store_status.hpp"

#include "client/cli/output.hpp"
#include "common/json.hpp"

namespace rdzv::cli {
namespace {

// What only the root knows.
std::string at_root(const StoreStatus& store, uint64_t count, const char* elsewhere) {
  return store.rooted ? std::to_string(count) : elsewhere;
}

}  // namespace

std::string store_json(const StoreStatus& store) {
  const auto count = [&](uint64_t value) { return at_root(store, value, "null"); };
  return json::object({{"name", json::string(store.name)},
                       {"uid", std::to_string(store.uid)},
                       {"of_job", store.of_job ? "true" : "false"},
                       {"root", json::string(store.root)},
                       {"handles", std::to_string(store.handles)},
                       {"cached", std::to_string(store.cached)},
                       {"hosts", count(store.hosts)},
                       {"keys", count(store.keys)},
                       {"owned", count(store.owned)},
                       {"bytes", count(store.bytes)},
                       {"revision", count(store.revision)},
                       {"watchers", count(store.watchers)},
                       {"connections", count(store.connections)},
                       {"reads", count(store.reads)},
                       {"detail", json::string(store.detail)},
                       {"protected", store.has_secret ? "true" : "false"}});
}

void print_stores(const std::vector<StoreStatus>& stores) {
  if (stores.empty()) return;
  std::vector<std::vector<std::string>> rows{{"STORE", "UID", "ROOT", "HANDLES", "HOSTS", "KEYS",
                                              "OWNED", "BYTES", "WATCHERS", "CONNECTIONS",
                                              "DETAIL"}};
  for (const StoreStatus& store : stores) {
    const auto count = [&](uint64_t value) { return at_root(store, value, "-"); };
    rows.push_back({store.has_secret ? store.name + " (protected)" : store.name,
                    std::to_string(store.uid), store.root, std::to_string(store.handles),
                    count(store.hosts), count(store.keys), count(store.owned), count(store.bytes),
                    count(store.watchers), count(store.connections), store.detail});
  }
  print_table(std::move(rows));
  print("\n");
}

}  // namespace rdzv::cli
