/* Stores: keys and values that processes share through a root daemon, keys that vanish with their
 * owner, watches, and connections by name. docs/programs/store.md explains them.
 *
 * Errors and ownership are as in rendezvous.h. Any function here that talks to the daemon can fail
 * with TIMEOUT, NO_DAEMON, STORE_LOST, LIMIT or TOO_LARGE.
 *
 * Threads: any number may use a store, and what came from it, at once. A _close function is safe
 * while they do, and ends their calls with CANCELLED. A _free function closes too, takes NULL, and
 * must be the object's last use. Objects may be freed in any order.
 *
 * Waiting: a function with `wait_ms` returns RDZV_PENDING if nothing has come by then. With 0 it
 * never blocks, and with RDZV_FOREVER it has no limit. An _fd function gives a descriptor to poll
 * for reading, which may also wake for nothing; never read or close it. It returns -1 and sets
 * errno on failure.
 *
 * Fork: a store belongs to the process that opened it. In a child, _close and _free do nothing. */
#ifndef RDMA_RENDEZVOUS_STORE_H
#define RDMA_RENDEZVOUS_STORE_H

#include <rdma_rendezvous/rendezvous.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rdzv_store rdzv_store;
typedef struct rdzv_entries rdzv_entries;
typedef struct rdzv_store_call rdzv_store_call;
typedef struct rdzv_watch rdzv_watch;
typedef struct rdzv_listener rdzv_listener;
typedef struct rdzv_connection rdzv_connection;

/* Start from RDZV_STORE_OPTIONS_INIT. Later releases add members at the end. */
typedef struct rdzv_store_options {
  size_t struct_size;
  const char* name;   /* NULL: RDMA_RENDEZVOUS_STORE */
  const char* root;   /* NULL: RDMA_RENDEZVOUS_ROOT, the launch's, default-root, or this host */
  const char* socket; /* the local daemon's */
  int64_t timeout_ms; /* for each call; 0: RDMA_RENDEZVOUS_TIMEOUT, or 60 s */
  uint64_t flags;
  const char* secret; /* as a job's; each secret opens a store of its own under the name */
} rdzv_store_options;

/* A flag: return without waiting for the root. The first call then waits for it. */
#define RDZV_STORE_NO_WAIT 1U

#define RDZV_STORE_OPTIONS_INIT \
  { sizeof(rdzv_store_options), NULL, NULL, NULL, 0, 0, NULL }

typedef struct rdzv_value {
  rdzv_kind kind;
  const void* data; /* in a result: followed by a NUL that is not counted */
  size_t size;
} rdzv_value;

typedef enum rdzv_change {
  RDZV_PUT = 0,
  RDZV_DELETED = 1,
  RDZV_SYNCED = 2, /* what a watch has given so far is the whole state at this revision */
  RDZV_RESET = 3,  /* the watch starts again: forget what it gave */
  RDZV_CHANGE_MAX = 0x7fffffff
} rdzv_change;

/* A key as it was read or written. This struct and rdzv_value will never change. */
typedef struct rdzv_entry {
  const char* key; /* up to 4,096 bytes */
  rdzv_value value;
  uint64_t revision;    /* of the key's latest write; 0 if it is absent */
  uint64_t owned_since; /* its owner's fencing token, which only rises; 0 if it has none */
  rdzv_change change;   /* from a watch */
} rdzv_entry;

/* Stores */

/* Connects to the local daemon, retrying for 2 s, and waits until the root has answered.
 * Errors: INVALID_ARGUMENT; DENIED. */
RDZV_API rdzv_code rdzv_store_open(const rdzv_store_options* options, rdzv_store** store,
                                   rdzv_error** error);
/* Opens the store that only this job's ranks share. The first time, it is two of the job's calls,
 * which every rank makes. Each call gives a new handle, for rdzv_store_free. */
RDZV_API rdzv_code rdzv_job_store(rdzv_job* job, rdzv_store** store, rdzv_error** error);
/* The step between those two calls, which are barriers, for a wrapper that makes them itself. It is
 * not collective. The job keeps the store alive from now on. */
RDZV_API rdzv_code rdzv_job_open_store(rdzv_job* job, rdzv_store** store, rdzv_error** error);
/* Gives up its owned keys, watches, listeners and connections. If it has any but watches, it waits
 * for the local daemon to confirm that, for up to 2 s. */
