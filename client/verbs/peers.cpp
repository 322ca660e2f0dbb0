#include "client/verbs/peers.hpp"

#include <poll.h>

#include "client/verbs/allocation.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/regions.hpp"
#include "common/text.hpp"

namespace rdzv::verbs {
namespace {

using rdma_rendezvous::detail::call;

constexpr size_t kMostUnconfirmed = 1024;
// A listener's descriptor wakes for whatever comes to its store, unless another thread reads that
// first. Looking again this often saves a descriptor for each peer.
constexpr Duration kLookAgain = 20ms;

void check_for_peers(const rdzv_verbs_options& options, const ibv_pd* pd) {
  if (options.peers != nullptr || options.rails > 1 || (options.flags & RDZV_VERBS_PROVE) != 0) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "the options peers, rails and prove are only for connect_all");
  }
  check_options(options, pd);
}

rdzv_value c_value(const rdma_rendezvous::Json& json) {
  return {RDZV_JSON, json.text.data(), json.text.size()};
}

}  // namespace

Side::Side(ibv_pd* given_pd, const rdzv_verbs_options* given)
    : options(read_options(given)),
      tuning(read_tuning(options)),
      capacity(read_capacity(options)),
      queue_pairs(read_shape(options).queue_pairs),
      pd(given_pd) {
  check_for_peers(options, pd);
  Wish wish = read_wish(options, nullptr);
  if (pd != nullptr) wish = narrowed_to(ibv_get_device_name(pd->context->device), wish, 0);
  const std::vector<Port> ports =
      pd != nullptr ? ports_of(pd->context, wish.partition) : required_ports(wish);
  const Choice choice = choose_port(ports, wish);
  port = port_endpoint(choice, tuning, local_hostname());
  tuning.pkey_index = choice.partition.index;
  if (pd == nullptr) {
    own_device = open_device(choice.port->device);
    pd = own_device.pd.get();
  }
  if (options.buffer != nullptr) {
    mr = register_memory(pd, options.buffer, options.buffer_size, tuning);
    regions.push_back(region_of(*mr, tuning));
  }
  const GivenRegions shown{options.regions, options.region_count, options.region_addresses,
                           options.region_address_count};
  shown.check_addresses();
  for (size_t i = 0; i < shown.count; i++) {
    if (shown.domain(i) != pd) {
      throw Error(RDZV_INVALID_ARGUMENT, fmt::format("region {} is not registered in pd", i));
    }
    regions.push_back(shown.at(i));
  }
}

Peer::Peer(std::shared_ptr<const Side> own) : side(std::move(own)) {
  const rdzv_verbs_options& options = side->options;
  ibv_context* const context = side->pd->context;
  if ((options.flags & RDZV_VERBS_CHANNEL) != 0) channel = create_channel(context);
  if (options.send_cq == nullptr || options.recv_cq == nullptr) {
    const uint64_t most = most_completions(options, side->capacity, side->queue_pairs);
    cq = create_cq(context, std::max<uint64_t>(most, 1), channel.get());
  }
  shown = {sizeof shown, &side->port, side->pd, cq.get(), side->mr.get(), channel.get()};
  for (uint32_t i = 0; i < side->queue_pairs; i++) {
    pairs.push_back(create_connection(shown, options, side->capacity, side->regions));
  }
}

rdma_rendezvous::Json Peer::offer() const {
  std::vector<Endpoint> endpoints;
  endpoints.reserve(pairs.size());
  for (const Mesh::Connection& pair : pairs) endpoints.push_back(pair.local);
  return {to_json(endpoints)};
}

void Peer::connect_to(const rdma_rendezvous::Value& theirs) {
  const std::vector<Endpoint> endpoints = endpoints_from_json(theirs.data);
  if (endpoints.size() != pairs.size()) {
    throw Error(RDZV_MISMATCH,
                fmt::format("the option queue_pairs is {} on {}, but {} for {}. Give both the same",
                            pairs.size(), side->port.host, endpoints.size(), connection.peer()));
  }
  for (size_t i = 0; i < pairs.size(); i++) {
    pairs[i].remote = endpoints[i];
    connect(*pairs[i].qp, pairs[i].local, pairs[i].remote, side->tuning);
  }
}

