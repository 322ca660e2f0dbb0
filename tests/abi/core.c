/* The binary interface of librdma-rendezvous.so.1. See promise.h. */
#include <rdma_rendezvous/rendezvous.h>
#include <rdma_rendezvous/store.h>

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
VALUE(RDZV_EVICTED, 21);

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
VALUE(RDZV_GROW, 4U);
VALUE(RDZV_ANY_NUMBER, UINT32_MAX);
VALUE(RDZV_NO_COLOR, -1);

ENUM(rdzv_loss_cause);
VALUE(RDZV_DIED, 0);
VALUE(RDZV_LEFT, 1);
VALUE(RDZV_HOST_LOST, 2);
VALUE(RDZV_LOSS_EVICTED, 3);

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
  const char* secret;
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
MEMBER(rdzv_options, secret);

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
rdzv_code rdzv_wait_for_loss(rdzv_job* job, int64_t wait_ms, const rdzv_loss** losses,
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

/* Stores, also since 1.1 */

VALUE(RDZV_FOREVER, -1);
VALUE(RDZV_STORE_NO_WAIT, 1U);
VALUE(RDZV_OWNED, 1U);
VALUE(RDZV_OR_ABSENT, 2U);

ENUM(rdzv_change);
VALUE(RDZV_PUT, 0);
VALUE(RDZV_DELETED, 1);
VALUE(RDZV_SYNCED, 2);
VALUE(RDZV_RESET, 3);

ENUM(rdzv_store_operation);
VALUE(RDZV_STORE_OPEN, 0);
VALUE(RDZV_STORE_GET, 1);
VALUE(RDZV_STORE_WAIT, 2);
VALUE(RDZV_STORE_CHECK, 3);
VALUE(RDZV_STORE_SET, 4);
VALUE(RDZV_STORE_ADD, 5);
VALUE(RDZV_STORE_APPEND, 6);
VALUE(RDZV_STORE_COMPARE_SET, 7);
VALUE(RDZV_STORE_DELETE, 8);
VALUE(RDZV_STORE_LIST, 9);
VALUE(RDZV_STORE_KEYS, 10);

ENUM(rdzv_stage);
VALUE(RDZV_REPLIED, 1);
VALUE(RDZV_CONFIRMED, 2);
VALUE(RDZV_GONE, 3);

struct released_rdzv_store_options {
  size_t struct_size;
  const char* name;
  const char* root;
  const char* socket;
  int64_t timeout_ms;
  uint64_t flags;
  const char* secret;
};
MAY_GROW(rdzv_store_options);
MEMBER(rdzv_store_options, struct_size);
MEMBER(rdzv_store_options, name);
MEMBER(rdzv_store_options, root);
MEMBER(rdzv_store_options, socket);
MEMBER(rdzv_store_options, timeout_ms);
MEMBER(rdzv_store_options, flags);
MEMBER(rdzv_store_options, secret);

struct released_rdzv_value {
  rdzv_kind kind;
  const void* data;
  size_t size;
};
FIXED(rdzv_value);
MEMBER(rdzv_value, kind);
MEMBER(rdzv_value, data);
MEMBER(rdzv_value, size);

struct released_rdzv_entry {
  const char* key;
  rdzv_value value;
  uint64_t revision;
  uint64_t owned_since;
  rdzv_change change;
};
FIXED(rdzv_entry);
MEMBER(rdzv_entry, key);
MEMBER(rdzv_entry, value);
MEMBER(rdzv_entry, revision);
MEMBER(rdzv_entry, owned_since);
MEMBER(rdzv_entry, change);

struct released_rdzv_store_request {
  size_t struct_size;
  const rdzv_entry* entries;
  size_t count;
  int64_t amount;
  rdzv_value expected;
  uint64_t flags;
  int64_t timeout_ms;
  int64_t operation;
};
MAY_GROW(rdzv_store_request);
MEMBER(rdzv_store_request, struct_size);
MEMBER(rdzv_store_request, entries);
MEMBER(rdzv_store_request, count);
MEMBER(rdzv_store_request, amount);
MEMBER(rdzv_store_request, expected);
MEMBER(rdzv_store_request, flags);
MEMBER(rdzv_store_request, timeout_ms);
MEMBER(rdzv_store_request, operation);

rdzv_code rdzv_store_open(const rdzv_store_options* options, rdzv_store** store,
                          rdzv_error** error);
rdzv_code rdzv_job_store(rdzv_job* job, rdzv_store** store, rdzv_error** error);
rdzv_code rdzv_job_open_store(rdzv_job* job, rdzv_store** store, rdzv_error** error);
void rdzv_store_close(rdzv_store* store);
void rdzv_store_free(rdzv_store* store);
const char* rdzv_store_name(const rdzv_store* store);
int64_t rdzv_store_timeout_ms(const rdzv_store* store);
void rdzv_store_set_timeout_ms(rdzv_store* store, int64_t timeout_ms);
rdzv_code rdzv_store_poll(rdzv_store* store, int64_t wait_ms, rdzv_error** error);
int rdzv_store_fd(rdzv_store* store);
rdzv_code rdzv_store_set(rdzv_store* store, const char* key, rdzv_value value, uint64_t flags,
                         uint64_t* revision, rdzv_error** error);
rdzv_code rdzv_store_set_many(rdzv_store* store, const rdzv_entry* entries, size_t count,
                              uint64_t flags, rdzv_error** error);
rdzv_code rdzv_store_get(rdzv_store* store, const char* key, rdzv_entries** result,
                         rdzv_error** error);
rdzv_code rdzv_store_get_many(rdzv_store* store, const char* const* keys, size_t count,
                              rdzv_entries** result, rdzv_error** error);
rdzv_code rdzv_store_check(rdzv_store* store, const char* const* keys, size_t count, int* all,
                           rdzv_error** error);
rdzv_code rdzv_store_add(rdzv_store* store, const char* key, int64_t amount, int64_t* sum,
                         rdzv_error** error);
rdzv_code rdzv_store_append(rdzv_store* store, const char* key, const void* data, size_t size,
                            rdzv_error** error);
rdzv_code rdzv_store_compare_set(rdzv_store* store, const char* key, rdzv_value expected,
                                 rdzv_value value, rdzv_entries** result, rdzv_error** error);
rdzv_code rdzv_store_delete(rdzv_store* store, const char* key, int* existed, rdzv_error** error);
rdzv_code rdzv_store_list(rdzv_store* store, const char* prefix, rdzv_entries** result,
                          rdzv_error** error);
size_t rdzv_entries_count(const rdzv_entries* entries);
rdzv_entry rdzv_entries_at(const rdzv_entries* entries, size_t index);
void rdzv_entries_free(rdzv_entries* entries);
rdzv_code rdzv_store_start(rdzv_store* store, const rdzv_store_request* request,
                           rdzv_store_call** call, rdzv_error** error);
rdzv_code rdzv_store_call_wait(rdzv_store_call* call, int64_t wait_ms, rdzv_entries** result,
                               rdzv_error** error);
int rdzv_store_call_fd(rdzv_store_call* call);
void rdzv_store_call_free(rdzv_store_call* call);
rdzv_code rdzv_store_watch(rdzv_store* store, const char* prefix, rdzv_watch** watch,
                           rdzv_error** error);
rdzv_code rdzv_watch_next(rdzv_watch* watch, int64_t wait_ms, rdzv_entries** changes,
                          rdzv_error** error);
int rdzv_watch_fd(rdzv_watch* watch);
void rdzv_watch_close(rdzv_watch* watch);
void rdzv_watch_free(rdzv_watch* watch);
rdzv_code rdzv_store_listen(rdzv_store* store, const char* name, rdzv_value value, uint32_t backlog,
                            rdzv_listener** listener, rdzv_error** error);
rdzv_code rdzv_listener_accept(rdzv_listener* listener, int64_t wait_ms,
                               rdzv_connection** connection, rdzv_error** error);
int rdzv_listener_fd(rdzv_listener* listener);
void rdzv_listener_close(rdzv_listener* listener);
void rdzv_listener_free(rdzv_listener* listener);
rdzv_code rdzv_store_connect(rdzv_store* store, const char* name, rdzv_value value,
                             rdzv_connection** connection, rdzv_error** error);
rdzv_code rdzv_store_start_connect(rdzv_store* store, const char* name, rdzv_value value,
                                   int64_t timeout_ms, rdzv_connection** connection,
                                   rdzv_error** error);
rdzv_code rdzv_connection_wait(rdzv_connection* connection, rdzv_stage stage, int64_t wait_ms,
                               rdzv_error** error);
int rdzv_connection_fd(rdzv_connection* connection);
rdzv_value rdzv_connection_value(const rdzv_connection* connection);
const char* rdzv_connection_peer(const rdzv_connection* connection);
rdzv_code rdzv_connection_reply(rdzv_connection* connection, rdzv_value value, rdzv_error** error);
rdzv_code rdzv_connection_confirm(rdzv_connection* connection, rdzv_error** error);
void rdzv_connection_close(rdzv_connection* connection, const char* reason);
void rdzv_connection_free(rdzv_connection* connection);

/* Since 1.2 */
rdzv_code rdzv_start_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error);
rdzv_code rdzv_shrink_evicting(rdzv_job* job, rdzv_job** next, rdzv_error** error);
rdzv_code rdzv_start_shrink_evicting(rdzv_job* job, rdzv_error** error);
rdzv_code rdzv_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most, rdzv_job** next,
                    rdzv_error** error);