RDZV_API void rdzv_store_close(rdzv_store* store);
RDZV_API void rdzv_store_free(rdzv_store* store);

/* Ends the store for everybody, with all its keys. Each open handle then fails once with
 * STORE_LOST, and goes on in a new one. */
RDZV_API rdzv_code rdzv_store_drop(rdzv_store* store, rdzv_error** error);

RDZV_API const char* rdzv_store_name(const rdzv_store* store);
RDZV_API int64_t rdzv_store_timeout_ms(const rdzv_store* store);
/* For the calls that start from now on. Less than 1 counts as 1. */
RDZV_API void rdzv_store_set_timeout_ms(rdzv_store* store, int64_t timeout_ms);

/* Returns OK once anything has come for a watch, a listener, a connection or a started call since
 * it last did. If the store was lost it brings the owned keys back, as any call does, and it fails
 * with KEY_OWNED if another process has taken one. So an owner with nothing else to ask should wait
 * here, or on the descriptor. */
RDZV_API rdzv_code rdzv_store_poll(rdzv_store* store, int64_t wait_ms, rdzv_error** error);
RDZV_API int rdzv_store_fd(rdzv_store* store);

/* For an event loop with any number of waits. When this descriptor is readable, rdzv_store_news
 * gives the pointers of the store, calls, watches, listeners and connections that are worth asking
 * again, each once. *count is the room in `objects`, and then their number. It does not block. */
RDZV_API int rdzv_store_news_fd(rdzv_store* store);
RDZV_API rdzv_code rdzv_store_news(rdzv_store* store, const void** objects, size_t* count,
                                   rdzv_error** error);
/* Sentences on why others may not have come, to add to a timeout of the caller's own; or "". */
RDZV_API const char* rdzv_store_hint(const rdzv_store* store);

/* Reading and writing. Each pointer for a result may be NULL. A write fails with KEY_OWNED if
 * another live handle owns the key. It is applied once, even if daemons restart under it. One that
 * fails with TIMEOUT, NO_DAEMON or STORE_LOST may have been applied. */

/* A flag: the key vanishes when this handle closes or its process dies. */
#define RDZV_OWNED 1U
/* A flag for RDZV_STORE_COMPARE_SET: an absent key matches, whatever is expected. */
#define RDZV_OR_ABSENT 2U
/* A flag for a request of RDZV_STORE_SET_IF: only an absent key matches. */
#define RDZV_IF_ABSENT 4U

RDZV_API rdzv_code rdzv_store_set(rdzv_store* store, const char* key, rdzv_value value,
                                  uint64_t flags, uint64_t* revision, rdzv_error** error);
/* Sets the `key` and `value` of up to 1,024 entries, all or none. */
RDZV_API rdzv_code rdzv_store_set_many(rdzv_store* store, const rdzv_entry* entries, size_t count,
                                       uint64_t flags, rdzv_error** error);
/* Waits until the key exists. The result has one entry. */
RDZV_API rdzv_code rdzv_store_get(rdzv_store* store, const char* key, rdzv_entries** result,
                                  rdzv_error** error);
/* The same for any number of keys. The entries are in the order asked, and of one moment. */
RDZV_API rdzv_code rdzv_store_get_many(rdzv_store* store, const char* const* keys, size_t count,
                                       rdzv_entries** result, rdzv_error** error);
/* Whether all the keys exist now. */
RDZV_API rdzv_code rdzv_store_check(rdzv_store* store, const char* const* keys, size_t count,
                                    int* all, rdzv_error** error);
/* A counter is decimal text, and an absent one is 0. Errors: MISMATCH if the key holds something
 * else; TOO_LARGE if the sum does not fit. */
RDZV_API rdzv_code rdzv_store_add(rdzv_store* store, const char* key, int64_t amount, int64_t* sum,
                                  rdzv_error** error);
/* Creates the key if it is absent. The value becomes RDZV_BYTES. */
RDZV_API rdzv_code rdzv_store_append(rdzv_store* store, const char* key, const void* data,
                                     size_t size, rdzv_error** error);
/* Sets the key if it holds the expected value, or with NULL if it is absent, and tells whether it
 * did. Bytes are compared, but JSON matches JSON that differs only in white space, escapes, the
 * order of members, or how a fraction is written. `flags` may be RDZV_OWNED. */
