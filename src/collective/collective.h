/* The collectives that other parts of the library use to implement their public calls. In each function, `call` is the
 * name of that public call, for error messages. */
#ifndef LC_COLLECTIVE_H
#define LC_COLLECTIVE_H

#include "collective/schedule/shm_collective.h"
#include "message/request.h"

/* Declares a collective for the library's own use, as comm_declare_collective does for the user. `status` is the
 * outcome of the caller's own set-up; if it is a failure on any rank, the declaration fails on all. The request is not
 * put on the communicator's list of handles. The caller starts, completes and destroys it through the functions in
 * request->class. */
int lc_declare_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what,
                          comm_request_t **request);

/* Collective. Checks that all ranks describe the same operation in `what`, and returns COMM_ERR_MISMATCH on all if they
 * don't. If `status` is a failure on any rank, all return that failure instead, as in lc_agree. `declares` is true for
 * a declaration and false for a blocking call. */
int lc_agree_on_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what, bool declares);

/* Describes a reduction of objects that are much shorter when packed, such as exact sums. The result must not depend on
 * the order of combining. The objects travel as packed data (see schedule/combine.h), so the backend never sees the
 * objects themselves. */
typedef struct {
    const char *name;    /* the reduction's name in statistics and reports */
    size_t header_bytes; /* `count` objects pack into at most header_bytes + count * most_bytes */
    size_t most_bytes;
    int (*pack)(const comm_t *comm, const char *call, const void *objects, size_t count, void *packed);
    /* Combines the packed data `right` into `left`. It is called like a user's operator, with a count of one. */
    void (*merge)(void *left, const void *right, size_t one, void *unused);
    int (*unpack)(const comm_t *comm, const char *call, const void *packed, size_t count, void *objects);
} lc_packing_t;

/* These two reduce `count` objects in place over all ranks. The first blocks. The second declares a request, which is
 * put on the communicator's list of handles like one that the user declared; its `status` is as in
 * lc_declare_collective. */
int lc_allreduce_packed(comm_t *comm, const char *call, const lc_packing_t *packing, void *objects, size_t count);
int lc_declare_packed(comm_t *comm, const char *call, int status, const lc_packing_t *packing, void *objects,
                      size_t count, comm_request_t **request);

/* Returns whether lc_exchange_on_host may be used. That is so if the communicator has 2 to LC_SMALL_HOST ranks, they
 * all share memory, and checking mode is off. All ranks get the same answer. */
bool lc_is_small_host(const comm_t *comm);

/* Publishes the `bytes` at `mine` in shared memory, and points all[rank] at what each rank published. The limits are
 * those of lc_shm_collective_exchange. Statistics count the call as an allreduce with the given `name`. */
int lc_exchange_on_host(comm_t *comm, const char *call, const void *mine, size_t bytes, lc_contribution_t *all,
                        const char *name);

#endif
