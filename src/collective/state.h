/* The state that a communicator keeps for its collectives, and the functions that blocking and declared collectives
 * both use. */
#ifndef LC_COLLECTIVE_STATE_H
#define LC_COLLECTIVE_STATE_H

#include "collective/algorithms/levels.h"
#include "collective/cache.h"
#include "collective/collective.h"

enum {
    /* A blocking allreduce of up to this many bytes is copied through `short_array` if it runs as a schedule. */
    LC_SHORT_ARRAY = 512,
    /* A communicator has this many reusable tags for declared collectives. While all are taken, further declarations
     * get tags that are used only once. */
    LC_REUSABLE_TAGS = 512
};

struct lc_collectives {
    /* Runs collectives among all ranks in shared memory. It is NULL unless all ranks share one host's memory, and
     * becomes NULL when `out_of_step` is set. */
    lc_shm_collective_t *shm;
    bool verifying; /* checking mode is on */
    /* Set once a collective has failed in a way that may leave ranks at different points. Later ones are refused. */
    bool out_of_step;
    char failure[192]; /* the text of the error that set `out_of_step` */
    lc_levels_t levels;
    lc_schedule_cache_t cache;

    /* Short allreduces and packed data are copied through these buffers. So a cached schedule serves any address of the
     * user's, and the backend never holds the user's memory. */
    _Alignas(16) char short_array[LC_SHORT_ARRAY];
    void *packed;
    size_t packed_capacity;

    /* Records which tags declared collectives use. It is a single allocation, made at the first declaration. */
    struct lc_declared_tags *tags;
};

/* Marks the ranks as out of step, so that all later collectives on `comm` fail. Their errors will quote the current
 * text of comm_error(). Returns `status`. */
int lc_fall_out_of_step(comm_t *comm, int status);

/* Returns the error for a collective that is refused because an earlier one left the ranks out of step. */
int lc_refuse_out_of_step(const comm_t *comm, const char *call);

/* Collective. In a gatherv, scatterv or alltoallv across hosts, this finds the size of the largest block of any rank
 * and stores it in `described`, so that all ranks choose the same algorithm. It does nothing for other operations. */
int lc_agree_on_sizes(comm_t *comm, const char *call, lc_described_t *described, bool declares);

/* Adds all the steps of an operation to a schedule. */
void lc_build_described(lc_schedule_t *schedule, const lc_described_t *described);

/* Returns the description of an allreduce of `count` packed objects, in the form that a user would give it. Its buffers
 * are left NULL. */
static inline comm_collective_t lc_packed_collective(const lc_packing_t *packing, size_t count)
{
    return COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .count = 1, .op = COMM_USER_OP,
                           .user = {packing->merge, NULL, packing->header_bytes + count * packing->most_bytes});
}

/* Returns `status`, the outcome of an allreduce of packed objects. If it is a mismatch or a wrong length, this rank's
 * `count` is added to the error message, since unequal counts are the likely cause. */
int lc_explain_packed(const comm_t *comm, const char *call, size_t count, int status);

#endif
