// The commands "accept" and "connect": the two sides of one connection by name.
#include <fmt/core.h>

#include "client/cli/output.hpp"
#include "client/cli/store_options.hpp"
#include "common/text.hpp"
#include "proto/job.hpp"

namespace rdzv::cli {
namespace {

struct ConnectArguments : StoreOptions {
  std::string name;
};

int accept_one(const ConnectArguments& arguments) {
  const rdma_rendezvous::Value value = read_value(arguments);
  rdma_rendezvous::Store store = open_store(arguments);
  const Time deadline = monotonic_now() + store.timeout();
  rdma_rendezvous::Listener listener = store.listen(arguments.name);
  while (true) {
    const int64_t left = std::max<int64_t>(to_ms(deadline - monotonic_now()), 0);
    auto connection = listener.accept(std::chrono::milliseconds(left));
    if (!connection) {
      const std::string_view hint = rdzv_store_hint(store.get());
      throw Error(RDZV_TIMEOUT,
                  fmt::format("nobody connected to {} within {}{}{}", quote(arguments.name),
                              format_duration(store.timeout()), hint.empty() ? "" : ". ", hint));
    }
    try {
      connection->reply(value);
    } catch (const rdma_rendezvous::Error& error) {
      if (error.code() == RDZV_PEER_FAILED) continue;
      throw;
    }
    print(value_json(connection->value()) + '\n');
    return 0;
  }
}

int connect_once(const ConnectArguments& arguments) {
  const rdma_rendezvous::Value value = read_value(arguments);
  print(value_json(open_store(arguments).connect(arguments.name, value).value()) + '\n');
  return 0;
}

void declare_name(Parser& parser, ConnectArguments& arguments) {
  parser.text({"name", "NAME", "The listener's name, which is a key of the store", true},
              arguments.name);
  declare_store_options(parser, arguments);
}

void declare_accept(Parser& parser, ConnectArguments& arguments) {
  parser.describe(
      "Listen under a name, swap payloads with the first to connect, and print theirs",
      R"(  rdma-rendezvous accept servers/a --data '{"qpn":17}' --store cache --root node1)");
  declare_name(parser, arguments);
}

void declare_connect(Parser& parser, ConnectArguments& arguments) {
  parser.describe(
      "Swap payloads with whoever listens under a name, and print theirs",
      R"(  rdma-rendezvous connect servers/a --data '{"qpn":18}' --store cache --root node1)");
  declare_name(parser, arguments);
}

const Registration kAccept("accept", declare_accept, accept_one);
const Registration kConnect("connect", declare_connect, connect_once);

}  // namespace
}  // namespace rdzv::cli
