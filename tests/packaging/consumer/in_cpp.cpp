#include <cstdio>
#include <rdma_rendezvous/rendezvous.hpp>

int main() {
  auto job = rdma_rendezvous::Job::from_environment();
  for (const uint32_t value : job.exchange(10 * job.rank())) std::printf("%u ", value);
  std::puts("");
}
