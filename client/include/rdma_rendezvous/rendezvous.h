/* The rdma-rendezvous client library: join a job, then exchange payloads with its other ranks.
 *
 * Errors: a function that returns rdzv_code and fails stores an error in *error, unless `error` is
 * NULL. Free it with rdzv_error_free. On success *error is set to NULL.
 *
 * Ownership: arguments are copied before a function returns. Strings and data that a function
 * returns belong to the object that they came from. A result outlives its job.
 *
 * Threads: use a job from one thread at a time, rdzv_cancel and the wait for a loss aside.
 * Different jobs are independent, and any number of threads may read a result. The library starts
 * no thread, installs no signal handler, raises no SIGPIPE and prints nothing.
 *
 * Fork: a job belongs to the process that joined it. A child may only call rdzv_leave, which then
 * does not disturb the parent. Descriptors are closed on exec. */
#ifndef RDMA_RENDEZVOUS_RENDEZVOUS_H
#define RDMA_RENDEZVOUS_RENDEZVOUS_H

#include <rdma_rendezvous/codes.h>
#include <stddef.h>
#include <stdint.h>

#define RDZV_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rdzv_job rdzv_job;
typedef struct rdzv_result rdzv_result;
typedef struct rdzv_error rdzv_error;

/* Later releases may add values. Each _MAX only keeps its type wide enough for them. */
typedef enum rdzv_kind { RDZV_BYTES = 0, RDZV_JSON = 1, RDZV_KIND_MAX = 0x7fffffff } rdzv_kind;
typedef enum rdzv_protocol {
  RDZV_MESH = 0,
  RDZV_PAIRWISE = 1,
  RDZV_PROTOCOL_MAX = 0x7fffffff
} rdzv_protocol;
typedef enum rdzv_notice {
  RDZV_WARNING = 0,
  RDZV_PROGRESS = 1,
  RDZV_NOTICE_MAX = 0x7fffffff
} rdzv_notice;

/* Start from RDZV_OPTIONS_INIT. What is left unset comes from the RDMA_RENDEZVOUS_* variables, and
 * then from the launcher. Later releases add members at the end. */
typedef struct rdzv_options {
  size_t struct_size;
  int64_t rank;           /* -1: unset */
  int64_t size;           /* 0: unset */
  const char* job;        /* the job's name */
  const char* root;       /* HOST[:PORT] of any one daemon that all ranks agree on */
  const char* hosts;      /* a Slurm host list: gives the root and the expected placement */
  const char* hostfile;   /* the same, from an Open MPI, MPICH, DeepSpeed or PBS host file */
  const char* network;    /* an ibverbs-rs network file: the job speaks the pairwise protocol */
  const char* socket;     /* the local daemon's */
  int64_t timeout_ms;     /* for each call; 0: unset, which ends up as 60 s */
  int64_t retry_delay_ms; /* pairwise: the longest pause between dials; 0: 1 s */
  uint64_t flags;
  /* Gets warnings and progress ("14 of 16 ranks; waiting for node3"), on the calling thread and
   * only during a library call. It must not use the job, rdzv_cancel aside, and must ignore a
   * notice that it does not know. */
  void (*on_notice)(void* context, rdzv_notice notice, const char* text);
  void* context;    /* for on_notice; what it points to is not copied, and must outlive the job */
  const char* step; /* the label of the job's first call: see rdzv_job_set_step */
  int64_t caller;   /* RDZV_CALLER_*: in whose words messages name an option */
  /* Only ranks that give the same text meet, or can read the job's endpoints. NULL:
   * RDMA_RENDEZVOUS_SECRET, or else none. An empty one is an error. */
  const char* secret;
} rdzv_options;

#define RDZV_CALLER_C 0
#define RDZV_CALLER_CPP 1
#define RDZV_CALLER_PYTHON 2
#define RDZV_CALLER_COMMAND_LINE 3

/* A flag: the network file describes a mesh job, whose root is the daemon on rank 0's host. */
#define RDZV_NETWORK_AS_MESH 1U
/* A flag: this process takes a lost rank of a running job. See rdzv_replace. */
#define RDZV_REPLACE 2U
/* A flag: this process waits to be added to a running job, and has no rank yet. See rdzv_grow. */
#define RDZV_GROW 4U

#define RDZV_OPTIONS_INIT                                                                          \
  {                                                                                                \
    sizeof(rdzv_options), -1, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, NULL, NULL, NULL, 0, \
        NULL                                                                                       \
  }

/* One rank's payload. This struct is used in arrays, so it will never change. */
typedef struct rdzv_part {
  uint32_t rank; /* the destination in a call; the source in a result */
  rdzv_kind kind;
  const void* data; /* in a result: aligned to 8 bytes, and followed by a NUL that is not counted */
  size_t size;
} rdzv_part;

