#include "client/verbs/allocation.hpp"

#include "client/verbs/queue_pair.hpp"
#include "common/text.hpp"

namespace rdzv::verbs {
namespace {

void require(bool valid, const std::string& message) {
  if (!valid) throw Error(RDZV_INVALID_ARGUMENT, message);
}

}  // namespace

void check_options(const rdzv_verbs_options& options, const ibv_pd* pd) {
  require(options.peers != nullptr || options.peer_count == 0,
          "peer_count is set, but peers is NULL");
  require((options.buffer == nullptr) == (options.buffer_size == 0),
          "set both buffer and buffer_size, or neither");
  require(options.region_count <= RDZV_VERBS_MAX_REGIONS - (options.buffer == nullptr ? 0U : 1U),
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

rdzv_verbs_region region_of(const ibv_mr& buffer, const Tuning& tuning) {
  const uint64_t address = tuning.zero_based() ? 0 : reinterpret_cast<uintptr_t>(buffer.addr);
  return {address, buffer.length, buffer.rkey};
}

Mesh::Connection create_connection(const rdzv_verbs_rail& rail, const rdzv_verbs_options& options,
                                   const ibv_qp_cap& capacity,
                                   const std::vector<rdzv_verbs_region>& regions) {
  Mesh::Connection connection;
  connection.qp = create_qp(rail.pd,
                            {.send_cq = options.send_cq == nullptr ? rail.cq : options.send_cq,
                             .recv_cq = options.recv_cq == nullptr ? rail.cq : options.recv_cq,
                             .srq = options.srq,
                             .cap = capacity,
                             .qp_type = IBV_QPT_RC},
                            options.send_ops);
  Endpoint& local = connection.local = describe(*connection.qp, *rail.port);
  for (const rdzv_verbs_region& region : regions) local.regions[local.region_count++] = region;
  return connection;
}

}  // namespace rdzv::verbs