Listener::Listener(rdzv_store* store, const char* name, std::shared_ptr<const Side> side)
    : side_(std::move(side)), timeout_(from_ms(rdzv_store_timeout_ms(store))) {
  rdzv_listener* made = nullptr;
  call(rdzv_store_listen, store, name, c_value({to_json(side_->port)}), 0, &made);
  listener_ = rdma_rendezvous::Listener(made);
  listener_.fd();  // from now on, one who dials is at hand for answer()
}

std::optional<Peer> Listener::accept(int64_t wait_ms) {
  if (wait_ms < RDZV_FOREVER) {
    throw Error(RDZV_INVALID_ARGUMENT, "a time to wait is RDZV_FOREVER, or at least 0");
  }
  const Time until = wait_ms == RDZV_FOREVER ? Time::max() : monotonic_now() + from_ms(wait_ms);
  while (true) {
    if (std::optional<Peer> ready = take_confirmed()) return ready;
    answer();
    if (std::optional<Peer> ready = take_confirmed()) return ready;
    const Duration left = until - monotonic_now();
    if (left <= 0s) return std::nullopt;
    wait(std::min<Duration>(left, unconfirmed_.empty() ? 1min : kLookAgain));
  }
}

void Listener::answer() {
  for (size_t room = kMostUnconfirmed - unconfirmed_.size(); room > 0; room--) {
    std::optional<rdma_rendezvous::Connection> connection = listener_.accept({});
    if (!connection) return;
    answer(std::move(*connection));
  }
}

// Only a failure to make the queue pairs is this side's own.
void Listener::answer(rdma_rendezvous::Connection connection) {
  std::optional<Peer> peer;
  try {
    peer.emplace(side_);
  } catch (const Error& error) {
    connection.close(error.message);
    throw;
  }
  peer->connection = std::move(connection);
  try {
    peer->connect_to(peer->connection.value());
    peer->connection.reply(peer->offer());
    unconfirmed_.push_back({std::move(*peer), monotonic_now() + timeout_});
  } catch (const std::exception& error) {
    peer->connection.close(error.what());
  }
}

std::optional<Peer> Listener::take_confirmed() {
  for (auto at = unconfirmed_.begin(); at != unconfirmed_.end();) {
    rdma_rendezvous::Connection& connection = at->peer.connection;
    const rdzv_code code = rdzv_connection_wait(connection.get(), RDZV_CONFIRMED, 0, nullptr);
    if (code == RDZV_PENDING && monotonic_now() < at->deadline) {
      ++at;
      continue;
    }
    Peer peer = std::move(at->peer);
    at = unconfirmed_.erase(at);
    if (code == RDZV_OK) return peer;
    peer.connection.close("the other side took too long to connect its queue pairs");
  }
  return std::nullopt;
}

void Listener::wait(Duration most) {
  // With no room for the next who dials, the descriptor would stay readable.
  pollfd watched{unconfirmed_.size() < kMostUnconfirmed ? listener_.fd() : -1, POLLIN};
  poll(&watched, 1, static_cast<int>(to_ms(most)));
}

Peer dial(rdzv_store* store, const char* name, std::shared_ptr<const Side> side, Listener* own) {
  Peer peer(std::move(side));
  rdzv_connection* made = nullptr;
  call(rdzv_store_start_connect, store, name, c_value(peer.offer()), 0, &made);
  peer.connection = rdma_rendezvous::Connection(made);
  if (own == nullptr) peer.connection.wait_for(RDZV_REPLIED);
  while (own != nullptr) {
    // The other's own dial came before its reply, so it is answered before this returns.
    const bool replied = peer.connection.wait_for(RDZV_REPLIED, {});
    own->answer();
    if (replied) break;
    own->wait(kLookAgain);
  }
  try {
    peer.connect_to(peer.connection.value());
  } catch (const Error& error) {
    peer.connection.close(error.message);
    throw Error(error.code, fmt::format("cannot connect to {}: {}", quote(name), error.message));
  }
  peer.connection.confirm();
  return peer;
}

}  // namespace rdzv::verbs