/* Jobs */

/* Works out the job and connects to the local daemon, retrying for 2 s. It does not wait for the
 * other ranks: the first call does. `options` may be NULL.
 * With RDZV_GROW it does wait, until the job has taken this process in.
 * Errors: INVALID_ARGUMENT, INVALID_RANK, TOO_LARGE, UNSUPPORTED, NO_DAEMON, DENIED, IO; with
 * RDZV_GROW, TIMEOUT. */
RDZV_API rdzv_code rdzv_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error);
/* Joins with RDZV_GROW, which the options must have, and leaves the wait to rdzv_finish. The job
 * has its rank and size once that has succeeded. If that fails, leave the job. */
RDZV_API rdzv_code rdzv_start_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error);

/* Leaves and frees the job; NULL is fine. Calls that this rank completed still reach everyone. */
RDZV_API void rdzv_leave(rdzv_job* job);

RDZV_API uint32_t rdzv_job_rank(const rdzv_job* job);
RDZV_API uint32_t rdzv_job_size(const rdzv_job* job);
/* This rank's number among those on its host, from 0, and how many those are. Until the first call
 * has completed they are the launcher's word, or -1. */
RDZV_API int64_t rdzv_job_local_rank(const rdzv_job* job);
RDZV_API int64_t rdzv_job_local_size(const rdzv_job* job);
/* The name of a rank's host, and the job's root as of the latest call. NULL until the first call
 * has completed, and in a pairwise job. */
RDZV_API const char* rdzv_job_host(const rdzv_job* job, uint32_t rank);
RDZV_API const char* rdzv_job_root(const rdzv_job* job);
/* How many exchanges, barriers, splits and empty grows this rank has completed. */
RDZV_API uint32_t rdzv_job_rounds(const rdzv_job* job);
/* The job's name, or the network file of a pairwise job. */
RDZV_API const char* rdzv_job_name(const rdzv_job* job);
/* Whether it is a mesh job or a pairwise one. */
RDZV_API rdzv_protocol rdzv_job_protocol(const rdzv_job* job);
/* This rank's "ibdev" in the network file, or "". */
RDZV_API const char* rdzv_job_device(const rdzv_job* job);
/* How long each call may take. */
RDZV_API int64_t rdzv_job_timeout_ms(const rdzv_job* job);
/* For the calls that start from now on. Less than 1 counts as 1. */
RDZV_API void rdzv_job_set_timeout_ms(rdzv_job* job, int64_t timeout_ms);
/* Labels the calls that start from now on; NULL ends that. Calls with different labels never meet:
 * first calls wait apart, and later ones fail with MISMATCH.
 * Errors: INVALID_ARGUMENT if it is empty; UNSUPPORTED in a pairwise job. */
RDZV_API rdzv_code rdzv_job_set_step(rdzv_job* job, const char* label, rdzv_error** error);

/* Blocking calls
 *
 * Every rank makes the same calls in the same order. Signals neither end a call nor move its
 * deadline. A call that is refused for its arguments leaves the job as it was. After any other
 * failure, a mesh job whose members were already fixed repeats that error; a job that had not got
 * that far, and a pairwise job, may try again. Any code can result. */

/* Gives one payload and gets every rank's. A pairwise job takes only JSON. */
RDZV_API rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                                 rdzv_result** result, rdzv_error** error);

/* Gives at most one part for each destination, in any order, and gets the parts addressed to this
 * rank. A pairwise job answers UNSUPPORTED. */
RDZV_API rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                                      rdzv_result** result, rdzv_error** error);

/* Returns once every rank has called it. In a pairwise job it exchanges JSON's null. */
RDZV_API rdzv_code rdzv_barrier(rdzv_job* job, rdzv_error** error);

/* Joins the pairwise job of a network file, exchanges JSON and leaves. `timeout_ms` may be 0. */
RDZV_API rdzv_code rdzv_exchange_network(const char* network, uint32_t rank, const char* json,
                                         size_t size, int64_t timeout_ms, rdzv_result** result,
                                         rdzv_error** error);

/* Calls without blocking: start one, and call rdzv_finish whenever rdzv_job_fd is readable, until
 * it returns something other than RDZV_PENDING. A job has one call under way at a time. */

RDZV_API rdzv_code rdzv_start_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                                       rdzv_error** error);
RDZV_API rdzv_code rdzv_start_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                                            rdzv_error** error);
RDZV_API rdzv_code rdzv_start_barrier(rdzv_job* job, rdzv_error** error);

