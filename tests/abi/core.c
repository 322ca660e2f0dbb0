/* The binary interface of librdma-rendezvous.so.1. See promise.h. */
#include <rdma_rendezvous/rendezvous.h>

#include "promise.h"

ENUM(rdzv_code);
VALUE(RDZV_OK, 0);
VALUE(RDZV_PENDING, 1);
VALUE(RDZV_INVALID_ARGUMENT, 2);
VALUE(RDZV_INVALID_RANK, 3);
VALUE(RDZV_BAD_JSON, 4);
VALUE(RDZV_IO, 5);
VALUE(RDZV_TOO_LARGE, 6);
VALUE(RDZV_TIMEOUT, 7);
VALUE(RDZV_NO_DAEMON, 8);
VALUE(RDZV_PEER_FAILED, 9);
VALUE(RDZV_MISMATCH, 10);
VALUE(RDZV_DUPLICATE_RANK, 11);
VALUE(RDZV_DENIED, 12);
VALUE(RDZV_LIMIT, 13);
VALUE(RDZV_CANCELLED, 14);
VALUE(RDZV_UNSUPPORTED, 15);
VALUE(RDZV_NOT_FOUND, 16);
VALUE(RDZV_VERBS, 17);
VALUE(RDZV_INTERNAL, 18);
VALUE(RDZV_KEY_OWNED, 19);
VALUE(RDZV_STORE_LOST, 20);

ENUM(rdzv_kind);
VALUE(RDZV_BYTES, 0);
VALUE(RDZV_JSON, 1);

ENUM(rdzv_protocol);
VALUE(RDZV_MESH, 0);
VALUE(RDZV_PAIRWISE, 1);

ENUM(rdzv_notice);
VALUE(RDZV_WARNING, 0);
VALUE(RDZV_PROGRESS, 1);

VALUE(RDZV_NETWORK_AS_MESH, 1U);
VALUE(RDZV_REPLACE, 2U);
VALUE(RDZV_NO_COLOR, -1);

ENUM(rdzv_loss_cause);
VALUE(RDZV_DIED, 0);
VALUE(RDZV_LEFT, 1);
VALUE(RDZV_HOST_LOST, 2);

VALUE(RDZV_CALLER_C, 0);
VALUE(RDZV_CALLER_CPP, 1);
VALUE(RDZV_CALLER_PYTHON, 2);
VALUE(RDZV_CALLER_COMMAND_LINE, 3);

struct released_rdzv_options {
  size_t struct_size;
  int64_t rank;
  int64_t size;
  const char* job;
  const char* root;
  const char* hosts;
  const char* hostfile;
  const char* network;
  const char* socket;
  int64_t timeout_ms;
  int64_t retry_delay_ms;
  uint64_t flags;
  void (*on_notice)(void* context, rdzv_notice notice, const char* text);
  void* context;
  const char* step;
  int64_t caller;
};
MAY_GROW(rdzv_options);
MEMBER(rdzv_options, struct_size);
MEMBER(rdzv_options, rank);
MEMBER(rdzv_options, size);
MEMBER(rdzv_options, job);
MEMBER(rdzv_options, root);
MEMBER(rdzv_options, hosts);
MEMBER(rdzv_options, hostfile);
MEMBER(rdzv_options, network);
MEMBER(rdzv_options, socket);
MEMBER(rdzv_options, timeout_ms);
MEMBER(rdzv_options, retry_delay_ms);
MEMBER(rdzv_options, flags);
MEMBER(rdzv_options, on_notice);
MEMBER(rdzv_options, context);
MEMBER(rdzv_options, step);
MEMBER(rdzv_options, caller);

struct released_rdzv_part {
  uint32_t rank;
  rdzv_kind kind;
  const void* data;
  size_t size;
};
FIXED(rdzv_part);
MEMBER(rdzv_part, rank);
MEMBER(rdzv_part, kind);
MEMBER(rdzv_part, data);
MEMBER(rdzv_part, size);

struct released_rdzv_loss {
  uint32_t rank;
  rdzv_loss_cause cause;
};
FIXED(rdzv_loss);
MEMBER(rdzv_loss, rank);
MEMBER(rdzv_loss, cause);

