/* Collectives for the library's other public calls. Errors are reported under the name `call`. */
#ifndef LC_COLLECTIVE_H
#define LC_COLLECTIVE_H

#include "collective/schedule/shm_collective.h"
#include "message/request.h"

/* As comm_declare_collective. If the caller's own set-up failed on any rank, passing that `status` fails the call on
 * all. The request is not on the communicator's list of handles: its owner drives it, and destroys it, through
 * request->class. */
int lc_declare_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what,
                          comm_request_t **request);

/* Collective. As lc_agree; then COMM_ERR_MISMATCH on all ranks unless they all describe the same operation. */
int lc_agree_on_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what, bool declares);

/* A reduction of objects that are much shorter when packed, and whose order of combining doesn't matter. They travel as
 * packed data (see combine.h), so the backend never sees the objects themselves. */
typedef struct {
    const char *name;    /* in statistics and reports */
    size_t header_bytes; /* `count` objects pack into at most header_bytes + count * most_bytes */
    size_t most_bytes;
    int (*pack)(const comm_t *comm, const char *call, const void *objects, size_t count, void *packed);
    void (*merge)(void *left, const void *right, size_t one, void *unused); /* as a user's operator */
    int (*unpack)(const comm_t *comm, const char *call, const void *packed, size_t count, void *objects);
} lc_packing_t;

/* An allreduce in place, blocking or as a request. The request is a handle like the user's own. */
int lc_allreduce_packed(comm_t *comm, const char *call, const lc_packing_t *packing, void *objects, size_t count);
int lc_declare_packed(comm_t *comm, const char *call, int status, const lc_packing_t *packing, void *objects,
                      size_t count, comm_request_t **request);

/* Whether lc_exchange_on_host may be used. All ranks get the same answer: true for 2 to LC_SMALL_HOST ranks that all
 * share memory, outside checking mode. */
bool lc_is_small_host(const comm_t *comm);

/* Runs lc_shm_collective_exchange, an allgather without copies, among all ranks. Statistics count it as an allreduce
 * under `name`. */
int lc_exchange_on_host(comm_t *comm, const char *call, const void *mine, size_t bytes, lc_contribution_t *all,
                        const char *name);

#endif
