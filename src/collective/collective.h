/* Collectives for the library's own calls, which report errors under their own names. */
#ifndef LC_COLLECTIVE_H
#define LC_COLLECTIVE_H

#include "message/request.h"

/* As comm_collective; `what` is of this library's size. */
int lc_collective(comm_t *comm, const char *call, const comm_collective_t *what);

/* As comm_declare_collective. A `status` other than COMM_OK, from the caller's own set-up, fails it on all ranks.
 * The request is not on the communicator's list of handles: its owner drives it through request->class (start, done,
 * finish, destroy), and may be destroyed in any order at comm_finalize. */
int lc_declare_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what,
                          comm_request_t **request);

enum {
    LC_RECORD_LINE_BYTES = 48, /* a record up to this size crosses in one cache line */
    LC_RECORD_BYTES = 4096,
    LC_RECORD_RANKS = 16
};

typedef struct {
    const void *data; /* aligned to 16 bytes */
    size_t bytes;
} lc_record_t;

/* Whether lc_exchange_records may be used; the same on all ranks. True for 2 to LC_RECORD_RANKS ranks that all share
 * memory, outside checking mode. */
bool lc_can_exchange_records(const comm_t *comm);

/* A blocking collective. Each rank posts up to LC_RECORD_BYTES, of any length, and gets everyone's in records[rank].
 * They are read in place, until this rank's next collective on `comm`; this rank's own entry points at `mine`. */
int lc_exchange_records(comm_t *comm, const char *call, const void *mine, size_t bytes, lc_record_t *records);

#endif
