#include "client/verbs/rail.hpp"

#include <utility>

#include "client/verbs/queue_pair.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

void require(bool valid, const std::string& message) {
  if (!valid) throw Error(RDZV_INVALID_ARGUMENT, message);
}

void check_options(const rdzv_verbs_options& options, const ibv_pd* pd) {
  const bool has_buffer = options.buffer != nullptr || (options.flags & RDZV_VERBS_DMABUF) != 0;
  require(has_buffer == (options.buffer_size != 0), "set both buffer and buffer_size, or neither");
  require(options.region_count <= RDZV_VERBS_MAX_REGIONS - (has_buffer ? 1U : 0U),
          fmt::format("an endpoint holds at most {} regions, the buffer included. Show more with "
                      "share, after connecting",
                      RDZV_VERBS_MAX_REGIONS));
  require(options.region_count == 0 || pd != nullptr,
          "the option regions needs the protection domain that they are registered in. Pass it as "
          "pd");
  require(options.rails <= 1 || (pd == nullptr && options.send_cq == nullptr &&
                                 options.recv_cq == nullptr && options.srq == nullptr),
          "with several rails the mesh opens its own devices, so it takes no pd, send_cq, recv_cq "
          "or srq");
  require((options.flags & RDZV_VERBS_CHANNEL) == 0 || options.send_cq == nullptr ||
              options.recv_cq == nullptr,
          "a completion channel is for the mesh's own completion queue, but with both send_cq and "
          "recv_cq it makes none");
}

// The most that can wait in a completion queue of the library's own, which must never overflow.
uint64_t most_completions(const rdzv_verbs_options& options, const ibv_qp_cap& capacity,
                          uint64_t queue_pairs) {
  const uint64_t sends = options.send_cq == nullptr ? queue_pairs * capacity.max_send_wr : 0;
  if (options.recv_cq != nullptr) return sends;
  if (options.srq == nullptr) return sends + queue_pairs * capacity.max_recv_wr;
  ibv_srq_attr shared{};
  if (const int error = ibv_query_srq(options.srq, &shared)) {
    throw Error(RDZV_VERBS, "ibv_query_srq failed: " + errno_text(error));
  }
  return sends + shared.max_wr;
}

// Halves the depths that the user left unset. Adapters round a depth up to a power of two, so any
// other would outgrow its share of the completion queue.
ibv_qp_cap fitted(const Settings& settings, const ibv_device_attr& device, uint64_t queue_pairs) {
  ibv_qp_cap capacity = settings.capacity;
  const auto halve = [&](uint32_t& depth, int32_t given) {
    const bool too_deep =
        std::cmp_greater(depth, device.max_qp_wr) ||
        std::cmp_greater(most_completions(settings.options, capacity, queue_pairs), device.max_cqe);
    if (given != -1 || depth == 1 || !too_deep) return false;
    depth /= 2;
    return true;
  };
  for (bool halved = true; halved;) {
    halved = halve(capacity.max_recv_wr, settings.options.recv_depth);
    halved |= halve(capacity.max_send_wr, settings.options.send_depth);
  }
  return capacity;
}

}  // namespace

Settings::Settings(const rdzv_verbs_options* given, const ibv_pd* pd)
    : options(read_options(given)),
      tuning(read_tuning(options)),
      capacity(read_capacity(options)),
      shape(read_shape(options)) {
  check_options(options, pd);
}

Domain::Domain(const Port& port, ibv_pd* given, const Settings& settings)
    : own_device(given == nullptr ? open_device(port) : Device()),
      pd(given == nullptr ? own_device.pd.get() : given) {
  if (settings.options.buffer_size == 0) return;
  mr = register_memory(pd, settings.options.buffer, settings.options.buffer_size, settings.tuning);
  const uint64_t address = settings.tuning.zero_based() ? 0 : reinterpret_cast<uintptr_t>(mr->addr);
  regions.push_back({address, mr->length, mr->rkey});
}

Ends ends_of(const std::vector<Connection>& connections) {
  Ends ends;
  for (const Connection& connection : connections) {
    ends.local.push_back(connection.local);
    ends.remote.push_back(connection.remote);
  }
  return ends;
}

Rail::Rail(std::shared_ptr<const Domain> domain, const Choice& choice, std::string why,
           const Settings& settings, uint64_t queue_pairs)
    : domain_(std::move(domain)),
      tuning_(settings.tuning),
      why_(std::move(why)),
      send_ops_(settings.options.send_ops) {
  update(choice);
  const rdzv_verbs_options& options = settings.options;
  const ibv_qp_cap capacity = fitted(settings, query_device(pd()->context), queue_pairs);
  if ((options.flags & RDZV_VERBS_CHANNEL) != 0) channel_ = create_channel(pd()->context);
  if (options.send_cq == nullptr || options.recv_cq == nullptr) {
    const uint64_t entries = most_completions(options, capacity, queue_pairs);
    cq_ = create_cq(pd()->context, std::max<uint64_t>(entries, 1), channel_.get());
  }
  attributes_ = {.send_cq = options.send_cq == nullptr ? cq_.get() : options.send_cq,
                 .recv_cq = options.recv_cq == nullptr ? cq_.get() : options.recv_cq,
                 .srq = options.srq,
                 .cap = capacity,
                 .qp_type = IBV_QPT_RC};
  shown_ = {.struct_size = sizeof shown_,
            .port = &port_,
            .pd = pd(),
            .cq = cq_.get(),
            .mr = domain_->mr.get(),
            .channel = channel_.get(),
            .why = why_.c_str(),
            .send_depth = capacity.max_send_wr,
            .recv_depth = capacity.max_recv_wr};
}

void Rail::update(const Choice& choice) {
  port_ = port_endpoint(choice, tuning_, local_hostname());
  tuning_.pkey_index = choice.partition.index;
}

Connection Rail::create_connection(const std::vector<rdzv_verbs_region>& regions) const {
  Connection connection{create_qp(pd(), attributes_, send_ops_)};
  Endpoint& local = connection.local = describe(*connection.qp, port_);
  for (const auto* some : {&domain_->regions, &regions}) {
    for (const rdzv_verbs_region& region : *some) local.regions[local.region_count++] = region;
  }
  return connection;
}

}  // namespace rdzv::verbs
