// A ring that passes numbers on by RDMA write, and carries on when ranks die. Each rank that is
// named on the command line kills itself in step 2.
//
//   srun -n 5 --kill-on-bad-exit=0 example-shrink 1 3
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

void write_to(const rdzv::verbs::Mesh& mesh, uint32_t peer, Memory& memory) {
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
    while (ibv_poll_cq(mesh.cq(), 1, &done) == 0) continue;
  }
  if (done.status != IBV_WC_SUCCESS) throw rdzv::Error(RDZV_VERBS, ibv_wc_status_str(done.status));
}

// Connects new queue pairs, and runs the steps that are left.
uint64_t run(rdzv::Job& job, uint64_t& step, bool doomed) {
  Memory memory{};
  const uint32_t next = (job.rank() + 1) % job.size();
  const auto mesh = rdzv::verbs::connect_all(
      job, {.peers = {next}, .buffer = &memory, .buffer_size = sizeof memory});
  // A failure can leave some ranks one step ahead of the others.
  step = std::ranges::min(job.exchange(step));
  for (; step < kSteps; step++) {
    if (doomed && step == 2) std::raise(SIGKILL);
    memory.out = 100 * step + job.rank();
    write_to(mesh, next, memory);
    job.barrier();
  }
  return memory.in;
}

}  // namespace

int main(int argc, char** argv) try {
  auto job = rdzv::Job::from_environment();
  const uint32_t first_rank = job.rank();
  const bool doomed =
      std::set<std::string>(argv + 1, argv + argc).contains(std::to_string(first_rank));
  for (uint64_t step = 0;; job = job.shrink()) {
    try {
      const auto last = static_cast<unsigned>(run(job, step, doomed));
      std::printf("rank %u, now %u of %u, finished with %u\n", first_rank, job.rank(), job.size(),
                  last);
      return 0;
    } catch (const rdzv::Error& error) {
      if (job.hosts().empty() || job.wait_for_loss(std::chrono::seconds(30)).empty()) throw;
      std::fprintf(stderr, "rank %u shrinks the job: %s\n", first_rank, error.what());
    }
  }
} catch (const rdzv::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.exit_status();
}
