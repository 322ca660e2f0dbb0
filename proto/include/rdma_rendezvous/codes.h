/* How a call ended. The same numbers travel on the wire; docs/reference/errors.md explains each. */
#ifndef RDMA_RENDEZVOUS_CODES_H
#define RDMA_RENDEZVOUS_CODES_H

typedef enum rdzv_code {
  RDZV_OK = 0,
  RDZV_PENDING = 1,          /* not an error: the call is still under way */
  RDZV_INVALID_ARGUMENT = 2, /* bad usage, option, variable or file */
  RDZV_INVALID_RANK = 3,     /* the rank is not in the job */
  RDZV_BAD_JSON = 4,         /* a payload or a pairwise frame is not valid JSON */
  RDZV_IO = 5,               /* a system call failed */
  RDZV_TOO_LARGE = 6,        /* a payload, result, job or name is over its limit */
  RDZV_TIMEOUT = 7,          /* the deadline passed; the error's ranks are the missing ones */
  RDZV_NO_DAEMON = 8,        /* the local daemon is unreachable, or went away */
  RDZV_PEER_FAILED = 9,      /* another rank or its host died, left or cancelled */
  RDZV_MISMATCH = 10,        /* ranks disagree on the size, the operation or the data's form */
  RDZV_DUPLICATE_RANK = 11,  /* another live process holds this rank */
  RDZV_DENIED = 12,          /* the daemon's configuration forbids it */
  RDZV_LIMIT = 13,           /* a quota or a resource of the daemon is used up */
  RDZV_CANCELLED = 14,       /* rdzv_cancel was called */
  RDZV_UNSUPPORTED = 15,     /* the protocol or the daemon's version cannot do this */
  RDZV_NOT_FOUND = 16,       /* no such job */
  RDZV_VERBS = 17,           /* an RDMA device is missing, unusable or refused an operation */
  RDZV_INTERNAL = 18,        /* out of memory, or a defect */
  RDZV_KEY_OWNED = 19,       /* another live process owns this key of a store */
  RDZV_STORE_LOST = 20,      /* a store's root has gone, or has lost the store */
  RDZV_EVICTED = 21,         /* the job has been told to go on without this rank */
  /* Later releases may add codes. This one only keeps the type wide enough for them. */
  RDZV_CODE_MAX = 0x7fffffff
} rdzv_code;

#endif
