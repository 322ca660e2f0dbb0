// fabric-rank [--prove] [--queue-pairs N] [--rails N]
//
// Connects to all ranks, writes over every queue pair, and prints one line of JSON: the device of
// each rail, and how many of the peers' writes were lost. If connect_all refuses, it prints only
// the error, and exits with that error's status.
#include <cstdio>
#include <rdma_rendezvous/verbs.hpp>
#include <string>
#include <vector>

namespace verbs = rdma_rendezvous::verbs;

namespace {

// Copies a word of our buffer to the same place in the peer's.
ibv_wc_status write_word(const verbs::Mesh& mesh, uint32_t peer, size_t index, size_t rails,
                         size_t word) {
  const rdzv_verbs_rail& rail = mesh.rail(index % rails);
  const rdzv_verbs_region target = mesh.remote(peer, index).region();
  const uint64_t offset = word * sizeof(uint32_t);
  ibv_sge source{reinterpret_cast<uintptr_t>(rail.mr->addr) + offset, 4, rail.mr->lkey};
  ibv_send_wr write{.sg_list = &source,
                    .num_sge = 1,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .send_flags = IBV_SEND_SIGNALED,
                    .wr = {.rdma = {target.address + offset, target.rkey}}};
  ibv_send_wr* refused = nullptr;
  ibv_wc done{.status = IBV_WC_GENERAL_ERR};
  if (ibv_post_send(mesh.qp(peer, index), &write, &refused) != 0) return done.status;
  while (ibv_poll_cq(rail.cq, 1, &done) == 0) continue;
  return done.status;
}

}  // namespace

int main(int argc, char** argv) try {
  verbs::Options options;
  size_t rails = 1, queue_pairs = 1;
  for (int i = 1; i < argc; i++) {
    const std::string_view flag = argv[i];
    if (flag == "--prove") {
      options.prove = true;
    } else if (flag == "--queue-pairs" && i + 1 < argc) {
      options.queue_pairs = queue_pairs = std::stoul(argv[++i]);
    } else if (flag == "--rails" && i + 1 < argc) {
      options.rails = rails = std::stoul(argv[++i]);
    } else {
      std::fputs("usage: fabric-rank [--prove] [--queue-pairs N] [--rails N]\n", stderr);
      return 2;
    }
  }

  auto job = rdma_rendezvous::Job::from_environment();
  const size_t each = rails * queue_pairs, first = job.rank() * each;
  std::vector<uint32_t> words(job.size() * each);  // word w should come to hold w + 1
  for (size_t word = first; word < first + each; word++) words[word] = word + 1;
  options.buffer = words.data();
  options.buffer_size = words.size() * sizeof words[0];
  const verbs::Mesh mesh = verbs::connect_all(job, options);

  const char* failure = "";
  for (const uint32_t peer : mesh.peers()) {
    for (size_t index = 0; index < each; index++) {
      const ibv_wc_status status = write_word(mesh, peer, index, rails, first + index);
      if (status != IBV_WC_SUCCESS) failure = ibv_wc_status_str(status);
    }
  }
  job.barrier();

  size_t lost = 0;
  for (size_t word = 0; word < words.size(); word++) lost += words[word] != word + 1 ? 1 : 0;
  std::string devices;
  for (size_t rail = 0; rail < rails; rail++) {
    devices += rail == 0 ? "\"" : ", \"";
    devices += ibv_get_device_name(mesh.rail(rail).pd->context->device);
    devices += '"';
  }
  std::printf(R"({"rank": %u, "devices": [%s], "lost": %zu, "failure": "%s"})"
              "\n",
              job.rank(), devices.c_str(), lost, failure);
  return lost != 0 || *failure != '\0' ? 1 : 0;
} catch (const rdma_rendezvous::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