rdzv_code rdzv_start_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most, rdzv_error** error);
int64_t rdzv_job_position(const rdzv_job* job);
void rdzv_job_warn(rdzv_job* job, const char* text);
rdzv_code rdzv_job_show_queue_pairs(rdzv_job* job, const rdzv_queue_pairs* list, size_t count,
                                    int replace_all, rdzv_error** error);

struct released_rdzv_queue_pairs {
  uint32_t peer;
  const char* local;
  const char* remote;
};
FIXED(rdzv_queue_pairs);
MEMBER(rdzv_queue_pairs, peer);
MEMBER(rdzv_queue_pairs, local);
MEMBER(rdzv_queue_pairs, remote);

VALUE(RDZV_IF_ABSENT, 4);
VALUE(RDZV_STORE_SET_IF, 11);
VALUE(RDZV_STORE_DROP, 12);
VALUE(RDZV_NOT_GONE, 0);
VALUE(RDZV_GONE_CLOSED, 1);
VALUE(RDZV_GONE_DIED, 2);
VALUE(RDZV_GONE_HOST_LOST, 3);

rdzv_code rdzv_store_set_if(rdzv_store* store, const char* key, const rdzv_value* expected,
                            rdzv_value value, uint64_t flags, int* wrote, rdzv_error** error);
rdzv_code rdzv_store_drop(rdzv_store* store, rdzv_error** error);
int rdzv_store_news_fd(rdzv_store* store);
rdzv_code rdzv_store_news(rdzv_store* store, const void** objects, size_t* count,
                          rdzv_error** error);
const char* rdzv_store_hint(const rdzv_store* store);
int rdzv_entries_wrote(const rdzv_entries* entries);
rdzv_gone_cause rdzv_connection_cause(const rdzv_connection* connection);
const char* rdzv_gone_cause_name(rdzv_gone_cause cause);
