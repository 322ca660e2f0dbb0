/* Ranks 0 and 1, 2 and 3, and so on each make a queue pair of their own, connect it in one call,
 * and read a greeting from each other's memory.
 *
 *   rdma-rendezvous run -n 2 -- example-pair */
#include <rdma_rendezvous/verbs.h>
#include <stdio.h>
#include <stdlib.h>

static rdzv_error* error;

static void check(rdzv_code code) {
  if (code == RDZV_OK) return;
  fprintf(stderr, "%s\n", rdzv_error_message(error));
  exit(rdzv_code_exit_status(code));
}

int main(void) {
  rdzv_job* job;
  check(rdzv_join(NULL, &job, &error));
  const uint32_t rank = rdzv_job_rank(job);
  const uint32_t peer = (rank ^ 1) < rdzv_job_size(job) ? rank ^ 1 : rank;

  /* The fastest device near this rank's GPU that reaches the others. */
  rdzv_verbs_device* device;
  check(rdzv_verbs_choose(job, NULL, &device, &error));
  struct ibv_pd* pd = rdzv_verbs_device_pd(device);

  static struct { char in[64], out[64]; } memory;
  snprintf(memory.out, sizeof memory.out, "hello from rank %u", rank);
  struct ibv_mr* mr;
  check(rdzv_verbs_register(pd, &memory, sizeof memory, NULL, &mr, &error));
  struct ibv_cq* cq = ibv_create_cq(pd->context, 2, NULL, NULL, 0);
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* qp = cq == NULL ? NULL : ibv_create_qp(pd, &shape);
  if (qp == NULL) {
    perror("cannot make a queue pair");
    return 1;
  }

  /* Swaps endpoints, connects, and waits until the peer has connected too. */
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  options.regions = &mr;
  options.region_count = 1;
  rdzv_verbs_endpoint remote = RDZV_VERBS_ENDPOINT_INIT;
  check(rdzv_verbs_connect_peer(job, qp, peer, &options, &remote, &error));

  struct ibv_sge target = {(uintptr_t)memory.in, sizeof memory.in, mr->lkey};
  struct ibv_send_wr read = {
      .sg_list = &target,
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_READ,
      .send_flags = IBV_SEND_SIGNALED,
      .wr.rdma = {remote.regions[0].address + sizeof memory.in, remote.regions[0].rkey}};
  struct ibv_send_wr* refused;
  struct ibv_wc done = {.status = IBV_WC_GENERAL_ERR};
  if (ibv_post_send(qp, &read, &refused) == 0) {
    while (ibv_poll_cq(cq, 1, &done) == 0) continue;
  }
  if (done.status != IBV_WC_SUCCESS) {
    fprintf(stderr, "the read from rank %u failed: %s\n", peer, ibv_wc_status_str(done.status));
    return 1;
  }
  printf("rank %u got \"%s\" by RDMA read\n", rank, memory.in);

  check(rdzv_barrier(job, &error)); /* the peer has read too */
  ibv_destroy_qp(qp);
  ibv_destroy_cq(cq);
  ibv_dereg_mr(mr);
  rdzv_verbs_close(device);
  rdzv_leave(job);
}