/* A descriptor to poll for reading; never read or close it. It stays the same for the job's life,
 * and also wakes for the deadline and for a cancel. Returns -1 and sets errno on failure. */
RDZV_API int rdzv_job_fd(rdzv_job* job);

/* Makes what progress it can at once. `result` may be NULL, and a barrier's has no parts. */
RDZV_API rdzv_code rdzv_finish(rdzv_job* job, rdzv_result** result, rdzv_error** error);

/* Ends the call under way, or else the next one, with RDZV_CANCELLED. Safe from any thread and
 * from a signal handler, until rdzv_leave. */
RDZV_API void rdzv_cancel(rdzv_job* job);

/* Members
 *
 * Once its first call has completed, a mesh job lasts: it outlives restarts of its daemons and
 * outages of the network, and only the loss of a rank ends it. A pairwise job does not last, and
 * for it these answer UNSUPPORTED. */

typedef enum rdzv_loss_cause {
  RDZV_DIED = 0,         /* its process ended without leaving */
  RDZV_LEFT = 1,         /* it called rdzv_leave */
  RDZV_HOST_LOST = 2,    /* its daemon was out of reach while others waited for peer-timeout */
  RDZV_LOSS_EVICTED = 3, /* by rdzv_shrink_evicting, or `rdma-rendezvous cancel --rank` */
  RDZV_LOSS_CAUSE_MAX = 0x7fffffff
} rdzv_loss_cause;

/* This struct is used in arrays, so it will never change. */
typedef struct rdzv_loss {
  uint32_t rank;
  rdzv_loss_cause cause;
} rdzv_loss;

/* As a `wait_ms`: without a limit. */
#define RDZV_FOREVER (-1)

/* Waits until the job has lost a member, and gives all that it has lost, in ascending order. After
 * `wait_ms` it gives none; 0 polls, and RDZV_FOREVER waits for ever. It is no collective call, and
 * one other thread may be in it while the job makes calls. The list lasts until the next wait.
 * Errors: CANCELLED; NO_DAEMON once the local daemon has been away for the job's timeout. */
RDZV_API rdzv_code rdzv_wait_for_loss(rdzv_job* job, int64_t wait_ms, const rdzv_loss** losses,
                                      size_t* count, rdzv_error** error);
/* A descriptor to poll for reading; never read or close it. When it is readable, poll with
 * rdzv_wait_for_loss, which may find nothing new. From now on this rank always counts as waiting.
 */
RDZV_API rdzv_code rdzv_job_loss_fd(rdzv_job* job, int* fd, rdzv_error** error);
/* "died", "left", "host_lost" or "evicted". */
RDZV_API const char* rdzv_loss_cause_name(rdzv_loss_cause cause);

/* Gives a new job of the ranks that are not lost, in their old order. All of them must call it.
 * Ranks that were seen to go without agreeing to a successor do not count. Of the rest, they must
 * be more than half, or exactly half with the lowest. It works after a call has failed, and may be
 * tried again if it fails itself. The old job makes no more calls; leave it once this has
 * succeeded. */
RDZV_API rdzv_code rdzv_shrink(rdzv_job* job, rdzv_job** next, rdzv_error** error);
/* The same, but once the timeout has passed for at least half of the ranks that are not lost, those
 * that have not called are evicted: their next call fails with EVICTED. This call itself times out
 * after another timeout, or 15 s if that is longer. */
RDZV_API rdzv_code rdzv_shrink_evicting(rdzv_job* job, rdzv_job** next, rdzv_error** error);
/* Like rdzv_shrink, but every rank keeps its number, and it waits for a new process for each lost
 * one. That joins with RDZV_REPLACE and the job's name, size and root, and its first call is the
 * new job's. */
RDZV_API rdzv_code rdzv_replace(rdzv_job* job, rdzv_job** next, rdzv_error** error);

/* As an `at_most`: without a limit. */
#define RDZV_ANY_NUMBER UINT32_MAX
/* A collective call that takes in the processes which wait with RDZV_GROW, as the next ranks, in
 * the order in which they came. They name the job, and any root that it has had. It waits until
 * there are `at_least`, and every rank must give the same bounds. If it takes nobody in, it costs
 * what a barrier does, gives NULL, and the job goes on. Otherwise the old job makes no more calls;
 * leave it. It fails as a barrier does, and a shrink after that may give a job with the newcomers.
 */
RDZV_API rdzv_code rdzv_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most, rdzv_job** next,
                             rdzv_error** error);

#define RDZV_NO_COLOR (-1)
/* A collective call that gives a job of the ranks with the same color, ordered by key and then by
 * rank, or NULL for RDZV_NO_COLOR. The old job goes on, and each is left on its own. */
