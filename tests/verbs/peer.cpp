// A peer for the tests: verbs-peer OWN-NAME OTHER-NAME QUEUE-PAIRS
//
// It listens, dials the other, and accepts the other's dial. Over each queue pair of both peers it
// then reads the other's name from the other's memory, and prints it.
#include <array>
#include <cstdio>
#include <rdma_rendezvous/verbs_peers.hpp>

namespace {

namespace verbs = rdma_rendezvous::verbs;

std::array<char, 32> own_name;
std::array<char, 32> read_name;

void read_from(const verbs::Peer& peer, size_t index, const ibv_mr& memory) {
  read_name = {};
  const rdzv_verbs_region source = peer.remote(index).region();
  ibv_sge target{reinterpret_cast<uintptr_t>(memory.addr), sizeof read_name, memory.lkey};
  ibv_send_wr read{};
  read.sg_list = &target;
  read.num_sge = 1;
  read.opcode = IBV_WR_RDMA_READ;
  read.send_flags = IBV_SEND_SIGNALED;
  read.wr.rdma = {source.address, source.rkey};
  ibv_send_wr* refused = nullptr;
  ibv_wc done{};
  if (ibv_post_send(peer.qp(index), &read, &refused) == 0) {
    while (ibv_poll_cq(peer.cq(), 1, &done) == 0) continue;
  }
  std::puts(read_name.data());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  words.at(0).copy(own_name.data(), own_name.size() - 1);
  const verbs::Device device;
  const verbs::Memory shown = verbs::register_memory(device.pd(), &own_name, sizeof own_name);
  const verbs::Memory target = verbs::register_memory(device.pd(), &read_name, sizeof read_name);
  verbs::Options options;
  options.regions = {shown.get()};
  options.queue_pairs = std::stoul(words.at(2));

  rdma_rendezvous::Store store("example");
  verbs::Listener listener(store, words[0], device.pd(), options);
  const verbs::Peer dialled = verbs::dial(store, words[1], device.pd(), options, &listener);
  store.set("dialled/" + words[0], 1);  // neither accepts before both have dialled
  store.wait({"dialled/" + words[1]});
  const verbs::Peer accepted = listener.accept();
  for (size_t index = 0; index < options.queue_pairs; index++) {
    for (const verbs::Peer* peer : {&dialled, &accepted}) read_from(*peer, index, *target);
  }
  store.set("done/" + words[0], 1);
  store.wait({"done/" + words[1]});
} catch (const rdma_rendezvous::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
