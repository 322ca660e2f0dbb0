/* Preloaded into a rank, this makes the real device misbehave as FAULT says. It spares the
 * datagram queue pairs with which the library probes.
 *
 *   slow-rtr     the move to RTR takes 2 s, and then prints "rtr SECONDS" on standard error
 *   fail-rtr     the move to RTR fails
 *   die-rtr      the process is killed at the move to RTR
 *   fail-qp      the second queue pair cannot be created
 *   tell-exchanges    nothing fails, but each exchange prints a line on standard error
 *   short-write, short-read, short-send    that request succeeds, but moves only half its bytes */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma_rendezvous/rendezvous.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

static bool fault(const char* name) {
  const char* chosen = getenv("FAULT");
  return chosen != NULL && strcmp(chosen, name) == 0;
}

int ibv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attributes, int mask) {
  if (qp->qp_type != IBV_QPT_UD && attributes->qp_state == IBV_QPS_RTR) {
    if (fault("fail-rtr")) return EIO;
    if (fault("die-rtr")) raise(SIGKILL);
    if (fault("slow-rtr")) {
      sleep(2);
      struct timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      fprintf(stderr, "rtr %ld.%09ld\n", now.tv_sec, now.tv_nsec);
    }
  }
  return REAL(ibv_modify_qp)(qp, attributes, mask);
}

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                        rdzv_result** result, rdzv_error** error) {
  if (fault("tell-exchanges")) fputs("all\n", stderr);
  return NEXT(rdzv_exchange)(job, kind, data, size, result, error);
}

rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                             rdzv_result** result, rdzv_error** error) {
  if (fault("tell-exchanges")) fputs("each\n", stderr);
  return NEXT(rdzv_exchange_each)(job, parts, count, result, error);
}

static int (*real_post_send)(struct ibv_qp*, struct ibv_send_wr*, struct ibv_send_wr**);

static int post_send(struct ibv_qp* qp, struct ibv_send_wr* request, struct ibv_send_wr** refused) {
  if (qp->qp_type == IBV_QPT_UD) return real_post_send(qp, request, refused);
  if ((request->opcode == IBV_WR_RDMA_WRITE && fault("short-write")) ||
      (request->opcode == IBV_WR_RDMA_READ && fault("short-read")) ||
      (request->opcode == IBV_WR_SEND && fault("short-send"))) {
    request->sg_list->length /= 2;
  }
  return real_post_send(qp, request, refused);
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* attributes) {
  static _Atomic int calls;
  if (attributes->qp_type == IBV_QPT_UD) return REAL(ibv_create_qp)(pd, attributes);
  if (++calls == 2 && fault("fail-qp")) {
    errno = ENOSPC;
    return NULL;
  }
  /* ibv_post_send is inline, so it can only be caught in the context's table. */
  if (pd->context->ops.post_send != post_send) {
    real_post_send = pd->context->ops.post_send;
    pd->context->ops.post_send = post_send;
  }
  return REAL(ibv_create_qp)(pd, attributes);
}
