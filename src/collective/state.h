/* What a communicator keeps for its collectives, and what its blocking calls and its requests have in common. */
#ifndef LC_COLLECTIVE_STATE_H
#define LC_COLLECTIVE_STATE_H

#include "collective/algorithms/levels.h"
#include "collective/cache.h"
#include "collective/collective.h"

enum {
    LC_SHORT_ARRAY = 512,  /* a blocking allreduce of up to this many bytes runs on `short_array` */
    LC_REUSABLE_TAGS = 512 /* declared collectives beyond this many at once get tags that are never reused */
};

struct lc_collectives {
    lc_shm_collective_t *shm; /* the host's, if all ranks are its members and are in step; else NULL */
    bool verifying;
    bool out_of_step;
    char failure[192]; /* the error that put the ranks out of step */
    lc_levels_t levels;
    lc_schedule_cache_t cache;

    /* Short allreduces and packed data are copied through these buffers. So a cached schedule serves any address of the
     * user's, and the backend never holds the user's memory. */
    _Alignas(16) char short_array[LC_SHORT_ARRAY];
    void *packed;
    size_t packed_capacity;

    struct lc_declared_tags *tags; /* one block from malloc; NULL until the first declaration */
};

/* Makes all later collectives fail, because of the failure in comm_error(). Returns `status`. */
int lc_fall_out_of_step(comm_t *comm, int status);

/* Returns the error for a collective that is refused because an earlier one left the ranks out of step. */
int lc_refuse_out_of_step(const comm_t *comm, const char *call);

/* Collective. In a gatherv, scatterv or alltoallv across hosts it finds the largest block of any rank, so that all
 * ranks choose the same algorithm. It does nothing for other operations. */
int lc_agree_on_sizes(comm_t *comm, const char *call, lc_described_t *described, bool declares);

/* Adds all the steps of an operation to a schedule. */
void lc_build_described(lc_schedule_t *schedule, const lc_described_t *described);

/* An allreduce of packed objects, as a user would describe it. The caller fills in the buffers. */
static inline comm_collective_t lc_packed_collective(const lc_packing_t *packing, size_t count)
{
    return COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .count = 1, .op = COMM_USER_OP,
                           .user = {packing->merge, NULL, packing->header_bytes + count * packing->most_bytes});
}

/* If ranks disagree about an allreduce of packed objects, this adds `count` to the error message. It returns
 * `status`. */
int lc_explain_packed(const comm_t *comm, const char *call, size_t count, int status);

#endif
