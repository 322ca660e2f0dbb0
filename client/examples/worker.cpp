// Connects to each server that is there or comes later, and reads its memory. See server.cpp.
//
//   RDMA_RENDEZVOUS_ROOT=node1 example-worker
#include <cstdio>
#include <rdma_rendezvous/verbs_peers.hpp>

namespace verbs = rdma_rendezvous::verbs;

static const char* read_block(const verbs::Peer& server) {
  const rdzv_verbs_region source = server.remote().region();
  ibv_mr& memory = *server.mr();
  ibv_sge target{reinterpret_cast<uintptr_t>(memory.addr), 64, memory.lkey};
  ibv_send_wr read{.sg_list = &target,
                   .num_sge = 1,
                   .opcode = IBV_WR_RDMA_READ,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr = {.rdma = {source.address, source.rkey}}};
  ibv_send_wr* refused = nullptr;
  ibv_wc done{.status = IBV_WC_GENERAL_ERR};
  if (ibv_post_send(server.qp(), &read, &refused) == 0) {
    while (ibv_poll_cq(server.cq(), 1, &done) == 0) continue;
  }
  return done.status == IBV_WC_SUCCESS ? static_cast<char*>(memory.addr) : "nothing";
}

int main() try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  char block[65]{};
  rdma_rendezvous::Store store("example");
  std::map<std::string, verbs::Peer> servers;
  std::map<std::string, uint64_t> owners;

  for (auto watch = store.watch("servers/");;) {
    for (const auto& [name, value, revision, owned_since, change] : watch.next()) {
      // After a daemon's restart the watch gives every key again, but the connections still stand.
      if (change == RDZV_PUT && servers.count(name) != 0 && owners[name] == owned_since &&
          !servers.at(name).gone()) {
        continue;
      }
      if (servers.erase(name) != 0) std::printf("%s has gone\n", name.c_str());
      if (change != RDZV_PUT) continue;
      try {
        auto server = verbs::dial(store, name, {.buffer = block, .buffer_size = sizeof block});
        std::printf("read \"%s\" from %s\n", read_block(server), server.name().c_str());
        servers.emplace(name, std::move(server));
        owners[name] = owned_since;
      } catch (const rdma_rendezvous::Error& error) {
        std::fprintf(stderr, "%s\n", error.what());  // the watch tells if it comes back
      }
    }
  }
} catch (const rdma_rendezvous::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