RDZV_API rdzv_code rdzv_store_set_if(rdzv_store* store, const char* key, const rdzv_value* expected,
                                     rdzv_value value, uint64_t flags, int* wrote,
                                     rdzv_error** error);
/* The same, but an absent key matches if the expected bytes are empty. The result has one entry:
 * what the key holds now, or with revision 0 what was expected. See rdzv_entries_wrote. */
RDZV_API rdzv_code rdzv_store_compare_set(rdzv_store* store, const char* key, rdzv_value expected,
                                          rdzv_value value, rdzv_entries** result,
                                          rdzv_error** error);
/* Removes the key, and tells whether it was there. */
RDZV_API rdzv_code rdzv_store_delete(rdzv_store* store, const char* key, int* existed,
                                     rdzv_error** error);
/* The keys that start with `prefix`, in order of their bytes, as they all were at one moment. */
RDZV_API rdzv_code rdzv_store_list(rdzv_store* store, const char* prefix, rdzv_entries** result,
                                   rdzv_error** error);

RDZV_API size_t rdzv_entries_count(const rdzv_entries* entries);
/* Past the last, `key` is NULL. */
RDZV_API rdzv_entry rdzv_entries_at(const rdzv_entries* entries, size_t index);
/* For the result of a write: whether it changed the store. */
RDZV_API int rdzv_entries_wrote(const rdzv_entries* entries);
RDZV_API void rdzv_entries_free(rdzv_entries* entries);

/* The same without blocking, or with a timeout of their own. Any number may be under way. */

typedef enum rdzv_store_operation {
  RDZV_STORE_OPEN = 0, /* takes no entries, and ends once the root has answered */
  RDZV_STORE_GET = 1,
  RDZV_STORE_WAIT = 2,  /* GET without the values */
  RDZV_STORE_CHECK = 3, /* WAIT without the waiting: an absent key has revision 0 */
  RDZV_STORE_SET = 4,
  RDZV_STORE_ADD = 5, /* this and those up to SET_IF take one entry */
  RDZV_STORE_APPEND = 6,
  RDZV_STORE_COMPARE_SET = 7,
  RDZV_STORE_DELETE = 8, /* revision 0 if it was absent */
  RDZV_STORE_LIST = 9,   /* the key is the prefix */
  RDZV_STORE_KEYS = 10,  /* LIST without the values */
  RDZV_STORE_SET_IF = 11,
  RDZV_STORE_DROP = 12, /* takes no entries */
  RDZV_STORE_OPERATION_MAX = 0x7fffffff
} rdzv_store_operation;

/* Zero it, and set struct_size. Later releases add members at the end. */
typedef struct rdzv_store_request {
  size_t struct_size;
  const rdzv_entry* entries; /* their keys, and for a write their values */
  size_t count;
  int64_t amount;
  rdzv_value expected;
  uint64_t flags;
  int64_t timeout_ms; /* 0: the store's */
  int64_t operation;  /* an rdzv_store_operation */
} rdzv_store_request;

RDZV_API rdzv_code rdzv_store_start(rdzv_store* store, const rdzv_store_request* request,
                                    rdzv_store_call** call, rdzv_error** error);
/* The result can be taken once. */
RDZV_API rdzv_code rdzv_store_call_wait(rdzv_store_call* call, int64_t wait_ms,
                                        rdzv_entries** result, rdzv_error** error);
RDZV_API int rdzv_store_call_fd(rdzv_store_call* call);
/* Abandons the call if it is under way. A write may still be applied. */
RDZV_API void rdzv_store_call_free(rdzv_store_call* call);

/* Watches */

/* Gives each key that starts with `prefix`, then RDZV_SYNCED, then every change in order. If the
 * watcher falls behind, or a daemon restarts, it gets RDZV_RESET and all of that again. */
RDZV_API rdzv_code rdzv_store_watch(rdzv_store* store, const char* prefix, rdzv_watch** watch,
                                    rdzv_error** error);
/* Gives the changes that have come, at least one. */
RDZV_API rdzv_code rdzv_watch_next(rdzv_watch* watch, int64_t wait_ms, rdzv_entries** changes,
                                   rdzv_error** error);