rdzv_code rdzv_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error);
void rdzv_leave(rdzv_job* job);
uint32_t rdzv_job_rank(const rdzv_job* job);
uint32_t rdzv_job_size(const rdzv_job* job);
const char* rdzv_job_name(const rdzv_job* job);
rdzv_protocol rdzv_job_protocol(const rdzv_job* job);
const char* rdzv_job_device(const rdzv_job* job);
int64_t rdzv_job_timeout_ms(const rdzv_job* job);
void rdzv_job_set_timeout_ms(rdzv_job* job, int64_t timeout_ms);
rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                        rdzv_result** result, rdzv_error** error);
rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                             rdzv_result** result, rdzv_error** error);
rdzv_code rdzv_barrier(rdzv_job* job, rdzv_error** error);
rdzv_code rdzv_exchange_network(const char* network, uint32_t rank, const char* json, size_t size,
                                int64_t timeout_ms, rdzv_result** result, rdzv_error** error);
rdzv_code rdzv_start_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                              rdzv_error** error);
rdzv_code rdzv_start_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                                   rdzv_error** error);
rdzv_code rdzv_start_barrier(rdzv_job* job, rdzv_error** error);
int rdzv_job_fd(rdzv_job* job);
rdzv_code rdzv_finish(rdzv_job* job, rdzv_result** result, rdzv_error** error);
void rdzv_cancel(rdzv_job* job);
size_t rdzv_result_count(const rdzv_result* result);
rdzv_part rdzv_result_part(const rdzv_result* result, size_t index);
rdzv_part rdzv_result_from(const rdzv_result* result, uint32_t rank);
void rdzv_result_free(rdzv_result* result);
rdzv_code rdzv_error_code(const rdzv_error* error);
const char* rdzv_error_message(const rdzv_error* error);
const uint32_t* rdzv_error_ranks(const rdzv_error* error, size_t* count);
rdzv_error* rdzv_error_new(rdzv_code code, const char* message, const uint32_t* ranks,
                           size_t count);
void rdzv_error_free(rdzv_error* error);
const char* rdzv_code_name(rdzv_code code);
int rdzv_code_exit_status(rdzv_code code);
const char* rdzv_version(void);

/* Since 1.1 */
int64_t rdzv_job_local_rank(const rdzv_job* job);
rdzv_code rdzv_job_set_step(rdzv_job* job, const char* label, rdzv_error** error);
rdzv_code rdzv_result_mismatch(const rdzv_result* result, const uint32_t* ranks, size_t count,
                               const char* cause, rdzv_error** error);
int64_t rdzv_job_local_size(const rdzv_job* job);
const char* rdzv_job_host(const rdzv_job* job, uint32_t rank);
const char* rdzv_job_root(const rdzv_job* job);
uint32_t rdzv_job_rounds(const rdzv_job* job);
rdzv_code rdzv_wait_for_loss(rdzv_job* job, int64_t timeout_ms, const rdzv_loss** losses,
                             size_t* count, rdzv_error** error);
rdzv_code rdzv_job_loss_fd(rdzv_job* job, int* fd, rdzv_error** error);
const char* rdzv_loss_cause_name(rdzv_loss_cause cause);
rdzv_code rdzv_shrink(rdzv_job* job, rdzv_job** next, rdzv_error** error);
rdzv_code rdzv_replace(rdzv_job* job, rdzv_job** next, rdzv_error** error);
rdzv_code rdzv_split(rdzv_job* job, int64_t color, int64_t key, rdzv_job** next,
                     rdzv_error** error);
rdzv_code rdzv_start_shrink(rdzv_job* job, rdzv_error** error);
rdzv_code rdzv_start_replace(rdzv_job* job, rdzv_error** error);
rdzv_code rdzv_start_split(rdzv_job* job, int64_t color, int64_t key, rdzv_error** error);
rdzv_code rdzv_take_job(rdzv_job* job, rdzv_job** next, rdzv_error** error);
int64_t rdzv_job_previous_rank(const rdzv_job* job, uint32_t rank);
int64_t rdzv_job_previous_rounds(const rdzv_job* job);