RDZV_API rdzv_code rdzv_split(rdzv_job* job, int64_t color, int64_t key, rdzv_job** next,
                              rdzv_error** error);

/* Without blocking: once rdzv_finish has succeeded, rdzv_take_job gives the new job. A new job has
 * the old one's timeout, on_notice and context. */
RDZV_API rdzv_code rdzv_start_shrink(rdzv_job* job, rdzv_error** error);
RDZV_API rdzv_code rdzv_start_shrink_evicting(rdzv_job* job, rdzv_error** error);
RDZV_API rdzv_code rdzv_start_replace(rdzv_job* job, rdzv_error** error);
RDZV_API rdzv_code rdzv_start_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most,
                                   rdzv_error** error);
RDZV_API rdzv_code rdzv_start_split(rdzv_job* job, int64_t color, int64_t key, rdzv_error** error);
RDZV_API rdzv_code rdzv_take_job(rdzv_job* job, rdzv_job** next, rdzv_error** error);

/* A rank's number in the job that this one came from; -1 for a newcomer, or if there was none. */
RDZV_API int64_t rdzv_job_previous_rank(const rdzv_job* job, uint32_t rank);
/* In a successor, the rounds of the old job that every survivor completed; else -1. */
RDZV_API int64_t rdzv_job_previous_rounds(const rdzv_job* job);

/* For libraries that connect queue pairs */

/* This process's position on its host: its local rank in the job that it joined, by the launcher's
 * word if that gave one, or -1 while unknown. Subgroups and successors inherit it unchanged. */
RDZV_API int64_t rdzv_job_position(const rdzv_job* job);
/* Hands a warning to the job's on_notice. */
RDZV_API void rdzv_job_warn(rdzv_job* job, const char* text);

/* The queue pairs that this rank has with one peer. Each end is the JSON of an endpoint, or of an
 * array of them, in the same order on both sides. This struct is used in arrays, so it will never
 * change. */
typedef struct rdzv_queue_pairs {
  uint32_t peer;
  const char* local;
  const char* remote;
} rdzv_queue_pairs;

/* Tells the local daemon of queue pairs, without their regions, for `rdma-rendezvous peers --rank`.
 * They take the place of those that this rank has with the same peers, or with `replace_all` of
 * all. It is no collective call, and gives up after a second's silence. The verbs library and an
 * rdzv_exchange_each of endpoints do this themselves.
 * Errors: INVALID_ARGUMENT, INVALID_RANK, NO_DAEMON. */
RDZV_API rdzv_code rdzv_job_show_queue_pairs(rdzv_job* job, const rdzv_queue_pairs* list,
                                             size_t count, int replace_all, rdzv_error** error);

/* Results */

/* The number of parts. After rdzv_exchange it is the job's size, and part r is rank r's. */
RDZV_API size_t rdzv_result_count(const rdzv_result* result);
/* Parts come in ascending order of rank. Past the last, `data` is NULL. */
RDZV_API rdzv_part rdzv_result_part(const rdzv_result* result, size_t index);
/* The part that `rank` sent. If it sent none, `data` is NULL. */
RDZV_API rdzv_part rdzv_result_from(const rdzv_result* result, uint32_t rank);
/* For a caller that cannot decode the parts of `ranks`, the first of them because of `cause`.
 * Returns MISMATCH, with an error that names the odd ranks out, their hosts and the call. Those may
 * be this rank, if most agree with each other. It asks the daemon, for a second at most. */
RDZV_API rdzv_code rdzv_result_mismatch(const rdzv_result* result, const uint32_t* ranks,
                                        size_t count, const char* cause, rdzv_error** error);
RDZV_API void rdzv_result_free(rdzv_result* result);

/* Errors */

RDZV_API rdzv_code rdzv_error_code(const rdzv_error* error);
/* What failed, where, and what to do next. */
RDZV_API const char* rdzv_error_message(const rdzv_error* error);
/* The ranks at fault, in ascending order; for a timeout, the missing ones. */
RDZV_API const uint32_t* rdzv_error_ranks(const rdzv_error* error, size_t* count);
/* For libraries built on this one. Returns NULL if memory runs out. */
RDZV_API rdzv_error* rdzv_error_new(rdzv_code code, const char* message, const uint32_t* ranks,
                                    size_t count);
RDZV_API void rdzv_error_free(rdzv_error* error);

/* Such as "timeout". */
RDZV_API const char* rdzv_code_name(rdzv_code code);
/* The status with which the command-line tool exits for that code. */
RDZV_API int rdzv_code_exit_status(rdzv_code code);
/* Such as "1.2.0". */
RDZV_API const char* rdzv_version(void);

#ifdef __cplusplus
}
#endif

#endif
