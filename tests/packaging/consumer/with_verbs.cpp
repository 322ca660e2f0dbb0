#include <cstdio>
#include <rdma_rendezvous/verbs.hpp>

int main() {
  // A direct call, to show that the flags bring libibverbs along.
  if (ibv_port_state_str(IBV_PORT_ACTIVE) == nullptr) return 1;
  std::printf("%zu ports\n", rdma_rendezvous::verbs::list_ports().size());
}
