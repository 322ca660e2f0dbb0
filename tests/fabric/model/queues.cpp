// Completion queues with their channels, and shared receive queues.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "tests/fabric/model/firmware.hpp"
#include "tests/fabric/model/state.hpp"

using namespace model;

namespace {

struct Channel : ibv_comp_channel {
  uint32_t id;
  std::map<uint32_t, ibv_cq*> queues;
};

}  // namespace

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Lock lock;
  const uint32_t id = new_id();
  const std::string path = path_of_channel(id);
  if (mkfifo(path.c_str(), 0666) != 0) return nullptr;
  const int pipe = open(path.c_str(), O_RDWR | O_CLOEXEC);
  return pipe < 0 ? nullptr : new Channel{{context, pipe}, id};
}

int ibv_destroy_comp_channel(ibv_comp_channel* base) {
  auto* channel = static_cast<Channel*>(base);
  if (const Lock lock; !channel->queues.empty()) return EBUSY;
  close(channel->fd);
  unlink(path_of_channel(channel->id).c_str());
  delete channel;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* base, ibv_cq** cq, void** user) {
  auto* channel = static_cast<Channel*>(base);
  for (uint32_t id = 0; read(channel->fd, &id, sizeof id) == sizeof id;) {
    const Lock lock;
    const auto found = channel->queues.find(id);
    if (found == channel->queues.end()) continue;  // it was destroyed
    *cq = found->second;
    *user = found->second->cq_context;
    return 0;
  }
  return -1;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) { cq->comp_events_completed += count; }

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* user, ibv_comp_channel* base, int) {
  command(context, "create_cq", size);
  const Lock lock;
  if (size < 1 || size > wiring().ports[port_of(context)].max_cqe) return fail(EINVAL);
  auto* cq = new ibv_cq{context, base, user, new_id(size), size};
  if (auto* channel = static_cast<Channel*>(base)) {
    channel->queues[cq->handle] = cq;
    state().queues[cq->handle].channel = channel->id;
  }
  return cq;
}

int ibv_destroy_cq(ibv_cq* cq) {
  command(cq->context, "destroy_cq");
  const Lock lock;
  if (auto* channel = static_cast<Channel*>(cq->channel)) channel->queues.erase(cq->handle);
  state().queues[cq->handle].armed = false;
  clear(cq->handle);
  delete cq;
  return 0;
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
  command(pd->context, "create_srq", init->attr.max_wr);
  const Lock lock;
  if (init->attr.max_wr > wiring().ports[port_of(pd->context)].max_qp_wr ||
      init->attr.max_sge > kMostSges) {
    return fail(EINVAL);
  }
  return new ibv_srq{pd->context, init->srq_context, pd, new_id(init->attr.max_wr)};
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
  *attributes = {state().queues[srq->handle].capacity, kMostSges};
  return 0;
}

int ibv_destroy_srq(ibv_srq* srq) {
  command(srq->context, "destroy_srq");
  const Lock lock;
  clear(srq->handle);
  delete srq;
  return 0;
}
