// A ring that passes numbers on by RDMA write, carries on when ranks die, and takes in any process
// that is started with --newcomer. Each rank that is named on the command line kills itself in step
// 2. With --grow-back, the others then wait until the ring has its first size again.
//
//   srun -n 5 --kill-on-bad-exit=0 example-shrink 1 3
//   rdma-rendezvous run -n 3 -- sh -c 'example-shrink --grow-back 1 || example-shrink --newcomer'
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <rdma_rendezvous/verbs.hpp>
#include <set>

namespace rdzv = rdma_rendezvous;

namespace {

constexpr uint64_t kSteps = 5;

struct Memory {
  uint64_t in, out;
};

void write_to(rdzv::Job& job, const rdzv::verbs::Mesh& mesh, uint32_t peer, Memory& memory) {
  const rdzv_verbs_region target = mesh.remote(peer).region();
  ibv_sge source{reinterpret_cast<uintptr_t>(&memory.out), sizeof memory.out, mesh.mr()->lkey};
  ibv_send_wr write{.sg_list = &source,
                    .num_sge = 1,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .send_flags = IBV_SEND_SIGNALED,
                    .wr = {.rdma = {target.address, target.rkey}}};
  ibv_send_wr* refused = nullptr;
  ibv_wc done{.status = IBV_WC_GENERAL_ERR};
  if (ibv_post_send(mesh.qp(peer), &write, &refused) == 0) {
    // The job knows of a loss at once, where the adapter would retry for half a minute.
    while (ibv_poll_cq(mesh.cq(), 1, &done) == 0) {
      if (!job.wait_for_loss({}).empty()) throw rdzv::Error(RDZV_PEER_FAILED, "a rank was lost");
    }
  }
  if (done.status != IBV_WC_SUCCESS) throw rdzv::Error(RDZV_VERBS, ibv_wc_status_str(done.status));
}

struct Progress {
  uint64_t step = 0;
  uint32_t least_size = 0;
  uint64_t received = 0;
};

// Connects new queue pairs, and runs the steps that are left. Gives a larger job if newcomers come.
std::optional<rdzv::Job> run(rdzv::Job& job, Progress& progress, bool doomed) {
  Memory memory{};
  const uint32_t next = (job.rank() + 1) % job.size();
  const auto mesh = rdzv::verbs::connect_all(
      job, {.peers = {next}, .buffer = &memory, .buffer_size = sizeof memory});
  // A failure can leave some ranks one step ahead of the others, and a newcomer knows nothing.
  progress.step = std::ranges::min(job.exchange(progress.step));
  progress.least_size = std::ranges::max(job.exchange(progress.least_size));
  const uint32_t lacking = std::max(progress.least_size, job.size()) - job.size();
  for (; progress.step < kSteps; progress.step++) {
    if (doomed && progress.step == 2) std::raise(SIGKILL);
    memory.out = 100 * progress.step + job.rank();
    write_to(job, mesh, next, memory);
    // This is also the step's barrier.
    if (auto larger = job.grow(lacking)) return larger;
  }
  progress.received = memory.in;
  return std::nullopt;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::set<std::string> words(argv + 1, argv + argc);
  const bool newcomer = words.contains("--newcomer");
  rdzv::Job job({.grow = newcomer});
  const std::string name = newcomer ? "a newcomer" : "rank " + std::to_string(job.rank());
  const bool doomed = words.contains(std::to_string(job.rank()));
  Progress progress{newcomer ? kSteps : 0, words.contains("--grow-back") ? job.size() : 0};
  for (;; job = job.shrink()) {
    try {
      while (auto larger = run(job, progress, doomed)) job = std::move(*larger);
      std::printf("%s, now %u of %u, finished with %u\n", name.c_str(), job.rank(), job.size(),
                  static_cast<unsigned>(progress.received));
      return 0;
    } catch (const rdzv::Error& error) {
      if (job.hosts().empty() || job.wait_for_loss(std::chrono::seconds(30)).empty()) throw;
      std::fprintf(stderr, "%s shrinks the job: %s\n", name.c_str(), error.what());
    }
  }
} catch (const rdzv::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