RDZV_API int rdzv_watch_fd(rdzv_watch* watch);
RDZV_API void rdzv_watch_close(rdzv_watch* watch);
RDZV_API void rdzv_watch_free(rdzv_watch* watch);

/* Connections by name */

/* Takes `name` as an owned key that holds `value`. At most `backlog` connects (0: 1,024) may wait
 * for a reply, and more are refused with LIMIT. */
RDZV_API rdzv_code rdzv_store_listen(rdzv_store* store, const char* name, rdzv_value value,
                                     uint32_t backlog, rdzv_listener** listener,
                                     rdzv_error** error);
/* Gives the next connection, whose other side waits for rdzv_connection_reply. */
RDZV_API rdzv_code rdzv_listener_accept(rdzv_listener* listener, int64_t wait_ms,
                                        rdzv_connection** connection, rdzv_error** error);
RDZV_API int rdzv_listener_fd(rdzv_listener* listener);
/* Deletes the key. The connections that were accepted stay. */
RDZV_API void rdzv_listener_close(rdzv_listener* listener);
RDZV_API void rdzv_listener_free(rdzv_listener* listener);

/* Waits until somebody listens under `name`, accepts and replies.
 * Errors: PEER_FAILED if it accepts, and then goes or refuses; LIMIT if its queue is full. */
RDZV_API rdzv_code rdzv_store_connect(rdzv_store* store, const char* name, rdzv_value value,
                                      rdzv_connection** connection, rdzv_error** error);
/* The same without blocking: wait for RDZV_REPLIED next. `timeout_ms` may be 0, for the store's. */
RDZV_API rdzv_code rdzv_store_start_connect(rdzv_store* store, const char* name, rdzv_value value,
                                            int64_t timeout_ms, rdzv_connection** connection,
                                            rdzv_error** error);

typedef enum rdzv_stage {
  RDZV_REPLIED = 1,   /* both payloads have been given */
  RDZV_CONFIRMED = 2, /* the side that connected has called rdzv_connection_confirm */
  RDZV_GONE = 3,      /* see rdzv_connection_cause */
  RDZV_STAGE_MAX = 0x7fffffff
} rdzv_stage;

typedef enum rdzv_gone_cause {
  RDZV_NOT_GONE = 0,
  RDZV_GONE_CLOSED = 1,    /* either side closed it, or its store */
  RDZV_GONE_DIED = 2,      /* the other process ended without that */
  RDZV_GONE_HOST_LOST = 3, /* for peer-timeout the two daemons had no contact: it may still run */
  RDZV_GONE_CAUSE_MAX = 0x7fffffff
} rdzv_gone_cause;

/* Why it is gone. It is RDZV_NOT_GONE until rdzv_connection_wait has found that out. */
RDZV_API rdzv_gone_cause rdzv_connection_cause(const rdzv_connection* connection);
/* "closed", "died" or "host_lost"; otherwise "". */
RDZV_API const char* rdzv_gone_cause_name(rdzv_gone_cause cause);
/* Returns OK once the connection has reached `stage`, or else the error that ended it. */
RDZV_API rdzv_code rdzv_connection_wait(rdzv_connection* connection, rdzv_stage stage,
                                        int64_t wait_ms, rdzv_error** error);
/* Readable from when a stage is reached until the next rdzv_connection_wait, and once it is gone.
 */
RDZV_API int rdzv_connection_fd(rdzv_connection* connection);
/* The other side's payload. `data` is NULL until it has come. */
RDZV_API rdzv_value rdzv_connection_value(const rdzv_connection* connection);
/* Such as "pid 4711 on node3", or "" until its payload has come. */
RDZV_API const char* rdzv_connection_peer(const rdzv_connection* connection);
/* For the side that accepted, once. Errors: PEER_FAILED if the other has gone. */
RDZV_API rdzv_code rdzv_connection_reply(rdzv_connection* connection, rdzv_value value,
                                         rdzv_error** error);
/* For the side that connected, if it likes: tells the other that it has acted on the reply. */
RDZV_API rdzv_code rdzv_connection_confirm(rdzv_connection* connection, rdzv_error** error);
/* `reason` may be NULL. Otherwise it is part of the other side's error. */
RDZV_API void rdzv_connection_close(rdzv_connection* connection, const char* reason);
RDZV_API void rdzv_connection_free(rdzv_connection* connection);

#ifdef __cplusplus
}
#endif

#endif
