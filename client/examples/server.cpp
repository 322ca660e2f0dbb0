// Lets workers that come and go read its memory. See worker.cpp.
//
//   RDMA_RENDEZVOUS_ROOT=node1 example-server a
#include <cstdio>
#include <list>
#include <rdma_rendezvous/verbs_peers.hpp>

namespace verbs = rdma_rendezvous::verbs;

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string name = std::string("servers/") + (argc > 1 ? argv[1] : "a");
  char block[64]{};
  std::snprintf(block, sizeof block, "a block of %s", name.c_str());

  // The name vanishes with this process, and a restarted server takes it back at once.
  rdma_rendezvous::Store store("example");
  verbs::Listener listener(store, name, {.buffer = block, .buffer_size = sizeof block});
  std::printf("listening as %s\n", name.c_str());

  std::list<verbs::Peer> workers;
  while (store.poll(rdma_rendezvous::kForever)) {
    while (auto worker = listener.accept({})) {
      std::printf("%s has queue pair %u\n", worker->name().c_str(), worker->qp()->qp_num);
      workers.push_back(std::move(*worker));
    }
    workers.remove_if([](const verbs::Peer& worker) {
      if (!worker.gone()) return false;
      std::printf("%s has gone: freeing queue pair %u\n", worker.name().c_str(),
                  worker.qp()->qp_num);
      return true;
    });
  }
} catch (const rdma_rendezvous::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
